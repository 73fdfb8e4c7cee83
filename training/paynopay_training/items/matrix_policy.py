"""The best limit matrix as a policy that needs no model, for a bank that would do better by it."""

from dataclasses import replace
from typing import Any

import tomlkit

from paynopay_contracts.money import MAX_MINOR
from paynopay_training.items.strategies import Limit

MATRIX_FILE = "limit-matrix.toml"

_HEADING = (
    "# The limit matrix that did best before the test. It runs with --policy, and no model.\n"
)


def matrix_policy(text: str, matrix: Limit) -> str:
    """Keep a policy's tariff, waivers and mandatory rules, and leave all else to the matrix."""
    policy: dict[str, Any] = tomlkit.parse(text).unwrap()
    fallback, otherwise = policy.get("fallback", "return"), policy.get("otherwise", "model")
    for settings in (policy, *policy.get("scope", ())):
        if settings.get("currency", policy["currency"]) == policy["currency"]:
            for name in ("fallback", "otherwise", "limits", "example"):
                settings.pop(name, None)
        else:  # the matrix's amounts mean nothing there, so it decides as it did
            settings.setdefault("fallback", fallback)
            settings.setdefault("otherwise", otherwise)
            if "matrix" not in (limits := settings.setdefault("limits", {})):
                limits.setdefault("max_overdraft_minor", MAX_MINOR)
    if rules := policy.pop("rule", None):
        kept = [rule for rule in rules if rule.get("mandatory") or rule["action"] == "waive"]
        policy |= {"rule": kept} if kept else {}
    own = {"fallback": "pay", "otherwise": "pay", "limits": _as_limits(matrix)}
    return _HEADING + tomlkit.dumps(policy | own)


def _as_limits(matrix: Limit) -> dict[str, Any]:
    amount, days = replace(matrix, stop_after_days=None).setting, matrix.stop_after_days
    if days is None:
        return {"max_overdraft_minor": amount}
    cells: list[dict[str, Any]] = [
        {"id": "usual", "days_overdrawn": {"below": days}, "limit_minor": amount},
        {"id": "stopped", "days_overdrawn": {"from": days}, "limit_minor": 0},
    ]
    rows = tomlkit.array().multiline(True)
    for cell in cells:
        rows.append(row := tomlkit.inline_table())
        row.update(cell)
    return {"matrix": {"by": {"days_overdrawn": "features.days_overdrawn_now"}, "cells": rows}}

"""Writes the figures that `train` found into a policy that leaves them open."""

from collections.abc import Mapping

import tomlkit
from tomlkit.items import InlineTable

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import MeasuredEconomics
from paynopay_contracts.policy import Policy
from paynopay_engine.bundle.policy_file import parse_policy

_COMMENT = "Set by `paynopay train`. Delete this line to have it measured again."


def left_to_measure(policy: Policy) -> list[str]:
    stated = policy.economics.model_fields_set
    if "loss_given_default" in stated:  # the bank's own figure grows only if the bank says so
        stated = stated | {"total_loss_days"}
    return [name for name in MeasuredEconomics.model_fields if name not in stated]


def fill_in(document: tomlkit.TOMLDocument, figures: Mapping[str, float]) -> None:
    for name, value in figures.items():
        _set(document, "economics", name, value)


def _set(document: tomlkit.TOMLDocument, table: str, name: str, value: float | str) -> None:
    settings = document.setdefault(table, tomlkit.table())
    if name not in settings:
        figure, inline = tomlkit.item(value), isinstance(settings, InlineTable)
        settings[name] = figure if inline else figure.comment(_COMMENT)


def with_measured(
    text: str, policy: Policy, measured: MeasuredEconomics, limit: int | str | None = None
) -> str:
    """Add to the text of this policy the figures that it does not state, if its examples allow."""
    figures = measured.model_dump(include=set(left_to_measure(policy)))
    if not figures and limit is None:
        return text
    document = tomlkit.parse(text.rstrip() + "\n")
    fill_in(document, figures)
    if limit is not None:
        figures["max_overdraft_minor"] = limit
        _set(document, "limits", "max_overdraft_minor", limit)
    text = tomlkit.dumps(document)
    try:
        parse_policy(text, "the policy")
    except PaynopayError as error:
        listed = " and ".join(f"{name} = {value!r}" for name, value in figures.items())
        raise PaynopayError(
            f"the log gives {listed}, with which the policy's examples no longer hold. State the"
            f" figures that they assume, or change the examples:\n{error}"
        ) from None
    return text

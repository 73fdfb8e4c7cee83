"""Mistakes that no one setting shows: a policy's parts must make sense together."""

import re
from collections.abc import Iterator
from string import Formatter

from paynopay_contracts.decisions import BUILT_IN_DECIDERS
from paynopay_contracts.errors import did_you_mean
from paynopay_contracts.fees import Cap, Fee
from paynopay_contracts.policy import Policy, Rule, Scope, Settings
from paynopay_contracts.policy_types import Selected, Table
from paynopay_engine.diagnostics.mistakes import Mistake, Place
from paynopay_engine.features.drivers import ATTRIBUTE, DRIVERS
from paynopay_engine.policy.effective import overlay

_PLACEHOLDERS = ("amount", "deposit", "fees")
_ONLY_FOR = {"return_code": ("return", "review"), "default": ("review",), "fees": ("waive",)}
_METHOD_OF = {"cutoff": "cutoff", "uncollected_fee_cost": "benefit_matrix"}


def settings_of(policy: Policy) -> Iterator[tuple[Place, Settings]]:
    yield (), policy
    yield from ((("scope", number), scope) for number, scope in enumerate(policy.scope))


def explores(policy: Policy) -> bool:
    return any(settings.explore.share for _, settings in settings_of(policy))


def contradictions(policy: Policy) -> Iterator[Mistake]:
    currencies = {policy.currency, *(scope.currency for scope in policy.scope)} - {None}
    for kind in ("scope", "fee", "cap", "rule"):
        tables: list[Scope | Fee | Cap | Rule] = getattr(policy, kind)
        seen = set()
        for number, table in enumerate(tables):
            if table.id in seen:
                yield (kind, number, "id"), f"an earlier {kind} has the id {table.id!r}: rename one"
            seen.add(table.id)
            if table.from_ and table.until and table.until < table.from_:
                yield (kind, number, "until"), "it is before `from`, so this would never apply"
            if table.currency and table.currency not in currencies:
                yield (kind, number, "currency"), f"add a [[scope]] for {table.currency} first"
            if isinstance(table, (Cap, Rule)):
                ids = [fee.id for fee in policy.fee]
                for name in sorted(set(table.fees or ()) - set(ids)):
                    yield (
                        (kind, number, "fees"),
                        f"no fee has the id {name!r}.{did_you_mean(name, ids)}",
                    )
    for number, cap in enumerate(policy.cap):
        if cap.max_minor is None and cap.max_count is None:
            yield ("cap", number), "it caps nothing: give `max_minor`, `max_count` or both"
    # A policy that has no use for one of these two names is free to call a rule so.
    taken = BUILT_IN_DECIDERS | ({"explore"} if explores(policy) else set())
    taken |= {"policy" for _, settings in settings_of(policy) if settings.otherwise != "model"}
    for number, rule in enumerate(policy.rule):
        if rule.id in taken:
            own = f"{rule.id!r} is one of the engine's own names: rename the rule"
            yield ("rule", number, "id"), own
        yield from _in_rule(("rule", number), rule, several_currencies=len(currencies) > 1)
    for place, settings in settings_of(policy):
        yield from _in_settings(place, settings, overlay(policy, settings))
    for code in policy.adverse_action:
        if code not in DRIVERS and not code.startswith(ATTRIBUTE):
            yield ("adverse_action", code), f"no driver has this code.{did_you_mean(code, DRIVERS)}"
    yield from _in_other_currencies(policy)


def _in_rule(place: Place, rule: Rule, *, several_currencies: bool) -> Iterator[Mistake]:
    for key, actions in _ONLY_FOR.items():
        if getattr(rule, key) is not None and rule.action not in actions:
            either = " or ".join(f'"{action}"' for action in actions)
            yield (*place, key), f"it has a meaning only with action = {either}"
    names_currency = rule.currency or re.search(r"\bcurrency\b", rule.when)
    if several_currencies and "_minor" in rule.when and not names_currency:
        yield (
            (*place, "when"),
            "it uses amounts, and the policy has several currencies: give `currency`",
        )


def _in_settings(place: Place, own: Settings, merged: Settings) -> Iterator[Mistake]:
    for key, method in _METHOD_OF.items():
        if key in own.economics.model_fields_set and merged.economics.method != method:
            yield (*place, "economics", key), f'it has a meaning only with method = "{method}"'
    if own.limits.matrix and own.limits.max_overdraft_minor is not None:
        yield (*place, "limits"), "give `max_overdraft_minor` or a `matrix`, and not both"
    low, high = merged.review.probability_from, merged.review.probability_below
    if own.review.model_fields_set and (
        (low is None) != (high is None) or (low or 0) > (high or 0)
    ):
        yield (*place, "review"), "give both `probability_from` and a higher `probability_below`"
    if own.explore.share and not merged.explore.max_amount_minor:
        yield (*place, "explore"), "give `max_amount_minor`, the largest item that it may pay"
    for key in sorted(own.wording.model_fields_set):
        try:
            parts = list(Formatter().parse(getattr(own.wording, key)))
        except ValueError:
            parts = [("", "", None, None)]
        if any(name not in (None, *_PLACEHOLDERS) or spec or how for _, name, spec, how in parts):
            yield (*place, "wording", key), "braces may hold only {amount}, {deposit} or {fees}"


def _amounts_in(table: Table) -> set[str]:
    keys = ("max_overdraft_minor" if key == "matrix" else key for key in table.model_fields_set)
    return {key for key in keys if key.endswith("_minor")}


def _in_other_currencies(policy: Policy) -> Iterator[Mistake]:
    """The first scope of each other currency covers all its items, and restates every amount."""
    amounts = {("economics", "wrong_return_cost_minor")} | {
        (table, key)
        for table in ("limits", "review", "explore")
        for key in _amounts_in(getattr(policy, table))
    }
    known = {None, policy.currency}
    for number, scope in enumerate(policy.scope):
        if scope.currency in known:
            continue
        known.add(scope.currency)
        if scope.model_fields_set & Selected.model_fields.keys() != {"currency"}:
            yield (
                ("scope", number),
                f"the first scope for {scope.currency} must have no other selector",
            )
        for table, key in sorted(amounts):
            if key not in _amounts_in(getattr(scope, table)):
                yield (
                    ("scope", number),
                    f"give {table}.{key} in {scope.currency}: amounts do not carry over",
                )

"""The part of a policy that applies to one item."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal

from paynopay_contracts.policy import (
    Cap,
    Economics,
    Fee,
    Policy,
    ReturnCodes,
    Review,
    Selected,
    Settings,
    Table,
    Wording,
)
from paynopay_engine.core.calendar import days_of_month
from paynopay_engine.core.rules import Check, Expression

SELECTING_ATTRIBUTES = ("segment", "product")


@dataclass(frozen=True, slots=True)
class Selection:
    currency: str
    item_type: str
    segment: str | None
    product: str | None
    day: date

    def matches(self, table: Selected, currencies_by_default: str | None) -> bool:
        return (
            (table.currency or currencies_by_default) in (None, self.currency)
            and (table.item_type is None or self.item_type in table.item_type)
            and (table.segment is None or self.segment in table.segment)
            and (table.product is None or self.product in table.product)
            and (table.from_ or date.min) <= self.day <= (table.until or date.max)
        )


@dataclass(frozen=True, slots=True)
class Terms:
    fallback: Literal["pay", "return"]
    limit: int | Expression | None
    limit_if_unknown_minor: int
    economics: Economics
    review: Review
    return_codes: ReturnCodes
    wording: Wording
    fees: Mapping[str, list[Fee]]  # by the action that they are charged on
    caps: list[Cap]
    month: range  # the days of the item's calendar month
    mandatory_rules: list[Check]
    other_rules: list[Check]
    waivers: list[Check]


def overlay(settings: Settings, scope: Settings) -> Settings:
    """The settings, with those that the scope names changed."""
    changes = {}
    for name in scope.model_fields_set & Settings.model_fields.keys():
        value = getattr(scope, name)
        if isinstance(value, Table):
            named = {field: getattr(value, field) for field in value.model_fields_set}
            value = getattr(settings, name).model_copy(update=named)
        changes[name] = value
    return settings.model_copy(update=changes)


def select_terms(
    policy: Policy, selection: Selection, checks: list[Check], limits: Mapping[str, Expression]
) -> Terms:
    # An amount means nothing in another currency, so what names none is for the policy's own.
    own = policy.currency
    settings: Settings = policy
    for scope in policy.scope:
        if selection.matches(scope, own):
            settings = overlay(settings, scope)
    fees = [fee for fee in policy.fee if selection.matches(fee, own)]
    checks = [
        check
        for check in checks
        if selection.matches(check.rule, None)
        and not check.when.is_false_for(selection.item_type, selection.currency)
    ]
    deciding = [check for check in checks if check.rule.action != "waive"]
    limit = settings.limits.max_overdraft_minor
    return Terms(
        fallback=settings.fallback,
        limit=limits[limit] if isinstance(limit, str) else limit,
        limit_if_unknown_minor=settings.limits.if_unknown_minor,
        economics=settings.economics,
        review=settings.review,
        return_codes=settings.return_codes,
        wording=settings.wording,
        fees={action: [fee for fee in fees if fee.on == action] for action in ("pay", "return")},
        caps=[cap for cap in policy.cap if selection.matches(cap, own)],
        month=days_of_month(selection.day),
        mandatory_rules=[check for check in deciding if check.rule.mandatory],
        other_rules=[check for check in deciding if not check.rule.mandatory],
        waivers=[check for check in checks if check.rule.action == "waive"],
    )

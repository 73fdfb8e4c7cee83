"""The part of a policy that applies to one item."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

from paynopay_contracts.decisions import OpenReview
from paynopay_contracts.policy import (
    Cap,
    Economics,
    Fee,
    Policy,
    ReturnCodes,
    Review,
    Scope,
    Selected,
    Settings,
    Table,
    Wording,
)
from paynopay_engine.policy.rules import Check, Expression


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
class EffectivePolicy:
    currency: str
    fallback: Literal["pay", "return"]
    limit: int | Expression | None
    limit_if_unknown_minor: int
    economics: Economics
    review: Review
    return_codes: ReturnCodes
    wording: Wording
    fees: list[Fee]  # those on paying, then those on returning
    caps: list[Cap]
    mandatory_rules: list[Check]
    other_rules: list[Check]
    waivers: list[Check]

    @property
    def checks(self) -> list[Check]:
        """In the order that they are applied."""
        return [*self.waivers, *self.mandatory_rules, *self.other_rules]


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


class Matched(NamedTuple):
    """The tables of a policy that match an item. Most items of most days match the same ones."""

    currency: str
    scopes: list[Scope]
    fees: list[Fee]
    caps: list[Cap]
    checks: list[Check]

    @property
    def key(self) -> object:
        tables = self.scopes, self.fees, self.caps, [check.rule for check in self.checks]
        return self.currency, *(tuple(table.id for table in kind) for kind in tables)


def match(policy: Policy, selection: Selection, checks: Sequence[Check]) -> Matched:
    # An amount means nothing in another currency, so what names none is for the policy's own.
    own = policy.currency
    return Matched(
        selection.currency,
        [scope for scope in policy.scope if selection.matches(scope, own)],
        [fee for fee in policy.fee if selection.matches(fee, own)],
        [cap for cap in policy.cap if selection.matches(cap, own)],
        [
            check
            for check in checks
            if selection.matches(check.rule, None)
            and not check.when.is_false_for(selection.item_type, selection.currency)
        ],
    )


def terms_of(policy: Policy, matched: Matched, limits: Mapping[str, Expression]) -> EffectivePolicy:
    settings: Settings = policy
    for scope in matched.scopes:
        settings = overlay(settings, scope)
    deciding = [check for check in matched.checks if check.rule.action != "waive"]
    limit = settings.limits.max_overdraft_minor
    return EffectivePolicy(
        currency=matched.currency,
        fallback=settings.fallback,
        limit=limits[limit] if isinstance(limit, str) else limit,
        limit_if_unknown_minor=settings.limits.if_unknown_minor,
        economics=settings.economics,
        review=settings.review,
        return_codes=settings.return_codes,
        wording=settings.wording,
        fees=sorted(matched.fees, key=lambda fee: fee.on != "pay"),
        caps=matched.caps,
        mandatory_rules=[check for check in deciding if check.rule.mandatory],
        other_rules=[check for check in deciding if not check.rule.mandatory],
        waivers=[check for check in matched.checks if check.rule.action == "waive"],
    )


def quoted_fees(terms: EffectivePolicy, review: OpenReview) -> list[Fee]:
    """Each at the price that the review quoted, on any conditions that the terms now give it."""
    live: dict[tuple[str, str], Fee] = {(fee.id, fee.on): fee for fee in terms.fees}
    fees = []
    for on, lines in (("pay", review.fees_if_paid), ("return", review.fees_if_returned)):
        for line in lines:
            price = {"amount_minor": line.amount_minor, "tax_rate": line.tax_rate}
            fee = live.get((line.id, on)) or Fee.model_validate({"id": line.id, "on": on} | price)
            fees.append(fee.model_copy(update=price))
    return fees

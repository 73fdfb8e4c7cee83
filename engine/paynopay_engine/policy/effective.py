"""The effective policy: the part of a policy that applies to one item."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal, NamedTuple

from paynopay_contracts import decisions
from paynopay_contracts.decisions import OpenReview
from paynopay_contracts.fees import Cap, Fee
from paynopay_contracts.policy import (
    Economics,
    Explore,
    Policy,
    ReturnCodes,
    Review,
    Scope,
    Settings,
    Wording,
)
from paynopay_contracts.policy_types import Selected, Table
from paynopay_contracts.spellings import as_word
from paynopay_engine.policy.matrix import CompiledMatrix
from paynopay_engine.policy.rules import CompiledRule, Expression

_EITHER_LIMIT = {"max_overdraft_minor", "matrix"}  # a scope that sets one unsets the other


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
            and (
                table.item_type is None or as_word(self.item_type) in map(as_word, table.item_type)
            )
            and (table.segment is None or self.segment in table.segment)
            and (table.product is None or self.product in table.product)
            and (table.from_ or date.min) <= self.day <= (table.until or date.max)
        )


@dataclass(frozen=True, slots=True)
class EffectivePolicy:
    currency: str
    fallback: Literal["pay", "return"]
    otherwise: Literal["model", "pay", "return"]
    reservation_days: int
    limit: int | Expression | CompiledMatrix | None
    limit_if_unknown_minor: int
    economics: Economics
    review: Review
    explore: Explore
    return_codes: ReturnCodes
    wording: Wording
    fees: list[Fee]  # those on paying, then those on returning
    caps: list[Cap]
    mandatory_rules: list[CompiledRule]
    other_rules: list[CompiledRule]
    waivers: list[CompiledRule]

    @property
    def cell_limits(self) -> Sequence[int | Expression | None]:
        """The limit in each cell of its matrix. Any other limit is a matrix of one cell."""
        return self.limit.limits if isinstance(self.limit, CompiledMatrix) else [self.limit]

    @property
    def rules(self) -> list[CompiledRule]:
        """All its rules, in the order that they are applied."""
        return [*self.waivers, *self.mandatory_rules, *self.other_rules]


def overlay(settings: Settings, scope: Settings) -> Settings:
    """Change the settings that the scope names."""
    changes = {}
    for name in scope.model_fields_set & Settings.model_fields.keys():
        value = getattr(scope, name)
        if isinstance(value, Table):
            named = {field: getattr(value, field) for field in value.model_fields_set}
            if named.keys() & _EITHER_LIMIT:
                named = dict.fromkeys(_EITHER_LIMIT) | named
            value = getattr(settings, name).model_copy(update=named)
        changes[name] = value
    return settings.model_copy(update=changes)


class Matched(NamedTuple):
    """The tables of a policy that match an item. Most items of most days match the same ones."""

    currency: str
    scopes: list[Scope]
    fees: list[Fee]
    caps: list[Cap]
    rules: list[CompiledRule]

    @property
    def key(self) -> object:
        tables = self.scopes, self.fees, self.caps, [one.rule for one in self.rules]
        return self.currency, *(tuple(table.id for table in kind) for kind in tables)


def match(policy: Policy, selection: Selection, rules: Sequence[CompiledRule]) -> Matched:
    # An amount means nothing in another currency, so what names none is for the policy's own.
    own = policy.currency
    return Matched(
        selection.currency,
        [scope for scope in policy.scope if selection.matches(scope, own)],
        [fee for fee in policy.fee if selection.matches(fee, own)],
        [cap for cap in policy.cap if selection.matches(cap, own)],
        [
            one
            for one in rules
            if selection.matches(one.rule, None)
            and not one.when.is_false_for(selection.item_type, selection.currency)
        ],
    )


def effective_policy(
    policy: Policy, matched: Matched, limits: Mapping[str, Expression | CompiledMatrix]
) -> EffectivePolicy:
    """`limits` are the policy's expressions and matrices, compiled, by the `repr` of each."""
    settings: Settings = policy
    for scope in matched.scopes:
        settings = overlay(settings, scope)
    deciding = [one for one in matched.rules if one.rule.action != "waive"]
    limit = settings.limits.setting
    return EffectivePolicy(
        currency=matched.currency,
        fallback=settings.fallback,
        otherwise=settings.otherwise,
        reservation_days=settings.reservation_days,
        limit=limit if limit is None or isinstance(limit, int) else limits[repr(limit)],
        limit_if_unknown_minor=settings.limits.if_unknown_minor,
        economics=settings.economics,
        review=settings.review,
        explore=settings.explore,
        return_codes=settings.return_codes,
        wording=settings.wording,
        fees=sorted(matched.fees, key=lambda fee: fee.on != "pay"),
        caps=matched.caps,
        mandatory_rules=[one for one in deciding if one.rule.mandatory],
        other_rules=[one for one in deciding if not one.rule.mandatory],
        waivers=[one for one in matched.rules if one.rule.action == "waive"],
    )


def quoted_fees(effective: EffectivePolicy, review: OpenReview) -> list[Fee]:
    """Give each fee at the price that a review quoted, on any conditions that it now has."""
    return [
        *(quoted_fee(effective, line, "pay") for line in review.fees_if_paid),
        *(quoted_fee(effective, line, "return") for line in review.fees_if_returned),
    ]


def quoted_fee(
    effective: EffectivePolicy, line: decisions.Fee, on: Literal["pay", "return"]
) -> Fee:
    live = (fee for fee in effective.fees if (fee.id, fee.on) == (line.id, on))
    now = next(live, None) or Fee(id=line.id, on=on, amount_minor=0)
    conditions = now.model_dump(by_alias=True, exclude={"amount_minor", *now.prices})
    return Fee.model_validate(conditions | {"tax_rate": line.tax_rate} | _price(line), strict=False)


def _price(line: decisions.Fee) -> dict[str, object]:
    """Give a quoted line's price. What was waived of it stays waived."""
    if not line.price:
        return {"amount_minor": line.amount_minor}
    ((kind, settings),) = line.price.items()
    most = line.amount_minor if line.waiver else settings["max_minor"]
    return {kind: settings | {"min_minor": min(settings["min_minor"], most), "max_minor": most}}

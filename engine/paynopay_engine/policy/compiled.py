"""A policy made ready to apply: its rules compiled, and its effective policies numbered."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from itertools import islice
from math import inf
from operator import attrgetter

from paynopay_contracts.decisions import OpenReview
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import REPEAT_WINDOW_DAYS, DebitRequest
from paynopay_contracts.fees import ROLLING_MONTH_DAYS, ROLLING_YEAR_DAYS
from paynopay_contracts.limits import Limits
from paynopay_contracts.policy import Policy, Review
from paynopay_engine.diagnostics.limits import MAX_MISTAKES
from paynopay_engine.diagnostics.mistakes import Place
from paynopay_engine.diagnostics.toml import DocumentError
from paynopay_engine.features.attributes import Attributes
from paynopay_engine.policy import rules
from paynopay_engine.policy.calendar import (
    LAST_TIME,
    BusinessCalendar,
    CalendarError,
    date_of,
    first_of_year,
)
from paynopay_engine.policy.effective import (
    EffectivePolicy,
    Selection,
    effective_policy,
    match,
    overlay,
    quoted_fees,
)
from paynopay_engine.policy.matrix import CompiledMatrix, chooser, malformed
from paynopay_engine.policy.size import excesses
from paynopay_engine.policy.validation import contradictions, explores, settings_of

_LATEST_DEADLINE = timedelta(days=REPEAT_WINDOW_DAYS)
_SHORTEST_DAY_SECONDS = 22 * 3_600  # as clocks may go forward

Alteration = Callable[[EffectivePolicy], EffectivePolicy]


class CompiledPolicy:
    def __init__(self, policy: Policy) -> None:
        """Raises DocumentError."""
        if too_much := list(islice(excesses(policy), MAX_MISTAKES + 1)):
            raise DocumentError(*too_much)
        self.definition = policy
        self.currencies = frozenset(
            {policy.currency, *(s.currency for s in policy.scope if s.currency)}
        )
        self._expressions: list[rules.Expression] = []
        self._mistakes = list(islice(contradictions(policy), MAX_MISTAKES + 1))
        try:
            self.calendar = BusinessCalendar(policy.calendar)
        except CalendarError as error:
            self._mistakes.append((("calendar", error.setting), str(error)))
        self._rules = [
            rules.CompiledRule(rule, when)
            for number, rule in enumerate(policy.rule)
            if (when := self._compile(rules.condition, rule.when, ("rule", number, "when")))
        ]
        self._limits = {
            repr(settings.limits.setting): limit
            for place, settings in settings_of(policy)
            if (limit := self._compile_limit(settings.limits, (*place, "limits")))
        }
        if self._mistakes:
            raise DocumentError(*self._mistakes)
        self.max_reservation_days = max(
            overlay(policy, settings).reservation_days for _, settings in settings_of(policy)
        )
        self.explores = explores(policy)
        self.may_refuse_covered_items = any(
            rule.mandatory and rule.action in ("return", "review") for rule in policy.rule
        )
        self.effective: list[EffectivePolicy] = []  # those that items have met so far
        self._numbers: dict[object, int] = {}
        self._number = lru_cache(maxsize=4096)(self._select)
        reviews = [settings.review for _, settings in settings_of(policy)]
        self.may_review = any(rule.action == "review" for rule in policy.rule) or any(
            review.probability_below or review.values_within_minor is not None for review in reviews
        )
        self._has_grace = any(fee.grace_business_days for fee in policy.fee)
        self._cut_offs = {review.cut_off for review in reviews}
        self._cut_off_after = lru_cache(maxsize=4096)(self._first_cut_off)

    def __reduce__(self) -> tuple[object, ...]:
        return CompiledPolicy, (self.definition,)

    def number(self, currency: str, item_type: str, attributes: Attributes, day: int) -> int:
        """Find an item's effective policy, by its place in `effective`."""
        segment, product = _text(attributes.get("segment")), _text(attributes.get("product"))
        return self._number(currency, item_type, day, segment, product)

    def numbers(
        self, debits: Sequence[DebitRequest], attributes: Sequence[Attributes], days: Sequence[int]
    ) -> list[int]:
        currencies, item_types = (map(attrgetter(key), debits) for key in ("currency", "item_type"))
        if any(attributes):
            return list(map(self.number, currencies, item_types, attributes, days))
        return list(map(self._number, currencies, item_types, days))

    def effective_for(
        self, currency: str, item_type: str, attributes: Attributes, day: int
    ) -> EffectivePolicy:
        return self.effective[self.number(currency, item_type, attributes, day)]

    def number_as_quoted(self, number: int, review: OpenReview) -> int:
        """Number a copy of an effective policy that has the fees which another one quoted."""
        fees = quoted_fees(self.effective[number], review)
        if (key := (number, repr(fees))) not in self._numbers:
            self._add(key, replace(self.effective[number], fees=fees))
        return self._numbers[key]

    def number_as_altered(self, number: int, alteration: Alteration | None) -> int:
        """Number a what-if: a copy of an effective policy with a change made to it."""
        if alteration is None:
            return number
        if (key := (number, alteration)) not in self._numbers:
            self._add(key, alteration(self.effective[number]))
        return self._numbers[key]

    def first_day_of_fees(self, day: int) -> int:
        """Say from when fees count toward this day's yearly caps, or are seen by its rules."""
        names = {one.name for each in self._expressions for one in each.inputs if not one.within}
        periods = {cap.per for cap in self.definition.cap}
        return min(
            first_of_year(day) if "year" in periods else day,
            day - ROLLING_YEAR_DAYS * ("12_months" in periods),
            day - ROLLING_YEAR_DAYS * bool(names & {"fees_12m", "fees_12m_minor"}),
            day - ROLLING_MONTH_DAYS * bool(names & {"fees_30d", "fees_30d_minor"}),
        )

    def deadline(self, debit: DebitRequest, review: Review) -> datetime:
        deadline = debit.decide_by or self.calendar.next_cut_off(
            debit.time, review.cut_off, review.extra_business_days
        )
        return min(max(deadline, debit.time), debit.time + _LATEST_DEADLINE).astimezone(UTC)

    def earliest_deadline(self, debit: DebitRequest) -> float:
        """Give a time before which no scope would end its review. It need not be valid."""
        time = min(max(debit.time.timestamp(), 0), LAST_TIME)
        due = debit.decide_by.timestamp() if debit.decide_by else self._cut_off_after(time // 60)
        return min(due, time + _LATEST_DEADLINE.total_seconds())

    def may_have_pending_fees(self, debit: DebitRequest) -> bool:
        may_wait = debit.hold or debit.available_minor is None or self._has_grace
        return may_wait and bool(self.definition.fee)

    def earliest_fee_due(self, time: float, *, without_balance: bool) -> float:
        """Give a time before which no pending fee of a decision of this time is due."""
        seconds = without_balance and self.definition.late_posting_seconds
        return time + min(seconds or inf, _SHORTEST_DAY_SECONDS) - 1e-3  # for rounding

    def _first_cut_off(self, minute: float) -> float:
        after = datetime.fromtimestamp(minute * 60, UTC)
        return min(self.calendar.next_cut_off(after, at, 0).timestamp() for at in self._cut_offs)

    def _select(
        self,
        currency: str,
        item_type: str,
        day: int,
        segment: str | None = None,
        product: str | None = None,
    ) -> int:
        selection = Selection(currency, item_type, segment, product, date_of(day))
        matched = match(self.definition, selection, self._rules)
        if matched.key not in self._numbers:
            self._add(matched.key, effective_policy(self.definition, matched, self._limits))
        return self._numbers[matched.key]

    def _add(self, key: object, effective: EffectivePolicy) -> None:
        self._numbers[key] = len(self.effective)
        self.effective.append(effective)

    def _compile(
        self, make: Callable[[str], rules.Expression], source: str, place: Place
    ) -> rules.Expression | None:
        try:
            self._expressions.append(make(source))
        except PaynopayError as error:
            self._mistakes.append((place, str(error)))
            return None
        return self._expressions[-1]

    def _compile_limit(
        self, limits: Limits, place: Place
    ) -> rules.Expression | CompiledMatrix | None:
        if isinstance(source := limits.max_overdraft_minor, str):
            return self._compile(rules.amount, source, (*place, "max_overdraft_minor"))
        if not (matrix := limits.matrix):
            return None
        place = *place, "matrix"
        if not (mistakes := list(malformed(place, matrix))):
            source, faults = chooser(matrix)
            mistakes = [((*place, "cells"), fault) for fault in faults]
        self._mistakes += mistakes[: MAX_MISTAKES + 1]
        amounts = [
            self._compile(rules.amount, minor, (*place, "cells", number, "limit_minor")) or 0
            if isinstance(minor := cell.limit_minor, str)
            else minor
            for number, cell in enumerate(matrix.cells)
        ]
        which_cell = None if mistakes else self._compile(rules.amount, str(source), place)
        ids = tuple(cell.id for cell in matrix.cells)
        return which_cell and CompiledMatrix(which_cell, ids, tuple(amounts))


def _text(value: object) -> str | None:
    """A code that the bank sends as the number 12, or 12.0, is the segment "12"."""
    return value if value is None or isinstance(value, str) else str(value).removesuffix(".0")

"""A policy made ready to apply."""

from collections.abc import Callable
from functools import lru_cache

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.policy import Policy
from paynopay_engine.core import rules
from paynopay_engine.core.attributes import Attributes
from paynopay_engine.core.calendar import BusinessCalendar, CalendarError, date_of
from paynopay_engine.core.coherence import Mistake, Place, contradictions, settings_of
from paynopay_engine.core.terms import Selection, Terms, select_terms


class BrokenPolicyError(PaynopayError):
    def __init__(self, mistakes: list[Mistake]) -> None:
        super().__init__("; ".join(text for _, text in mistakes))
        self.mistakes = mistakes


class Tariff:
    def __init__(self, policy: Policy) -> None:
        self.policy = policy
        self.currencies = frozenset(
            {policy.currency, *(s.currency for s in policy.scope if s.currency)}
        )
        self._mistakes = list(contradictions(policy))
        try:
            self.calendar = BusinessCalendar(policy.calendar)
        except CalendarError as error:
            self._mistakes.append((("calendar", error.setting), str(error)))
        self._checks = [
            rules.Check(rule, when)
            for number, rule in enumerate(policy.rule)
            if (when := self._compile(rules.condition, rule.when, ("rule", number, "when")))
        ]
        self._limits = {
            source: limit
            for place, settings in settings_of(policy)
            if isinstance(source := settings.limits.max_overdraft_minor, str)
            and (
                limit := self._compile(
                    rules.amount, source, (*place, "limits", "max_overdraft_minor")
                )
            )
        }
        if self._mistakes:
            raise BrokenPolicyError(self._mistakes)
        self._terms = lru_cache(maxsize=4096)(self._select)

    def terms(self, currency: str, item_type: str, attributes: Attributes, day: int) -> Terms:
        segment = product = None
        if attributes:
            segment, product = _text(attributes.get("segment")), _text(attributes.get("product"))
        return self._terms(currency, item_type, segment, product, day)

    def _select(
        self, currency: str, item_type: str, segment: str | None, product: str | None, day: int
    ) -> Terms:
        selection = Selection(currency, item_type, segment, product, date_of(day))
        return select_terms(self.policy, selection, self._checks, self._limits)

    def _compile(
        self, make: Callable[[str], rules.Expression], source: str, place: Place
    ) -> rules.Expression | None:
        try:
            return make(source)
        except PaynopayError as error:
            self._mistakes.append((place, str(error)))
            return None


def _text(value: object) -> str | None:
    """A code that the bank sends as the number 12, or 12.0, is the segment "12"."""
    return value if value is None or isinstance(value, str) else str(value).removesuffix(".0")

"""The terms that a tariff has met so far, as tables for compiled code."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from paynopay_contracts.policy import Cap, Fee
from paynopay_engine.compiled import Record, Table, routine
from paynopay_engine.core.account import ACTIONS, fee_name
from paynopay_engine.core.rules import Check, Expression
from paynopay_engine.core.terms import Terms

UNSET = -1
NO_LIMIT = 2**62
METHODS = ("expected_value", "cutoff", "benefit_matrix")
EXPECTED_VALUE, CUTOFF, BENEFIT_MATRIX = range(3)
AS_MODEL = len(ACTIONS)  # a review's default that follows the model

_ECONOMICS = (
    *("interest_rate", "funding_rate", "expected_days", "loss_given_default"),
    *("wrong_return_cost_minor", "cutoff", "uncollected_fee_cost"),
)
# Terms own neighbouring rows of the other tables. Each group runs up to the first of the next.
_GROUPS = (
    *("paying_fees", "returning_fees", "end_of_fees"),
    *("caps", "end_of_caps"),
    *("waivers", "mandatory_rules", "other_rules", "end_of_checks"),
)
_TERMS = np.dtype(
    [
        *((name, "f8") for name in (*_ECONOMICS, "review_from", "review_below")),
        *((name, "i8") for name in ("review_within_minor", "review_default", "method", "fallback")),
        *((name, "i8") for name in ("limit_minor", "limit_question", *_GROUPS)),
    ]
)
_FEE = np.dtype(
    [
        *((name, "i8") for name in ("name", "amount_minor", "de_minimis_minor", "opt_in_question")),
        *((name, "?") for name in ("monthly", "first_presentment_only")),
        ("tax_rate", "i8", 3),
    ]
)
# A cap or a waiver covers `fees` rows of the names, or all fees if that is UNSET.
_COVER = [("first_fee", "i8"), ("fees", "i8")]
_CAP = np.dtype([*_COVER, ("monthly", "?"), ("max_minor", "i8"), ("max_count", "i8")])
_CHECK = np.dtype([*_COVER, ("question", "i8"), ("action", "i8"), ("default", "i8")])

# What compiled code must ask Python about an item: a rule or limit, or an opt-in attribute's name.
Question = Expression | str


class Tables(NamedTuple):
    terms: Table
    fees: Table
    caps: Table
    checks: Table
    names: Table


@routine
def covers(tables: Tables, cap_or_waiver: Record, name: int) -> bool:
    for row in range(cap_or_waiver.first_fee, cap_or_waiver.first_fee + cap_or_waiver.fees):
        if tables.names[row] == name:
            return True
    return bool(cap_or_waiver.fees == UNSET)


def rate_digits(rate: float) -> tuple[int, int, int]:
    """A rate as it was written, to 27 decimals, in groups of nine."""
    scaled = int(Decimal(repr(rate)).scaleb(27))
    return scaled // 10**18, scaled // 10**9 % 10**9, scaled % 10**9


class Schedule:
    def __init__(self) -> None:
        self.terms: list[Terms] = []
        self.questions: dict[Question, int] = {}  # each with its number
        self.most_fees = 0
        kinds = _TERMS, _FEE, _CAP, _CHECK, np.int64
        self.tables = Tables(*(np.empty(0, kind) for kind in kinds))

    def add(self, terms: Terms) -> int:
        """Return their number."""
        fee, cap, check = map(len, self.tables[1:4])
        paying = sum(one.on == "pay" for one in terms.fees)
        checks = terms.waivers, terms.mandatory_rules, terms.other_rules
        groups = [
            *(fee, fee + paying, fee + len(terms.fees)),
            *(cap, cap + len(terms.caps)),
            *np.cumsum([check, *map(len, checks)]),
        ]
        self._append("terms", [(*self._settings(terms), *groups)])
        self._append("fees", [self._fee(one) for one in terms.fees])
        self._append("caps", [self._cap(one) for one in terms.caps])
        self._append("checks", [self._check(one) for one in terms.checks])
        self.most_fees = max(self.most_fees, len(terms.fees))
        self.terms.append(terms)
        return len(self.terms) - 1

    def _settings(self, terms: Terms) -> list[float]:
        review, limit = terms.review, terms.limit
        asked = isinstance(limit, Expression)
        return [
            *(getattr(terms.economics, name) for name in _ECONOMICS),
            review.probability_from or 0,
            review.probability_below or 0,
            _or_unset(review.values_within_minor),
            _action(review.default),
            METHODS.index(terms.economics.method),
            _action(terms.fallback),
            limit
            if isinstance(limit, int)
            else terms.limit_if_unknown_minor
            if asked
            else NO_LIMIT,
            self._question(limit if isinstance(limit, Expression) else None),
        ]

    def _fee(self, fee: Fee) -> tuple[Any, ...]:
        amounts, opt_in = (fee.amount_minor, fee.de_minimis_minor), self._question(fee.needs_opt_in)
        flags = fee.per == "month", fee.first_presentment_only
        return fee_name(fee.id), *amounts, opt_in, *flags, rate_digits(fee.tax_rate)

    def _cap(self, cap: Cap) -> tuple[Any, ...]:
        most = _or_unset(cap.max_minor), _or_unset(cap.max_count)
        return *self._cover(cap.fees), cap.per == "month", *most

    def _check(self, check: Check) -> tuple[Any, ...]:
        rule, question = check.rule, self._question(check.when)
        action = UNSET if rule.action == "waive" else _action(rule.action)
        return *self._cover(rule.fees), question, action, _action(rule.default)

    def _cover(self, fee_ids: Sequence[str] | None) -> tuple[int, int]:
        first = len(self.tables.names)
        self._append("names", [fee_name(fee_id) for fee_id in fee_ids or ()])
        return first, UNSET if fee_ids is None else len(fee_ids)

    def _question(self, question: Question | None) -> int:
        return self.questions.setdefault(question, len(self.questions)) if question else UNSET

    def _append(self, name: str, rows: list[Any]) -> None:
        table = getattr(self.tables, name)
        longer = np.concatenate([table, np.array(rows, table.dtype)])
        self.tables = self.tables._replace(**{name: longer})


def _action(name: str | None) -> int:
    return AS_MODEL if name == "model" else ACTIONS.index(name)


def _or_unset(number: int | None) -> int:
    return UNSET if number is None else number

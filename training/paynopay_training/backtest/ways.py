"""The ways to decide that are compared. Every one goes through the engine's own `decide`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from dataclasses import replace as with_changes
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from paynopay_engine.core import rules
from paynopay_engine.core.account import Account
from paynopay_engine.core.decider import Bundle, decide
from paynopay_engine.core.evidence import Evidence
from paynopay_engine.core.fees import record_charges
from paynopay_engine.core.steps import Case
from paynopay_engine.core.tariff import Tariff
from paynopay_engine.core.terms import Terms
from paynopay_training.backtest.plan import Panel
from paynopay_training.backtest.spool import PastItem

FIXED_LIMIT, INCOME_LIMIT, BANK = "fixed_limit", "income_limit", "bank"
PAY_ALL, RETURN_ALL, PERFECT = "pay_all", "return_all", "perfect_knowledge"


@dataclass(frozen=True)
class Limits:
    fixed_minor: int
    income_percent: int  # of a month's income
    chosen_on_items: int


class Choice(Struct, gc=False):
    """What one way does with one item. A review ends in its default."""

    action: Literal["pay", "return"]
    reviewed: bool
    decided_by: str
    probability: float | None
    fees_minor: int  # before tax, which is not income
    interest_rate: float


class Way:
    """All that it carries from one item to the next is the fees charged, so that caps hold."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        policy = bundle.tariff.policy
        self._has_caps = bool(policy.cap) or any(fee.per == "month" for fee in policy.fee)
        self._charged = defaultdict[str, Account](lambda: Account(history=bytearray()))

    def choose(self, item: PastItem, evidence: Evidence, row: int) -> Choice:
        return self._decide(self.bundle, item.case, evidence, row)

    def _decide(self, bundle: Bundle, case: Case, evidence: Evidence, row: int) -> Choice:
        request = case.request
        account = self._charged[request.account_id] if self._has_caps else None
        charges = account.charges if account else {}
        decision = decide(bundle, case, evidence, row, case.open_today_minor, charges)
        paid, fees = decision.action == "pay", decision.fees
        if review := decision.review:
            paid = review.default == "pay"
            fees = review.fees_if_paid if paid else review.fees_if_returned
        fees_minor = sum([line.amount_minor for line in fees])
        if account and fees_minor:
            record_charges(account, case.day, fees)
        terms = bundle.tariff.terms(request.currency, request.item_type, case.attributes, case.day)
        return Choice(
            "pay" if paid else "return",
            review is not None,
            decision.decided_by,
            decision.probability,
            fees_minor,
            terms.economics.interest_rate,
        )


class _Dictated(Way):
    """Told what to do with each uncovered item. The tariff only prices it."""

    def __init__(self, tariff: Tariff, pays: Callable[[PastItem], bool]) -> None:
        super().__init__(_baseline(tariff, mandatory_rules=[], limit=None, fallback="pay"))
        self._returning = _baseline(tariff, mandatory_rules=[], limit=None, fallback="return")
        self._pays = pays

    def choose(self, item: PastItem, evidence: Evidence, row: int) -> Choice:
        case = item.case
        if case.request.force_pay:
            case = replace(case, request=replace(case.request, force_pay=False))
        bundle = self.bundle if self._pays(item) else self._returning
        return self._decide(bundle, case, evidence, row)


class _Altered(Tariff):
    """The same fees, caps and waivers, with other grounds for deciding in every scope."""

    def __init__(self, tariff: Tariff, changes: dict[str, Any]) -> None:
        super().__init__(tariff.policy)
        self._changes = changes

    def _select(self, *selection: Any) -> Terms:
        return with_changes(super()._select(*selection), **self._changes)


def _baseline(tariff: Tariff, **changes: object) -> Bundle:
    return Bundle("baseline", _Altered(tariff, {"other_rules": [], **changes}), None)


def up_to(tariff: Tariff, limit: int | rules.Expression | None) -> Way:
    """A limit that the bank could run: forced payments and mandatory rules still rank above it."""
    return Way(_baseline(tariff, limit=limit, limit_if_unknown_minor=0, fallback="pay"))


def all_ways(panel: Panel, limits: Limits) -> dict[str, Way]:
    tariff = panel.first.tariff
    from_income = f"{limits.income_percent}.0 * features.monthly_income_minor / 100.0"
    return {candidate.key: Way(candidate.bundle) for candidate in panel.candidates} | {
        FIXED_LIMIT: up_to(tariff, limits.fixed_minor),
        INCOME_LIMIT: up_to(tariff, rules.amount(from_income)),
        BANK: _Dictated(tariff, lambda item: item.has_outcome),
        PAY_ALL: _Dictated(tariff, lambda _: True),
        RETURN_ALL: _Dictated(tariff, lambda _: False),
        PERFECT: _Dictated(tariff, lambda item: item.outcome == "cured"),
    }


def choose_all(ways: Sequence[Way], items: Sequence[PastItem]) -> list[tuple[Choice, ...]]:
    """For each item, every way's choice."""
    cases = [item.case for item in items]
    unscored = Evidence(cases, None, 0)
    columns = []
    for way in ways:
        model, policy = way.bundle.model, way.bundle.tariff.policy
        evidence = Evidence(cases, model, policy.min_history_days) if model else unscored
        columns.append([way.choose(item, evidence, row) for row, item in enumerate(items)])
    return list(zip(*columns, strict=True))

"""The ways to decide that are compared. Every one goes through the engine's second pass."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from dataclasses import replace as with_changes
from functools import partial
from typing import Any, Literal

from msgspec import Struct

from paynopay_engine.core import (
    Bundle,
    Evidence,
    Form,
    PartitionState,
    RequestBatch,
    compute_features,
    look_back,
    rules,
)
from paynopay_engine.features.catalogue import Matrix
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_training.evaluation.backtest.plan import Panel
from paynopay_training.evaluation.backtest.spool import PastItem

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
        policy = bundle.policy.definition
        self._has_caps = bool(policy.cap) or any(fee.per == "month" for fee in policy.fee)
        self._charged = PartitionState()

    def choose(
        self, items: Sequence[PastItem], requests: RequestBatch, features: Matrix
    ) -> list[Choice]:
        bundle, account_ids = self.bundle, [debit.account_id for debit in requests.debits]
        evidence = Evidence(requests, features, bundle.model, bundle.policy.definition)
        charged = self._charged if self._has_caps else PartitionState()
        rulings = look_back(bundle, evidence, charged, account_ids)
        scored, chances = rulings.verdicts["scored"].tolist(), evidence.chances.tolist()
        return [
            _choice(form, chance if is_scored else None)
            for form, is_scored, chance in zip(rulings.forms, scored, chances, strict=True)
        ]


def _choice(form: Form, probability: float | None) -> Choice:
    decision = form.decision
    paid, fees = decision.action == "pay", decision.fees
    if review := decision.review:
        paid = review.default == "pay"
        fees = review.fees_if_paid if paid else review.fees_if_returned
    return Choice(
        "pay" if paid else "return",
        review is not None,
        decision.decided_by,
        probability,
        sum([line.amount_minor for line in fees]),
        form.terms.economics.interest_rate,
    )


class _Dictated(Way):
    """Told what to do with each uncovered item. The tariff only prices it."""

    def __init__(self, compiled: CompiledPolicy, pays: Callable[[PastItem], bool]) -> None:
        super().__init__(_baseline(compiled, mandatory_rules=[], limit=None, fallback="return"))
        self._pays = pays

    def choose(
        self, items: Sequence[PastItem], requests: RequestBatch, features: Matrix
    ) -> list[Choice]:
        table = requests.table.copy()
        # Whatever the bank forced, these are the items that this way pays.
        table["force_pay"] = [self._pays(item) for item in items]
        return super().choose(items, with_changes(requests, table=table), features)


def _baseline(compiled: CompiledPolicy, **changes: Any) -> Bundle:
    """The same fees, caps and waivers, with other grounds for deciding in every scope."""
    alter = partial(with_changes, other_rules=[], **changes)
    return Bundle("baseline", CompiledPolicy(compiled.definition, alter), None)


def up_to(compiled: CompiledPolicy, limit: int | rules.Expression | None) -> Way:
    """A limit that the bank could run: forced payments and mandatory rules still rank above it."""
    return Way(_baseline(compiled, limit=limit, limit_if_unknown_minor=0, fallback="pay"))


def all_ways(panel: Panel, limits: Limits) -> dict[str, Way]:
    compiled = panel.first.policy
    from_income = f"{limits.income_percent}.0 * features.monthly_income_minor / 100.0"
    return {candidate.key: Way(candidate.bundle) for candidate in panel.candidates} | {
        FIXED_LIMIT: up_to(compiled, limits.fixed_minor),
        INCOME_LIMIT: up_to(compiled, rules.amount(from_income)),
        BANK: _Dictated(compiled, lambda item: item.has_outcome),
        PAY_ALL: _Dictated(compiled, lambda _: True),
        RETURN_ALL: _Dictated(compiled, lambda _: False),
        PERFECT: _Dictated(compiled, lambda item: item.outcome == "cured"),
    }


def choose_all(ways: Sequence[Way], items: Sequence[PastItem]) -> list[tuple[Choice, ...]]:
    """For each item, every way's choice."""
    requests = RequestBatch.of([item.request for item in items])
    features = compute_features(requests)
    return list(zip(*(way.choose(items, requests, features) for way in ways), strict=True))

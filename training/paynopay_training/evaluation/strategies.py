"""The strategies that are compared on past items. Each decides through the engine itself."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from dataclasses import replace as with_changes
from functools import partial
from typing import Any

from paynopay_engine.core import (
    Bundle,
    Choice,
    PartitionState,
    RequestBatch,
    decide_historical,
)
from paynopay_engine.policy import rules
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_training.dataset.past_items import PastItem
from paynopay_training.models.arrays import Matrix

FIXED_LIMIT, INCOME_LIMIT, BANK = "fixed_limit", "income_limit", "bank"
MEASURED_LIMIT = "measured_limit"
PAY_ALL, RETURN_ALL, PERFECT = "pay_all", "return_all", "perfect_knowledge"


@dataclass(frozen=True)
class Limits:
    fixed_minor: int
    income_percent: int  # of a month's income
    at_measured_rates_minor: int  # the fixed limit, chosen by the run-off's economics
    chosen_on_items: int


class Strategy:
    """Decides past items by a bundle. Between items it keeps only the fees, so that caps hold."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        policy = bundle.policy.definition
        self._has_caps = bool(policy.cap) or any(fee.per == "month" for fee in policy.fee)
        self._charged = PartitionState()

    def choose(self, items: Sequence[PastItem], requests: RequestBatch) -> list[Choice]:
        charged = self._charged if self._has_caps else PartitionState()
        return decide_historical(self.bundle, requests, charged)


class _Dictated(Strategy):
    """A strategy that is told what to do with each uncovered item. The policy only prices it."""

    def __init__(self, compiled: CompiledPolicy, pays: Callable[[PastItem], bool]) -> None:
        super().__init__(_baseline(compiled, mandatory_rules=[], limit=None, fallback="return"))
        self._pays = pays

    def choose(self, items: Sequence[PastItem], requests: RequestBatch) -> list[Choice]:
        # Whatever the bank forced, these are the items that this strategy pays.
        return super().choose(items, requests.forcing(list(map(self._pays, items))))


def _baseline(compiled: CompiledPolicy, **changes: Any) -> Bundle:
    """Keep the policy's fees, caps and waivers, but change how it decides in every scope."""
    alter = partial(with_changes, other_rules=[], **changes)
    return Bundle("baseline", compiled.altered(alter), None)


def up_to(compiled: CompiledPolicy, limit: int | rules.Expression | None) -> Strategy:
    """Pay up to an overdraft limit. Forced payments and mandatory rules still rank above it."""
    return Strategy(_baseline(compiled, limit=limit, limit_if_unknown_minor=0, fallback="pay"))


def baselines(compiled: CompiledPolicy, limits: Limits) -> dict[str, Strategy]:
    from_income = f"{limits.income_percent}.0 * features.monthly_income_minor / 100.0"
    return {
        FIXED_LIMIT: up_to(compiled, limits.fixed_minor),
        MEASURED_LIMIT: up_to(compiled, limits.at_measured_rates_minor),
        INCOME_LIMIT: up_to(compiled, rules.amount(from_income)),
        BANK: _Dictated(compiled, lambda item: item.has_outcome),
        PAY_ALL: _Dictated(compiled, lambda _: True),
        RETURN_ALL: _Dictated(compiled, lambda _: False),
        PERFECT: _Dictated(compiled, lambda item: item.outcome == "cured"),
    }


def choose_all(
    strategies: Iterable[Strategy], items: Sequence[PastItem], features: Matrix
) -> list[tuple[Choice, ...]]:
    """Return every strategy's choice for each item of a batch. The items need no history."""
    requests = RequestBatch.of([item.request for item in items], features)
    columns = [strategy.choose(items, requests) for strategy in strategies]
    return list(zip(*columns, strict=True))


def use_up_yearly_caps(
    strategies: Iterable[Strategy], items: Sequence[PastItem], features: Matrix
) -> None:
    """Decide a batch from earlier in a period's first year, only so that its fees are counted."""
    if capped := [one for one in strategies if one.bundle.policy.has_yearly_cap]:
        choose_all(capped, items, features)

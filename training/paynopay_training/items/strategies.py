"""The ways to decide that are compared on past items. Each decides through the engine itself."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from paynopay_engine.core import (
    CHOICE,
    LARGEST_BATCH,
    Bundle,
    Choices,
    PartitionState,
    RequestBatch,
    decide_historical,
    score_historical,
    what_is_paid,
)
from paynopay_engine.policy import rules
from paynopay_engine.policy.compiled import Alteration
from paynopay_engine.policy.effective import EffectivePolicy
from paynopay_training.items.table import CAN_BE_JUDGED, UNCOVERED, Items
from paynopay_training.models.arrays import BoolArray, IntArray

FIXED_LIMIT, INCOME_LIMIT, MATRIX, BANK = "fixed_limit", "income_limit", "limit_matrix", "bank"
PAY_ALL, RETURN_ALL, PERFECT = "pay_all", "return_all", "perfect_knowledge"

UNTOLD = -1  # where 1 or 0 would tell a strategy to pay or to return


class Pays(IntEnum):
    """What a strategy does with an uncovered item. But for the first, the policy only prices it."""

    BY_POLICY = 0
    AS_THE_BANK = 1
    ALWAYS = 2
    NEVER = 3
    IF_CURED = 4


@dataclass(frozen=True)
class Strategy:
    bundle: Bundle
    alteration: Alteration | None = None  # to its policy, in every scope
    scored: bool = True
    pays: Pays = Pays.BY_POLICY


@dataclass(frozen=True)
class Limit:
    """An overdraft limit with no model: an amount, or else a share of a month's income."""

    minor: int | None = None
    income_percent: int | None = None
    stop_after_days: int | None = None  # nothing is paid once an account is overdrawn this long

    @property
    def setting(self) -> int | str:
        """The same as a policy's `max_overdraft_minor`."""
        if self.minor is not None and self.stop_after_days is None:
            return self.minor
        amount = f"{self.minor}.0"
        if self.minor is None:
            amount = f"{self.income_percent}.0 * features.monthly_income_minor / 100.0"
        if self.stop_after_days is None:
            return amount
        return f"features.days_overdrawn_now < {self.stop_after_days}.0 ? {amount} : 0.0"

    def compiled(self) -> int | rules.Expression:
        return rules.amount(self.setting) if isinstance(self.setting, str) else self.setting


@dataclass(frozen=True)
class Limits:
    """The limits that did best before a period. With no earlier item, all are zero."""

    fixed_minor: int
    income_percent: int
    matrix: Limit
    chosen_on_items: int


def up_to(bundle: Bundle, limit: Limit | None) -> Strategy:
    """Pay up to a limit. The policy's tariff, forced payments and mandatory rules still hold."""
    terms = {"limit": limit and limit.compiled(), "limit_if_unknown_minor": 0, "fallback": "pay"}
    return Strategy(
        bundle, partial(replace, other_rules=[], otherwise="model", **terms), scored=False
    )


def baselines(bundle: Bundle, limits: Limits) -> dict[str, Strategy]:
    return {
        FIXED_LIMIT: up_to(bundle, Limit(limits.fixed_minor)),
        INCOME_LIMIT: up_to(bundle, Limit(income_percent=limits.income_percent)),
        MATRIX: up_to(bundle, limits.matrix),
        BANK: Strategy(bundle, pays=Pays.AS_THE_BANK),
        PAY_ALL: Strategy(bundle, pays=Pays.ALWAYS),
        RETURN_ALL: Strategy(bundle, pays=Pays.NEVER),
        PERFECT: Strategy(bundle, pays=Pays.IF_CURED),
    }


class Chooser:
    """Decides requests by many strategies at once. It keeps only the fees, so that caps hold."""

    def __init__(self, strategies: Mapping[str, Strategy]) -> None:
        self.names, self.strategies = list(strategies), list(strategies.values())
        self._bundles = list(dict.fromkeys(one.bundle for one in self.strategies))
        self._bundle_of = np.array([self._bundles.index(one.bundle) for one in self.strategies])
        self._scored = np.array([one.scored for one in self.strategies])
        self._pays = np.array([one.pays for one in self.strategies])
        self._alterations = np.array([*(one.alteration for one in self.strategies), _only_pricing])
        self._charged = PartitionState()

    @property
    def may_return_covered_items(self) -> bool:
        return any(bundle.policy.may_refuse_covered_items for bundle in self._bundles)

    def told(self, columns: IntArray, bank_paid: BoolArray, cured: BoolArray) -> IntArray:
        """Say what each of these strategies is told to do with its item."""
        return np.asarray(
            self._pays[columns].choose(np.broadcast_arrays(UNTOLD, bank_paid, 1, 0, cured))
        )

    def choose(
        self,
        requests: RequestBatch,
        rows: IntArray,
        columns: IntArray,
        told: IntArray,
        *,
        fees_wait: bool = False,
    ) -> Choices:
        """Decide each of these requests by the strategy in the same place of `columns`."""
        choices = np.empty(len(rows), CHOICE)
        for number, bundle in enumerate(self._bundles):
            (own,) = (self._bundle_of[columns] == number).nonzero()
            scored = self._scored[columns[own]] & (told[own] == UNTOLD)
            scores, wanted = np.full(len(requests), np.nan), np.unique(rows[own[scored]])
            if len(wanted):
                scores[wanted] = score_historical(bundle, requests.take(wanted))
            probabilities = np.where(scored, scores[rows[own]], np.nan)
            for start in range(0, len(own), LARGEST_BATCH):
                some = own[start : start + LARGEST_BATCH]
                choices[some] = self._decide(
                    bundle,
                    requests.take(rows[some]),
                    columns[some],
                    told[some],
                    probabilities[start : start + LARGEST_BATCH],
                    fees_wait,
                )
        return choices

    def nightly_limits(self, requests: RequestBatch, funds_minor: IntArray) -> IntArray:
        """Give the overdraft limits that `paynopay limits` would, under the first strategy."""
        keys = [f"0 {debit.account_id}" for debit in requests.debits]
        return what_is_paid(self._bundles[0], requests, funds_minor, self._charged, keys)[1]

    def choose_all(self, items: Items) -> pl.DataFrame:
        """Decide each item by every strategy, on history's balance: a row for each pair."""
        count, width = len(items), len(self.names)
        rows, columns = np.divmod(np.arange(count * width), width)
        told = self.told(columns, items.has_outcome[rows], items.cured[rows])
        choices = self.choose(items.batch(), rows, columns, told)
        return as_frame(choices).with_columns(row=rows, strategy=pl.Series(self.names)[columns])

    def count_earlier_fees(self, items: Items, first_day: int) -> None:
        """Decide items from before this day, only so that caps and rules meet their fees."""
        since = min(bundle.policy.first_day_of_fees(first_day) for bundle in self._bundles)
        if since < first_day:
            earlier = pl.col("day").is_between(since, first_day, "left")
            self.choose_all(items[earlier & UNCOVERED & CAN_BE_JUDGED])

    def _decide(
        self,
        bundle: Bundle,
        requests: RequestBatch,
        columns: IntArray,
        told: IntArray,
        probabilities: NDArray[np.float64],
        fees_wait: bool,
    ) -> Choices:
        keys = zip(columns.tolist(), requests.debits, strict=True)
        # Whatever the bank forced, a strategy that is told what to do pays just those items.
        requests.table["force_pay"] = np.where(told == UNTOLD, requests.table["force_pay"], told)
        return decide_historical(
            bundle,
            requests,
            self._charged,
            keys=[f"{column} {debit.account_id}" for column, debit in keys],
            alterations=self._alterations[np.where(told == UNTOLD, columns, -1)].tolist(),
            probabilities=probabilities,
            explore=True,
            fees_wait=fees_wait,
        )


def _only_pricing(policy: EffectivePolicy) -> EffectivePolicy:
    return replace(
        policy, mandatory_rules=[], other_rules=[], limit=None, fallback="return", otherwise="model"
    )


def as_frame(choices: Choices) -> pl.DataFrame:
    numbers = "paid", "fees_minor", "tax_minor", "fees_charged", "interest_rate", "reviewed"
    return pl.DataFrame({name: choices[name].copy() for name in numbers}).with_columns(
        probability=pl.Series(choices["probability"].copy(), nan_to_null=True),
        decided_by=pl.Series(choices["decided_by"].tolist(), dtype=pl.String),
    )

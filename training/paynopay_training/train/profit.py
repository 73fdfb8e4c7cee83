"""What a bundle and the baselines earn in the test period, as a backtest counts it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from paynopay_engine.core import Bundle
from paynopay_engine.policy.calendar import day_number
from paynopay_training.items.deciders import Decided, deciders_of
from paynopay_training.items.fairness import Fairness, FairnessBook
from paynopay_training.items.labels import Label
from paynopay_training.items.replay.habits import habits_of, survey_of
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.strategies import (
    FIXED_LIMIT,
    INCOME_LIMIT,
    MATRIX,
    PAY_ALL,
    RETURN_ALL,
    Chooser,
    Limits,
    Strategy,
    baselines,
)
from paynopay_training.items.table import CAN_BE_JUDGED, HAS_OUTCOME
from paynopay_training.items.valuation import SUMS, expected_minor, judged
from paynopay_training.models.arrays import BoolArray, IntArray, Vector
from paynopay_training.models.bootstrap import resampled_sums, whole_interval
from paynopay_training.train.preparation import Prepared
from paynopay_training.train.replays import realised_by_account

MODEL = "model"


@dataclass(frozen=True)
class Result:
    """What one strategy earned. All but the first take each test row alone."""

    realised_minor: int  # by replay
    net_value_minor: int
    paid_share: float
    cured_returned: int
    not_cured_paid: int


@dataclass(frozen=True)
class Lead:
    """The model's over the best limit matrix, by replay."""

    gain_minor: int
    interval_minor: tuple[int, int]  # 95%, by bootstrap over accounts


@dataclass(frozen=True)
class Profit:
    results: dict[str, Result]
    over_matrix: Lead
    model_curve: tuple[Vector, Vector]
    limit_curve: tuple[Vector, Vector]
    fairness: dict[str, Fairness]
    decided_by: list[Decided]  # on history's balances


def judged_in_test(prepared: Prepared, strategies: Mapping[str, Strategy]) -> pl.DataFrame:
    """Value the test period's items by the first strategy's economics.

    Those that the bank returned have no value, and still count towards caps.
    """
    chooser, rows = Chooser(strategies), prepared.history.rows
    chooser.count_earlier_fees(rows, day_number(prepared.test_from))
    policy = chooser.strategies[0].bundle.policy
    return judged(prepared.split.test_period[CAN_BE_JUDGED], chooser, policy)


def profit_in_test(
    prepared: Prepared, bundle: Bundle, limits: Limits, probabilities: Vector, by: Sequence[str]
) -> Profit:
    strategies = {MODEL: Strategy(bundle)} | baselines(bundle, limits)
    del strategies[INCOME_LIMIT]
    choices, book = judged_in_test(prepared, strategies), FairnessBook(by)
    own = choices.filter(strategy=MODEL).with_columns(good=pl.col("label") == Label.CURED.value)
    book.add(prepared.split.test_period[CAN_BE_JUDGED], own, bundle.model)
    known = {name: choices.filter(HAS_OUTCOME, strategy=name) for name in strategies}

    past = prepared.history.past
    setting = Setting.of(bundle, past.last_day)
    period = range(day_number(prepared.test_from), past.last_day + 1)
    surveys = past.each("Looking at the bank's habits", partial(survey_of, setting))
    by_account = realised_by_account(past, setting, habits_of(surveys, setting), period, strategies)
    totals = dict(by_account.group_by("strategy").agg(pl.sum("realised_minor")).iter_rows())
    drawn = resampled_sums(by_account, int(prepared.history.rows.account.max()) + 1)

    def result(name: str) -> Result:
        names = "net_value_minor", "returned_cured", "paid_not_cured"
        net_minor, *wrong = known[name].select(**{one: SUMS[one] for one in names}).row(0)
        return Result(totals[name], net_minor, float(known[name]["paid"].to_numpy().mean()), *wrong)

    def curve(name: str, merit: Vector | IntArray) -> tuple[Vector, Vector]:
        values = (known[one]["net_value_minor"].to_numpy() for one in (PAY_ALL, RETURN_ALL))
        return profit_curve(known[name]["paid"].to_numpy(), merit, *values)

    if_paid, if_returned = (
        known[name].select(expected_minor(pl.Series(probabilities))).to_series().to_numpy()
        for name in (PAY_ALL, RETURN_ALL)
    )
    return Profit(
        {name: result(name) for name in strategies},
        Lead(totals[MODEL] - totals[MATRIX], whole_interval(drawn[MODEL,] - drawn[MATRIX,])),
        curve(MODEL, if_paid - if_returned),
        curve(FIXED_LIMIT, -prepared.split.test.shortfall_minor),
        book.findings(),
        deciders_of(own.lazy()),
    )


def profit_curve(
    paid: BoolArray, merit: Vector | IntArray, if_paid: IntArray, if_returned: IntArray
) -> tuple[Vector, Vector]:
    """Trace the share paid and the net value as items are paid from the highest merit down.

    Those that the strategy paid come first, so that the curve passes through its result.
    """
    order = np.column_stack([~paid, -merit])
    _, rank, items = np.unique(order, axis=0, return_inverse=True, return_counts=True)
    gains = np.bincount(rank.ravel(), if_paid - if_returned)
    return np.cumsum([0, *items]) / len(merit), if_returned.sum() + np.cumsum([0, *gains])

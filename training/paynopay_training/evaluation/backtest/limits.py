"""The second step: the limits that did best on items whose windows ended before the period."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.core import RequestBatch, compute_features
from paynopay_engine.features.catalogue import COLUMN
from paynopay_training.evaluation.backtest.plan import Plan
from paynopay_training.evaluation.backtest.shards import Shard
from paynopay_training.evaluation.backtest.spool import read_spool
from paynopay_training.evaluation.backtest.ways import Limits, choose_all, up_to
from paynopay_training.evaluation.backtest.worth import Worth, balance_used_minor
from paynopay_training.models.arrays import IntArray

# The least limit of each kind that pays an item, and what paying it gains over returning it.
_STAKE = np.dtype([("fixed_minor", "i8"), ("income_percent", "f8"), ("gain_minor", "i8")])
_STAKES_FILE = "stakes"


def weigh_earlier_items(plan: Plan, last_day: int, shard: Shard) -> None:
    compiled, start = plan.load().first.policy, plan.days.start
    unlimited = up_to(compiled, None)
    with (shard.folder / _STAKES_FILE).open("wb") as file:
        for batch in read_spool(shard.folder, last_day, "Choosing the baselines' limits"):
            items = [item for item in batch if item.request.day < start and item.has_outcome]
            if not items:
                continue
            requests, choices = [item.request for item in items], choose_all([unlimited], items)
            worth, stakes = Worth(compiled, items, choices), np.empty(len(items), _STAKE)
            income = compute_features(RequestBatch.of(requests))[:, COLUMN["monthly_income_minor"]]
            stakes["fixed_minor"] = [c.debit.amount_minor - balance_used_minor(c) for c in requests]
            with np.errstate(divide="ignore"):
                stakes["income_percent"] = np.ceil(100.0 * stakes["fixed_minor"] / income)
            stakes["gain_minor"] = (worth.net_minor + worth.wrong_return_minor)[:, 0]
            # No limit has a say in a forced payment, or against a mandatory rule.
            file.write(stakes[[choice.decided_by == "fallback" for (choice,) in choices]].tobytes())


def best_limits(shards: Sequence[Shard]) -> Limits:
    """With no earlier items, both limits are zero."""
    stakes = np.concatenate([np.fromfile(shard.folder / _STAKES_FILE, _STAKE) for shard in shards])
    earning = stakes[np.isfinite(stakes["income_percent"])]
    return Limits(
        fixed_minor=_best(stakes["fixed_minor"], stakes["gain_minor"]),
        income_percent=_best(earning["income_percent"], earning["gain_minor"]),
        chosen_on_items=len(stakes),
    )


def _best(needed: NDArray[Any], gains_minor: IntArray) -> int:
    """Of the limits that gain most, the lowest."""
    limits, places = np.unique(needed, return_inverse=True)
    totals_minor = np.zeros(len(limits) + 1, np.int64)
    np.add.at(totals_minor, places + 1, gains_minor)
    best = int(totals_minor.cumsum().argmax())
    return int(limits[best - 1]) if best else 0

"""Every strategy's sums on every slice of the period, with resamples where they are needed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from paynopay_training.backtest.evaluate import MAX_UNITS, RIVALS, Evaluation
from paynopay_training.backtest.groundwork import Groundwork
from paynopay_training.backtest.plan import Panel, Plan
from paynopay_training.items.replay import outcome
from paynopay_training.items.replay.run import NO_ITEM
from paynopay_training.items.valuation import SUMS
from paynopay_training.models.arrays import IntArray
from paynopay_training.models.bootstrap import RESAMPLES, resampled_sums

Slice = tuple[str, str]  # a breakdown, and a value in it
WHOLE: Slice = ("whole", "")
CONFUSION = ("paid_cured", "paid_not_cured", "returned_cured", "returned_not_cured")
REALISED = "replayed realised_minor"  # a sum of the replay's has that word before its name

_OTHERS = "(others)"

Key = tuple[str, str, str, str]  # a slice, a strategy and a sum's name


@dataclass(frozen=True)
class Sums:
    totals: Mapping[Key, int]  # 0 where there is nothing to add up
    resampled: Mapping[Key, IntArray]

    def slices(self, breakdown: str) -> list[Slice]:
        return sorted({key[:2] for key in self.resampled if key[0] == breakdown})

    def resamples(self, key: Key) -> IntArray:
        return self.resampled.get(key, np.zeros(RESAMPLES, np.int64))


def sums_of(evaluation: Evaluation, plan: Plan, panel: Panel, groundwork: Groundwork) -> Sums:
    keys, challengers = evaluation.strategies, [one.key for one in panel.candidates[1:]]
    paid, covered = pl.col("paid"), pl.col("overdraft_minor") == 0
    alone = SUMS | {
        "reviews": (pl.col("reviewed") & ~covered).sum(),
        "covered_reviews": (pl.col("reviewed") & covered).sum(),
        "fallbacks": (pl.col("decided_by") == "fallback").sum(),
    }
    for rival in (*RIVALS, keys[0]):
        alone[f"pays instead of {rival}"] = (paid & ~pl.col(f"{rival} paid")).sum()
        alone[f"returns instead of {rival}"] = (~paid & pl.col(f"{rival} paid")).sum()
    in_replay = outcome.sums() | {
        f"realised_minor by {key}": pl.sum(f"realised_minor by {key}") for key in challengers
    }
    replayed = evaluation.replayed.filter(pl.col("strategy") < len(keys)).with_columns(
        pl.col("strategy").replace_strict(dict(enumerate(keys)), default=None)
    )
    in_replay = {f"replayed {name}": one for name, one in in_replay.items()}
    # What follows the period counts in its last month.
    month = pl.col("day").clip(upper_bound=plan.days[-1]).cast(pl.Date).dt.strftime("%Y-%m")
    breakdowns = {WHOLE[0]: pl.lit(WHOLE[1]), "month": month} | {
        name: pl.when(pl.col(name).is_in([*named, NO_ITEM])).then(name).otherwise(pl.lit(_OTHERS))
        for name, named in groundwork.commonest.items()
    }
    totals, by_unit = defaultdict[Key, int](int), []
    for breakdown, value in breakdowns.items():
        drawn = ["net_value_minor", *(CONFUSION if breakdown == WHOLE[0] else ())]
        for table, sums, wanted in (
            (evaluation.judged, alone, drawn),
            (replayed, in_replay, [name for name in in_replay if name.startswith(REALISED)]),
        ):
            sliced = table.with_columns(breakdown=pl.lit(breakdown), value=value)
            totals |= {row[:4]: row[4] for row in _long(sliced, sums).iter_rows()}
            by_unit.append(_long(sliced, {name: sums[name] for name in wanted}, ["unit"]))
    return Sums(totals, resampled_sums(pl.concat(by_unit), min(groundwork.accounts, MAX_UNITS)))


def _long(table: pl.LazyFrame, sums: Mapping[str, pl.Expr], by: Sequence[str] = ()) -> pl.DataFrame:
    keys = [*by, "breakdown", "value", "strategy"]
    wide = table.group_by(keys).agg(**{name: one.cast(pl.Int64) for name, one in sums.items()})
    return wide.collect(engine="streaming").unpivot(
        index=keys, variable_name="sum", value_name="minor"
    )

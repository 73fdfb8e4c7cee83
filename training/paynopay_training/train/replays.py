"""Replays a period of the training log, with each account decided by its own fold's strategies."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain

import polars as pl

from paynopay_training.items.past import Past
from paynopay_training.items.replay.habits import Habits
from paynopay_training.items.replay.run import replayed
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.strategies import Strategy
from paynopay_training.items.table import Part
from paynopay_training.train.split import folds_of


def realised_by_account(
    past: Past, setting: Setting, habits: Habits, period: range, *folds: Mapping[str, Strategy]
) -> pl.DataFrame:
    """Give each strategy's `realised_minor` on each account.

    The strategies are the same for all accounts, or are given once for each fold of them.
    """
    step = partial(_replay, setting, habits, period, folds)
    return pl.concat(chain.from_iterable(past.each("Replaying", step)))


def _replay(
    setting: Setting,
    habits: Habits,
    period: range,
    folds: Sequence[Mapping[str, Strategy]],
    part: Part,
) -> list[pl.DataFrame]:
    name = pl.col("strategy").replace_strict(dict(enumerate(folds[0])), return_dtype=pl.String)
    entries, items = setting.tables(part)
    accounts, sums = entries["account_id"].unique(), []
    for fold, strategies in enumerate(folds):
        wanted = accounts.filter(folds_of(accounts) % len(folds) == fold)
        own = pl.col("account_id").is_in(wanted.implode())
        lines, _ = replayed(entries.filter(own), items[own], setting, habits, period, strategies)
        sums.append(lines.group_by("account_id", name).agg(pl.sum("realised_minor")))
    return sums

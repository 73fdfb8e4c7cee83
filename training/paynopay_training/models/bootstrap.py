"""The one bootstrap. An account's items share their luck, so whole accounts are drawn."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.sparse import csr_array

from paynopay_training.models.arrays import IntArray, Vector

RESAMPLES = 1_000
FEWEST_ACCOUNTS = 30  # with fewer, an interval is far too narrow


def account_resamples(accounts: NDArray[Any], resamples: int = RESAMPLES) -> Iterator[IntArray]:
    """Draw whole accounts with replacement, and yield how often each row was drawn."""
    distinct, index = np.unique(accounts, return_inverse=True)
    random = np.random.default_rng(0)
    for _ in range(resamples):
        drawn = random.integers(len(distinct), size=len(distinct))
        yield np.bincount(drawn, minlength=len(distinct))[index]


def resampled_sums(amounts: pl.DataFrame, accounts: int) -> dict[Any, IntArray]:
    """Resample many sums at once, drawing from this many accounts, of which some add nothing.

    A row is an account's id, the columns that name a sum, and what the account adds to that.
    """
    owner, *key, amount = amounts.columns
    places = amounts.select(pl.struct(key).rank("dense") - 1, pl.col(owner).rank("dense") - 1)
    keys = amounts.select(key).unique().sort(key).rows()
    accounts = max(accounts, FEWEST_ACCOUNTS, amounts[owner].n_unique())
    table = csr_array((amounts[amount].to_numpy(), places.to_numpy().T), (len(keys), accounts))
    sums = np.array([table @ drawn for drawn in account_resamples(np.arange(accounts))])
    return dict(zip(keys, sums.T, strict=True))


def smooth_resamples(accounts: int) -> Iterator[Vector]:
    """Yield a weight for each account (Rubin's), for a figure that needs its few rare cases."""
    random = np.random.default_rng(0)
    return (random.exponential(size=accounts) for _ in range(RESAMPLES))


def interval(estimates: Sequence[float] | NDArray[Any]) -> tuple[float, float]:
    """The middle 95% of a bootstrap's estimates."""
    low, high = np.quantile(estimates, [0.025, 0.975])
    return float(low), float(high)


def whole_interval(estimates: IntArray) -> tuple[int, int]:
    low, high = interval(estimates)
    return round(low), round(high)


def mean_interval(
    values: Vector, weights: Vector, accounts: NDArray[Any]
) -> tuple[float, float] | None:
    """Bootstrap a weighted mean, unless the accounts are too few or all the values are alike."""
    _, account = np.unique(accounts, return_inverse=True)
    sums, totals = np.bincount(account, values * weights), np.bincount(account, weights)
    if len(totals) < FEWEST_ACCOUNTS or not np.ptp(values):
        return None
    draws = account_resamples(np.arange(len(totals)))
    return interval([float(drawn @ sums / (drawn @ totals)) for drawn in draws])


def difference_intervals(first: NDArray[Any], second: NDArray[Any]) -> list[tuple[float, float]]:
    """Bootstrap the difference of two groups' means. A row is an account, and a column a figure.

    A small group may have missed the rare large loss, and resampling cannot draw what it missed.
    So each end allows for one more account in each group, as extreme as any in either.
    """
    both = np.concatenate([first, second])
    extremes = np.array([both.min(axis=0), both.max(axis=0)])

    def means(group: NDArray[Any], weights: Vector, extra: NDArray[Any]) -> NDArray[Any]:
        return np.asarray((weights[1:] @ group + weights[0] * extra) / weights.sum())

    cut = len(first) + 1
    lows, highs = np.stack(
        [
            means(first, weights[:cut], extremes) - means(second, weights[cut:], extremes[::-1])
            for weights in smooth_resamples(len(both) + 2)
        ],
        axis=-1,
    )
    return [(interval(low)[0], interval(high)[1]) for low, high in zip(lows, highs, strict=True)]

"""Top-ups: money that customers bring in from elsewhere because their account is overdrawn.

Other credits come whatever the bank decides. These follow the debt, so a replay that left them as
they came would overstate the losses of every loose policy.

A customer's means are the most that they can find on the day. A top-up that left a debt shows
them, and one that cleared it shows only that they were no less. As a share of income, they are
taken to be log-logistic with a shape of 2: one customer in ten can find three times the median.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import polars as pl
from scipy.stats import CensoredData, fisk

from paynopay_training.items.entries import IS_POSTING, IS_UPDATE

_TIMES_AS_OFTEN = 10  # on an overdrawn day as on another, for a category's credits to be top-ups
_MIN_CREDITS = 20
_BANKS_OWN = ("fee", "interest", "write_off", "reversal", "refund")

_AMOUNT, _DAY, _REAL = pl.col("amount_minor"), pl.col("day"), pl.col("real_minor")
_IS_CREDIT = IS_POSTING & (_AMOUNT > 0) & ~pl.col("category").is_in(_BANKS_OWN)
_WAS_OVERDRAWN = _REAL < _AMOUNT  # before the credit
_DAYS_TO_NEXT = (_DAY.shift(-1).over("account") - _DAY).fill_null(0)
_DAILY_INCOME = ((_AMOUNT * _IS_CREDIT).sum() / (_DAY.max() - _DAY.min() + 1)).over("account")


def even_draw(minor: pl.Expr) -> pl.Expr:
    """Draw a number between 0 and 1 from an amount and its day, the same in every run."""
    return ((minor % 997 * 389 + _DAY * 613) % 997 + 0.5) / 997


@dataclass(frozen=True)
class Credits:
    """A count of some accounts' credits, and of the days on which they could have come."""

    counts: pl.DataFrame  # by category, the balance before and after, and the size
    days_overdrawn: int
    days_in_credit: int

    @classmethod
    def of(cls, entries: pl.DataFrame) -> Self:
        names = "account", "kind", "day", "category", "amount_minor", "real_minor"
        entries = entries.select(names).filter(~IS_UPDATE)
        income_hours = (24 * _AMOUNT / _DAILY_INCOME).ceil() * _WAS_OVERDRAWN
        entries = entries.with_columns(days=_DAYS_TO_NEXT, income_days=income_hours / 24)
        counts = entries.filter(_IS_CREDIT).group_by(
            "category", "income_days", was_overdrawn=_WAS_OVERDRAWN, cleared=_REAL >= 0
        )
        days = pl.col("days")
        overdrawn, in_credit = (
            entries.select((days * is_so).sum()).item() for is_so in (_REAL < 0, _REAL >= 0)
        )
        return cls(counts.len(), overdrawn, in_credit)


@dataclass(frozen=True)
class TopUps:
    categories: tuple[str, ...] = ()
    chance: float = 0  # of one, on a day overdrawn
    median_means_days: float = 0  # of the customer's income

    @classmethod
    def of(cls, parts: Sequence[Credits]) -> Self:
        counts = pl.concat(part.counts for part in parts)
        days_overdrawn = sum(part.days_overdrawn for part in parts)
        days_in_credit = sum(part.days_in_credit for part in parts)
        overdrawn, others = (
            (pl.col("len") * is_so).cast(pl.Float64).sum().over("category")
            for is_so in (pl.col("was_overdrawn"), ~pl.col("was_overdrawn"))
        )
        top_ups = counts.filter(
            pl.col("was_overdrawn"),
            overdrawn >= _MIN_CREDITS,
            overdrawn * days_in_credit > _TIMES_AS_OFTEN * (others + 1) * days_overdrawn,
        ).sort("income_days")
        if top_ups.is_empty():
            return cls()
        sizes, cleared = (
            top_ups[name].to_numpy().repeat(top_ups["len"]) for name in ("income_days", "cleared")
        )
        # The largest also counts as one that fell short, or with none such there is no limit.
        sample = CensoredData([*sizes[~cleared], sizes[-1]], right=sizes[cleared])
        *_, median = fisk.fit(sample, f0=2, floc=0)
        categories = tuple(sorted(set(top_ups["category"])))
        return cls(categories, len(sizes) / (len(sizes) + days_overdrawn), float(median))

    def with_means(self, entries: pl.DataFrame) -> pl.DataFrame:
        """Give each real top-up its `means_minor`."""
        more_minor = self._drawn_means(even_draw(_AMOUNT), _DAILY_INCOME, at_least=_AMOUNT)
        means_minor = pl.when(_REAL < 0).then(_AMOUNT).otherwise(more_minor)
        return entries.with_columns(means_minor=pl.when(self._is_one).then(means_minor))

    def not_needed(self, entries: pl.DataFrame, first_day: int) -> pl.DataFrame:
        """List the top-ups that customers would have made on days that they really ended in credit.

        Each follows an `entry`. A customer's chance is their own, drawn towards everyone's.
        """
        if not self.categories:
            return self.with_means(entries.clear())
        count, days = self._is_one.sum().over("account"), pl.col("days")
        days_overdrawn = (days * (_REAL < 0)).sum().over("account")
        means_minor = self._drawn_means(even_draw(_REAL // 7), pl.col("income"), at_least=pl.lit(0))
        return (
            entries.with_columns(days=_DAYS_TO_NEXT, income=_DAILY_INCOME)
            .with_columns(chance=(count + 1) / (count + days_overdrawn + 1 / self.chance))
            .filter(_REAL >= 0, days > 0, _DAY + days > first_day)
            .select(
                *("entry", "account", "real_minor", "income", "chance"),
                day=pl.int_ranges(_DAY.clip(first_day), _DAY + days),
            )
            .explode("day")
            .filter(even_draw(_REAL) < pl.col("chance"))
            .with_columns(means_minor=means_minor)
        )

    @property
    def _is_one(self) -> pl.Expr:
        return _IS_CREDIT & _WAS_OVERDRAWN & pl.col("category").is_in(list(self.categories))

    def _drawn_means(self, draw: pl.Expr, daily_income: pl.Expr, at_least: pl.Expr) -> pl.Expr:
        median, least = self.median_means_days * daily_income, at_least.cast(pl.Float64)
        return ((median**2 + least**2) / draw - median**2).sqrt().ceil().cast(pl.Int64)

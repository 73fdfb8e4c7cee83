"""Sorts a trial's accounts into its arms, each with its figures for the days that count for it."""

from collections import Counter
from dataclasses import dataclass
from functools import partial

import polars as pl

from paynopay_training.items.past import Past
from paynopay_training.items.replay.habits import Habits, habits_of, survey_of
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.table import Part
from paynopay_training.outcomes.trials.books import Ledger
from paynopay_training.outcomes.trials.periods import Period


@dataclass(frozen=True)
class Arms:
    """A row for each account: its books, and what it had earned by `halfway_minor`."""

    period: Period
    champion: pl.DataFrame
    challenger: pl.DataFrame
    days: float  # for which the challenger had its accounts, on average
    setting: Setting  # with the champion, whose rates value both arms
    habits: Habits


def arms_of(past: Past, decided: pl.DataFrame, period: Period, setting: Setting) -> Arms:
    habits = habits_of(past.each("Measuring losses", partial(survey_of, setting)), setting)
    step = partial(_books_by_stage, decided, period, setting, habits)
    return split(pl.concat(past.each("Comparing the arms", step)), period, setting, habits)


def _books_by_stage(
    decided: pl.DataFrame, period: Period, setting: Setting, habits: Habits, part: Part
) -> pl.DataFrame:
    return books_by_stage(Ledger.of(part, decided, setting, habits), period)


def books_by_stage(ledger: Ledger, period: Period) -> pl.DataFrame:
    """Give every account's books from the first day of each `stage` to the trial's last."""
    accounts = ledger.in_use(min(period.stages), period.last_day)
    return pl.concat(
        ledger.books(accounts, day, period.last_day).with_columns(
            stage=day,
            halfway_minor=ledger.books(accounts, day, (day + period.last_day) // 2)["earned_minor"],
        )
        for day in period.stages
    )


def split(books: pl.DataFrame, period: Period, setting: Setting, habits: Habits) -> Arms:
    """Count each of the challenger's accounts from the stage at which it joined.

    The champion's are those that it kept throughout. They are counted over the same days, in the
    same proportions, so that no season or trend favours an arm.
    """
    names = books["account_id"].unique().to_list()
    days = dict(zip(names, map(period.joining_day, names), strict=True))
    sizes = Counter(day for day in days.values() if day is not None) or Counter(
        period.stages.keys()
    )
    weights = {day: sizes[day] / sizes.total() for day in period.stages}
    joined = pl.col("account_id").replace_strict(days, return_dtype=pl.Int64)
    weight = pl.col("stage").replace_strict(weights, return_dtype=pl.Float64)
    books = books.sort("account_id", "stage")
    champion = books.filter(joined.is_null()).with_columns(pl.col(pl.Float64) * weight)
    return Arms(
        period,
        champion.drop("stage").group_by("account_id", maintain_order=True).sum(),
        books.filter(joined == pl.col("stage")).drop("stage"),
        sum(share * (period.last_day + 1 - day) for day, share in weights.items()),
        setting,
        habits,
    )

"""How the bank behaves, measured from its log: what it asks about, allows, and writes off."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low
from typing import Any

import numpy as np
import polars as pl

from paynopay_contracts.events import REPEAT_WINDOW_DAYS
from paynopay_training.items.entries import IS_POSTING, IS_REQUEST
from paynopay_training.items.replay.books import NEVER, follow_history, opened
from paynopay_training.items.replay.ledger import OLDEST_DAYS, WRITE_OFFS, leave_open
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.replay.timeline import Clearing, as_it_was, timeline_of
from paynopay_training.items.replay.top_ups import Credits, TopUps
from paynopay_training.items.table import UNCOVERED, Items, Part
from paynopay_training.models.arrays import IntArray, Vector

# Round amounts, by which overdrafts are counted and limits are tried.
LADDER = np.unique(
    [step * 10**power // 10 for power in range(17) for step in (10, 15, 20, 30, 50, 70)]
)

_USUAL_SHARE = 0.75


@dataclass(frozen=True)
class Survey:
    """What one part shows. Each count's key begins with what it counts."""

    counts: Counter[tuple[Any, ...]]
    by_age: IntArray
    credits: Credits


@dataclass(frozen=True)
class WriteOffs:
    days: int  # overdrawn, after which a debt is written off
    accounts: int  # on which that was measured. With none, it is the policy's `write_off_days`
    closes_account: bool


@dataclass(frozen=True)
class Habits:
    clearing: Clearing
    top_ups: TopUps
    write_offs: WriteOffs
    loss_rates: Vector  # of an open debt, by the days that it has been overdrawn
    shortfalls: Counter[int]  # the uncovered items, by the round limit that pays each
    usual_minor: int  # an overdraft that the bank allows as a matter of course

    def loss_rate(self, days_overdrawn: IntArray) -> Vector:
        return self.loss_rates.take(days_overdrawn, mode="clip")


def survey_of(setting: Setting, part: Part) -> Survey:
    return survey(*setting.tables(part), setting)


def survey(entries: pl.DataFrame, items: Items, setting: Setting) -> Survey:
    uncovered, counts = items.frame.filter(UNCOVERED), Counter[tuple[Any, ...]]()

    def count(name: str, frame: pl.DataFrame, *keys: pl.Expr | str) -> None:
        for *key, number in frame.group_by(pl.lit(name).alias("name"), *keys).len().iter_rows():
            counts[tuple(key)] = number

    # A card clearing that had no authorisation is forced, so no policy is asked about it.
    settled = items.frame.filter(pl.col("posted").is_not_null(), ~pl.col("hold"))
    settled = settled.select("item_type", entry="ended")
    count(
        "settled", entries.join(settled, on="entry"), pl.col("category").fill_null(""), "item_type"
    )
    count("fees", entries.filter(pl.col("category") == "fee"), pl.col("request").is_not_null())
    rungs = LADDER[np.searchsorted(LADDER, uncovered["amount_minor"] - uncovered["balance_minor"])]
    count("short", uncovered.with_columns(limit=rungs), "limit", pl.col("posted").is_not_null())

    key, old = ["account", "item_id"], pl.col("day") < setting.last_day - REPEAT_WINDOW_DAYS
    returns = uncovered.filter(pl.col("presentment") == 1, pl.col("closed") == "returned", old)
    second = items.frame.filter(pl.col("presentment") == 2).select(*key, back="day").unique(key)
    days_away = pl.col("back") - pl.col("day")
    count("returns", returns.join(second, on=key, how="left"), "item_type", days_away)

    is_write_off = IS_POSTING & pl.col("category").eq_missing("write_off")
    lives_on = (IS_REQUEST & (is_write_off.cum_sum() > 0)).any()
    lost = (
        entries.group_by("account").agg(lost=is_write_off.any(), lives_on=lives_on).filter("lost")
    )
    count("lost", lost, "lives_on")

    entries, requests = as_it_was(entries, items.frame, setting)
    debtors = entries.filter((pl.col("real_minor").min() < 0).over("account"))
    timeline = timeline_of(debtors, requests, NEVER, setting, Clearing(), TopUps())
    books = opened(timeline, setting)
    books.ledgers["keeps_history"] = False
    leave_open(follow_history(books, setting.last_day + 1))
    return Survey(counts, books.by_age, Credits.of(entries))


def habits_of(surveys: Iterable[Survey], setting: Setting) -> Habits:
    surveys = list(surveys)
    counts = sum((one.counts for one in surveys), Counter[tuple[Any, ...]]())
    by_age = np.sum([one.by_age for one in surveys], axis=0)

    def counted(name: str) -> list[tuple[Any, ...]]:
        return sorted(((*key[1:], n) for key, n in counts.items() if key[0] == name), key=repr)

    returns, came_back, days_away, shortfalls, paid = (Counter[Any]() for _ in range(5))
    for item_type, days, number in counted("returns"):
        returns[item_type] += number
        if days is not None and 0 < days <= REPEAT_WINDOW_DAYS:
            came_back[item_type] += number
            days_away[days] += number
    for limit, was_paid, number in counted("short"):
        shortfalls[limit] += number
        paid[limit] += number * was_paid
    commonest_last = sorted(counted("settled"), key=lambda row: row[-1])
    ages = np.arange(by_age.shape[1]).repeat(by_age[WRITE_OFFS]).tolist()
    days = max(1, median_low(ages)) if ages else setting.bundle.policy.definition.write_off_days
    return Habits(
        Clearing(
            item_types={category: item_type for category, item_type, _ in commonest_last},
            names_fees=counts["fees", True] > 0,
            coming_back={name: number / returns[name] for name, number in came_back.items()},
            days_to_come_back=quantile(days_away, 0.5),
        ),
        TopUps.of([one.credits for one in surveys]),
        WriteOffs(days, len(ages), closes_account=counts["lost", True] <= counts["lost", False]),
        _loss_rates(by_age, days),
        shortfalls,
        usual_minor=quantile(paid, _USUAL_SHARE),
    )


def _loss_rates(by_age: IntArray, write_off_days: int) -> Vector:
    """Roll history's debts forward a day at a time, by amount.

    A rate is the chance of ending in a write-off, times the share of the debt that is left by then.
    A debt that outlasts all of history's, or a year, counts as lost.
    """
    at_risk, repaid, lost, left_open, _ = by_age
    at_risk = at_risk.cumsum()
    going_on = at_risk - repaid - lost
    chances, shares = np.ones((2, len(at_risk)))
    for age in reversed(range(1, OLDEST_DAYS + 1)):
        chances[age], shares[age] = chances[age + 1], shares[age + 1]
        if at_risk[age]:
            chances[age] = (lost[age] + going_on[age] * chances[age + 1]) / at_risk[age]
        if age < write_off_days and at_risk[age + 1]:
            shares[age] *= at_risk[age + 1] / (going_on[age] - left_open[age])
    return np.asarray(chances * shares.clip(max=1))


def quantile(counts: Counter[int], share: float) -> int:
    """Give the least value with this share of the counts at or below it, or 0 if there are none."""
    values = sorted(+counts)
    so_far = np.cumsum([counts[value] for value in values])
    return values[np.searchsorted(so_far, share * so_far[-1])] if values else 0

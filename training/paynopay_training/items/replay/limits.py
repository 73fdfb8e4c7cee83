"""Finds the limits that would have earned most before a period: the rivals that a model must beat.

So many are tried that the ledger decides alone, with the tariff's average fees. The best are then
replayed through the engine like any other strategy.
"""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial
from itertools import product

import numpy as np
import polars as pl

from paynopay_contracts.policy import LONGEST_RESERVATION_DAYS
from paynopay_engine.batching import in_batches
from paynopay_engine.core import CHOICE, Choices, RequestBatch
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.layouts import Floats, Integers
from paynopay_engine.policy.calendar import date_of, days_of_month
from paynopay_training.items.past import Past
from paynopay_training.items.replay.books import NEVER, debts_after, follow_history, opened, replay
from paynopay_training.items.replay.habits import (
    LADDER,
    Habits,
    Survey,
    habits_of,
    quantile,
    survey,
)
from paynopay_training.items.replay.ledger import NONE, Books
from paynopay_training.items.replay.outcome import PARTS, lines_of, realised
from paynopay_training.items.replay.run import Stage
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.replay.timeline import as_it_was, timeline_of
from paynopay_training.items.replay.top_ups import TopUps
from paynopay_training.items.strategies import (
    PAY_ALL,
    RETURN_ALL,
    Chooser,
    Limit,
    Limits,
    Pays,
    Strategy,
)
from paynopay_training.items.table import UNCOVERED, Items, Part
from paynopay_training.items.valuation import judged

_PERCENTS = (0, 10, 20, 35, 50, 75, 100, 150, 200, 300)
_STOPS = (None, 45, 30, 20, 15, 10, 5)
_SMALLEST_SHARE = 0.1  # no limit is tried that would pay fewer of the items, but zero
_LONGEST_DAYS = 730
_WARM_UP_DAYS = 62  # by when every account has had a whole month's income
_AT_ONCE = 32
_ENOUGH_ITEMS = 50_000  # uncovered, in the whole log, on which to choose among some 200 limits
_PRICES = "fees_minor", "tax_minor", "interest_rate", "funding_rate", "wrong_return_cost_minor"


@dataclass(frozen=True)
class Earlier:
    """The time before a period, as it could be known then."""

    past: Past  # of a large log, a sample of its accounts
    period: range
    habits: Habits
    prices: dict[str, dict[str, float]]  # an uncovered item's on average: if paid, and if returned

    @property
    def items(self) -> int:
        return self.habits.shortfalls.total()


def time_before(past: Past, setting: Setting, first_day: int) -> Earlier:
    past, setting = past.sample(_ENOUGH_ITEMS), replace(setting, last_day=first_day - 1)
    found = past.each("Looking at earlier items", partial(_survey, setting))
    habits = habits_of((one for one, _ in found), setting)
    sums = pl.concat(prices for _, prices in found).group_by("strategy").sum()
    means = sums.select("strategy", (pl.col(_PRICES) / pl.col("len")).round(6))
    warm = past.first_day + _WARM_UP_DAYS * (first_day - past.first_day > 3 * _WARM_UP_DAYS)
    period = range(max(warm, first_day - _LONGEST_DAYS), first_day)
    return Earlier(past, period, habits, means.rows_by_key("strategy", named=True, unique=True))


def best_limits(setting: Setting, earlier: Earlier) -> Limits:
    if not earlier.items:
        return Limits(0, 0, Limit(0), 0)
    shortfalls = earlier.habits.shortfalls
    low, high = np.searchsorted(LADDER, (quantile(shortfalls, _SMALLEST_SHARE), max(shortfalls)))
    amounts = [Limit(minor) for minor in (0, *LADDER[low : high + 1].tolist())]
    shares = [Limit(income_percent=percent) for percent in _PERCENTS]
    tried = [replace(one, stop_after_days=days) for days, one in product(_STOPS, amounts + shares)]
    values = realised_by_ledger(setting, earlier, tried)["realised_minor"]
    best = partial(max, key=dict(zip(tried, values, strict=True)).__getitem__)
    return Limits(best(amounts).minor, best(shares).income_percent, best(tried), earlier.items)


def realised_by_ledger(setting: Setting, earlier: Earlier, limits: Sequence[Limit]) -> pl.DataFrame:
    """Give a row of money for each limit, over the earlier period."""
    step = partial(_try, replace(setting, last_day=earlier.period[-1]), earlier, limits)
    sums = pl.concat(earlier.past.each("Choosing the best limits", step))
    return sums.group_by("strategy").sum().sort("strategy")


def _survey(setting: Setting, part: Part) -> tuple[Survey, pl.DataFrame]:
    entries, items = setting.tables(part)
    ways = {PAY_ALL: Pays.ALWAYS, RETURN_ALL: Pays.NEVER}
    chooser = Chooser({name: Strategy(setting.bundle, pays=pays) for name, pays in ways.items()})
    priced = judged(items[UNCOVERED], chooser, setting.bundle.policy)
    sums = priced.group_by("strategy").agg(pl.len(), pl.col(_PRICES).cast(pl.Float64).sum())
    return survey(entries, items, setting), sums


def _try(setting: Setting, earlier: Earlier, limits: Sequence[Limit], part: Part) -> pl.DataFrame:
    entries, items = setting.tables(part)
    stage = Stage.of(entries, items, setting, earlier.habits, earlier.period)
    stage.start.ledgers["keeps_history"] = False
    incomes, usual = _incomes(entries, items, setting, stage), earlier.prices[PAY_ALL]
    economics = usual["funding_rate"], round(usual["wrong_return_cost_minor"])
    names = *PARTS, "realised_minor"
    sums, fees = list[pl.DataFrame](), setting.bundle.policy.definition.fee
    graces = [
        max((fee.grace_business_days for fee in fees if fee.on == on), default=0)
        for on in ("pay", "return")
    ]
    for some in in_batches(limits, _AT_ONCE):
        decide = partial(
            _by_limits,
            np.array(list(map(astuple, some)), np.float64),
            earlier.prices,
            graces,
            incomes,
        )
        rates = [usual["interest_rate"]] * len(some)
        books, choices = replay(stage.start, rates, stage.rules, decide)
        lines = realised(lines_of(books, choices, stage.start, earlier.habits), *economics)
        totals = {name: np.bincount(lines["strategy"], lines[name], len(some)) for name in names}
        sums.append(pl.DataFrame(totals).cast(pl.Int64))
    return pl.concat(sums).with_row_index("strategy")


def _by_limits(
    limits: Floats,
    prices: dict[str, dict[str, float]],
    graces: Sequence[int],
    incomes: Floats,
    books: Books,
    active: Integers,
    items: Integers,
) -> Choices:
    ledgers, own = books.ledgers.take(active), books.items.take(items)
    minor, percent, stop = limits[ledgers["strategy"]].T
    limit = np.nan_to_num(np.where(np.isnan(minor), percent * incomes[items] / 100, minor))
    within = (debts_after(ledgers, own) <= limit) & ~(ledgers["days_overdrawn"] >= stop)
    choices, is_charge = np.zeros(len(active), CHOICE), ledgers["ended_wait"] > 0
    was_paid = books.lines["paid"][ledgers["charged_line"]]
    paid = choices["paid"] = np.where(is_charge, was_paid, within | own["force_pay"])
    grace = np.where(paid, *graces)
    waits = ~is_charge & ((grace > 0) | (paid & (own["hold"] != NONE)))
    choices["reservation_days"] = LONGEST_RESERVATION_DAYS
    choices["pending_waits"] = waits << grace
    choices["interest_rate"] = prices[PAY_ALL]["interest_rate"]
    for name in ("fees_minor", "tax_minor"):
        prices_minor = round(prices[PAY_ALL][name]), round(prices[RETURN_ALL][name])
        choices[name] = np.where(paid, *prices_minor) * ~waits
    return choices


def _incomes(entries: pl.DataFrame, items: Items, setting: Setting, stage: Stage) -> Floats:
    """Give each item's `monthly_income_minor`. No decision changes it, nor any day of its month."""
    about, accounts = stage.timeline.about, stage.timeline.accounts["account"]
    is_own = pl.col("account").is_in(accounts.implode())
    entries, requests = as_it_was(entries.filter(is_own), items.frame.filter(is_own), setting)
    as_it_came = timeline_of(entries, requests, NEVER, setting, stage.habits.clearing, TopUps())
    books, days = opened(as_it_came, setting), about["day"].to_numpy()
    incomes, rows = np.zeros(len(about)), np.searchsorted(accounts, about["account"])
    for month in sorted({days_of_month(date_of(day)) for day in np.unique(days).tolist()}, key=min):
        follow_history(books, month.start)
        features = RequestBatch.on_day(month.start, books.histories).features
        own = (days >= month.start) & (days < month.stop)
        incomes[own] = features[rows[own], COLUMN["monthly_income_minor"]]
    return incomes

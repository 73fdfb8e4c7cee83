"""An account's last 12 months in a record of fixed size, however busy the account is.

Column 0 of each table is the newest day or calendar month. Recent days are kept one by one, so
that a late posting can still count toward its own. A day's closing balance reaches the monthly
tables only when the day is too old to change, or in the copy that a request's features read.

The layout is part of the stored state: changing it needs a new state format.
"""

import numpy as np

from paynopay_engine.compiled import Record, Table, kernel, routine

RECENT_DAYS = 40  # more than the latest that an event may be
MONTHS = 13  # this one and twelve whole ones
QUICK_CURE_DAYS = 30

# Rows of `days`.
DAY_CREDITS, DAY_DEBITS, DAY_CLOSE, DAY_CLOSE_SECOND = range(4)
# Rows of `amounts`, by month.
CREDITS, DEBITS, FEES, TOP_CREDIT, TOP_DEBIT, CLOSE_SUM, LOW, HIGH = range(8)
# Rows of `counts`, by month. An episode is a run of days that close overdrawn.
CREDIT_COUNT, DEBIT_COUNT, OVERDRAWING_DEBITS, RETURNS, TOP_CREDIT_DAY = range(5)
DAYS, DAYS_OVERDRAWN, EPISODES, QUICK_EPISODES, EPISODE_DAYS, LONGEST_EPISODE = range(5, 11)

# Kinds of posting. One that a reversal has undone becomes a REVERSAL too.
ORDINARY, FEE, WRITE_OFF, REVERSAL = range(4)
KIND_OF_CATEGORY: dict[str | None, int] = {"fee": FEE, "write_off": WRITE_OFF, "reversal": REVERSAL}

# Days count from 1970-01-01, and 0 stands for "never".
HISTORY = np.dtype(
    [
        ("day", "<i4"),
        ("first_day", "<i4"),
        ("last_return_day", "<i4"),
        ("last_write_off_day", "<i4"),
        ("last_cure_day", "<i4"),
        ("last_episode_days", "<i4"),
        ("episode_days", "<i4"),  # of the episode under way at the last day summed up
        ("close", "<f4"),  # of the last day summed up
        ("days", "<f4", (4, RECENT_DAYS)),
        ("amounts", "<f4", (8, MONTHS)),
        ("counts", "<u2", (11, MONTHS)),
    ],
    align=True,
)

_DATES = np.arange("1970", "2200", dtype="datetime64[D]")
MONTH_OF = _DATES.astype("datetime64[M]").astype(np.int16)
DAY_OF_MONTH = (_DATES - _DATES.astype("datetime64[M]")).astype(np.int8) + 1


def _empty() -> bytes:
    record = np.zeros(1, HISTORY)
    record["close"] = record["days"][0, DAY_CLOSE] = np.nan
    return record.tobytes()


EMPTY_HISTORY = _empty()


@routine
def _count(h: Record, row: int, month: int, by: int) -> None:
    h.counts[row, month] = max(0, min(h.counts[row, month] + by, 65535))


@routine
def _add(table: Table, row: int, column: int, amount: int) -> None:
    table[row, column] = max(0.0, table[row, column] + amount)


@routine
def _sum_up_day(h: Record, day: int, close: float) -> None:
    """Add a finished day to its month. A day without postings closes as the one before."""
    if not np.isnan(close):
        h.close = close
    if np.isnan(h.close):
        return
    month = MONTH_OF[h.day] - MONTH_OF[day]
    if h.close < 0:
        h.episode_days += 1
    if month < MONTHS:
        first = h.counts[DAYS, month] == 0
        h.counts[DAYS, month] += 1
        h.amounts[CLOSE_SUM, month] += h.close
        h.amounts[LOW, month] = h.close if first else min(h.amounts[LOW, month], h.close)
        h.amounts[HIGH, month] = h.close if first else max(h.amounts[HIGH, month], h.close)
        if h.close < 0:
            h.counts[DAYS_OVERDRAWN, month] += 1
        elif h.episode_days:
            written_off = day - h.episode_days <= h.last_write_off_day <= day
            h.counts[EPISODES, month] += 1
            h.counts[QUICK_EPISODES, month] += h.episode_days <= QUICK_CURE_DAYS and not written_off
            h.counts[EPISODE_DAYS, month] += h.episode_days
            longest = max(h.counts[LONGEST_EPISODE, month], h.episode_days)
            h.counts[LONGEST_EPISODE, month] = longest
    if h.close >= 0 and h.episode_days:
        h.last_cure_day, h.last_episode_days, h.episode_days = day, h.episode_days, 0


@routine
def _shift(table: Table, by: int) -> None:
    for row in range(table.shape[0]):
        for column in range(table.shape[1] - 1, -1, -1):
            table[row, column] = table[row, column - by] if column >= by else 0


@routine
def _advance(h: Record, day: int) -> None:
    """Age the record to `day`. One long step gives the same as many short ones."""
    if h.day == 0:
        h.day = day
    if day <= h.day:
        return
    before, h.day = h.day, day
    months = MONTH_OF[day] - MONTH_OF[before]
    if months:
        _shift(h.amounts, months)
        _shift(h.counts, months)
    for leaving in range(before - RECENT_DAYS + 1, day - RECENT_DAYS + 1):
        close = h.days[DAY_CLOSE, before - leaving] if leaving <= before else h.close
        _sum_up_day(h, leaving, close)
    _shift(h.days, day - before)
    for age in range(min(day - before, RECENT_DAYS)):
        h.days[DAY_CLOSE, age] = np.nan


@routine
def add_posting(
    h: Record, day: int, time: float, amount: int, balance: int, kind: int, newest: bool
) -> None:
    """`newest` says that the posting's balance is now the account's."""
    _advance(h, day)
    age = h.day - day
    if h.first_day == 0 or day < h.first_day:
        h.first_day = day
    second = np.float32(time - day * 86400.0)
    ends_earlier_day = age > 0 and second >= h.days[DAY_CLOSE_SECOND, age]
    if newest or ends_earlier_day or np.isnan(h.days[DAY_CLOSE, age]):
        h.days[DAY_CLOSE, age] = balance
        h.days[DAY_CLOSE_SECOND, age] = second
    if kind == WRITE_OFF:
        h.last_write_off_day = max(h.last_write_off_day, day)
    elif kind != REVERSAL:
        count_flow(h, day, amount, kind, balance < 0, 1)
        note_largest(h, day, amount, kind)


@routine
def count_flow(h: Record, day: int, amount: int, kind: int, overdrew: bool, times: int) -> None:
    """Add a posting to its day's and its month's flows; or, -1 times, take it out again."""
    age, month = h.day - day, MONTH_OF[h.day] - MONTH_OF[day]
    if amount > 0:
        _add(h.days, DAY_CREDITS, age, times * amount)
        _add(h.amounts, CREDITS, month, times * amount)
        _count(h, CREDIT_COUNT, month, times)
    elif amount < 0:
        _add(h.days, DAY_DEBITS, age, times * -amount)
        _add(h.amounts, DEBITS, month, times * -amount)
        if kind == FEE:
            _add(h.amounts, FEES, month, times * -amount)
        else:
            _count(h, DEBIT_COUNT, month, times)
            _count(h, OVERDRAWING_DEBITS, month, times * overdrew)


@routine
def note_largest(h: Record, day: int, amount: int, kind: int) -> None:
    month = MONTH_OF[h.day] - MONTH_OF[day]
    if amount > h.amounts[TOP_CREDIT, month]:
        h.amounts[TOP_CREDIT, month] = amount
        h.counts[TOP_CREDIT_DAY, month] = DAY_OF_MONTH[day]
    elif kind != FEE and -amount > h.amounts[TOP_DEBIT, month]:
        h.amounts[TOP_DEBIT, month] = -amount


@routine
def add_return(h: Record, day: int) -> None:
    _advance(h, day)
    h.last_return_day = max(h.last_return_day, day)
    _count(h, RETURNS, MONTH_OF[h.day] - MONTH_OF[day], 1)


@routine
def sum_up(copy: Record, day: int) -> None:
    """Ready a copy for reading: age it to this day, and sum up every day before that one."""
    _advance(copy, day)
    for age in range(RECENT_DAYS - 1, 0, -1):
        _sum_up_day(copy, copy.day - age, copy.days[DAY_CLOSE, age])
        copy.days[DAY_CLOSE, age] = copy.close


@kernel
def sum_up_all(copies: Table, days: Table) -> None:
    for index in range(len(copies)):
        sum_up(copies[index], days[index])

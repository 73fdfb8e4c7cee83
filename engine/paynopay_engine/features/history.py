"""The layout of an account's history: twelve months in a fixed size, however busy the account is.

It is stored, so any change to it needs a new state format.
"""

from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.layouts import Float32, Int32, Row

RECENT_DAYS = 40  # more than the latest that an event may be
MONTHS = 13  # this one and twelve whole ones
QUICK_CURE_DAYS = 30

# Indexed by age: 0 is the newest day or calendar month.
Daily = Annotated[NDArray[np.float32], ("<f4", RECENT_DAYS)]
MonthlyAmounts = Annotated[NDArray[np.float32], ("<f4", MONTHS)]
MonthlyCounts = Annotated[NDArray[np.uint16], ("<u2", MONTHS)]


class History(Row, align=True):
    """Days count from 1970-01-01, and 0 is "never". Amounts are in minor units, and debits are
    positive. A close is a day's last balance, and an episode is a run of overdrawn closes."""

    day: Int32  # the newest. A feature sees the request's day here.
    first_day: Int32
    last_return_day: Int32
    last_write_off_day: Int32
    last_cure_day: Int32
    last_episode_days: Int32
    episode_days: Int32  # of the episode under way at the last day summed up
    close: Float32  # of the last day summed up

    # Recent days are kept one by one, so that a late posting can still count toward its own.
    daily_credits: Daily
    daily_debits: Daily
    daily_close: Daily  # A feature sees one for each age from 1, or NaN before the first posting.
    daily_close_second: Daily

    credits: MonthlyAmounts
    debits: MonthlyAmounts  # with fees
    fees: MonthlyAmounts
    top_credit: MonthlyAmounts
    top_debit: MonthlyAmounts  # fees aside
    close_sum: MonthlyAmounts
    low_close: MonthlyAmounts
    high_close: MonthlyAmounts

    credit_count: MonthlyCounts
    debit_count: MonthlyCounts  # fees aside
    overdrawing_debits: MonthlyCounts
    returns: MonthlyCounts
    top_credit_day: MonthlyCounts  # of the month
    days: MonthlyCounts  # that have a close
    days_overdrawn: MonthlyCounts
    episodes: MonthlyCounts  # These four are of the episodes that ended in the month.
    quick_episodes: MonthlyCounts
    total_episode_days: MonthlyCounts
    longest_episode: MonthlyCounts


EMPTY_HISTORY = History.pack(close=np.nan, daily_close=np.nan)

# By day. Months count from January 1970.
_DATES = np.arange("1970", "2200", dtype="datetime64[D]")
MONTH_OF = _DATES.astype("datetime64[M]").astype(np.int16)
DAY_OF_MONTH = (_DATES - _DATES.astype("datetime64[M]")).astype(np.int8) + 1

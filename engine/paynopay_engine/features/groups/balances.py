"""Features of the days' closing balances."""

import numpy as np

from paynopay_engine.features import drivers
from paynopay_engine.features.definition import (
    LOWERS,
    RAISES,
    Earlier,
    Group,
    Item,
    monthly_mean,
    ratio,
    total,
    whole_months,
)
from paynopay_engine.features.history import MONTHS, History

GROUP = Group("Balances", drivers.USUAL_BALANCE)


@GROUP.feature("The mean close over the 30 days before today.", RAISES, drivers.RECENT_BALANCE)
def mean_balance_30d_minor(item: Item, h: History, f: Earlier) -> float:
    days = closes = 0.0
    for close in h.daily_close[1:31]:
        if not np.isnan(close):
            days, closes = days + 1, closes + close
    return ratio(closes, days)


@GROUP.feature("The lowest close over the 30 days before today.", driver=drivers.RECENT_BALANCE)
def low_balance_30d_minor(item: Item, h: History, f: Earlier) -> float:
    low = np.inf
    for close in h.daily_close[1:31]:
        if close < low:
            low = close
    return low if low < np.inf else np.nan


@GROUP.feature("The highest close over the 30 days before today.", RAISES, drivers.RECENT_BALANCE)
def high_balance_30d_minor(item: Item, h: History, f: Earlier) -> float:
    high = -np.inf
    for close in h.daily_close[1:31]:
        if close > high:
            high = close
    return high if high > -np.inf else np.nan


@GROUP.feature("The mean close over 3 months.", RAISES)
def mean_balance_3m_minor(item: Item, h: History, f: Earlier) -> float:
    return ratio(total(h.close_sum, 0, 3), total(h.days, 0, 3))


@GROUP.feature("The mean close over 12 months.", RAISES)
def mean_balance_12m_minor(item: Item, h: History, f: Earlier) -> float:
    return ratio(total(h.close_sum, 0, 12), total(h.days, 0, 12))


@GROUP.feature("The lowest close over 12 months.")
def low_balance_12m_minor(item: Item, h: History, f: Earlier) -> float:
    low = np.inf
    for month in range(MONTHS):
        if h.days[month]:
            low = min(low, h.low_close[month])
    return low if low < np.inf else np.nan


@GROUP.feature("A month's highest close: the mean over the last 3 whole months.", RAISES)
def monthly_high_minor(item: Item, h: History, f: Earlier) -> float:
    return monthly_mean(h.high_close, h, 3)


@GROUP.feature("A month's lowest close: the mean over the last 3 whole months.")
def monthly_low_minor(item: Item, h: History, f: Earlier) -> float:
    return monthly_mean(h.low_close, h, 3)


@GROUP.feature(
    "The mean close over 30 days less that over 12 months.", driver=drivers.RECENT_BALANCE
)
def balance_trend_minor(item: Item, h: History, f: Earlier) -> float:
    return f.mean_balance_30d_minor - f.mean_balance_12m_minor


@GROUP.feature(
    "The balance after the item less the close 30 days ago.", driver=drivers.RECENT_BALANCE
)
def balance_change_30d_minor(item: Item, h: History, f: Earlier) -> float:
    return float(-f.shortfall_minor - h.daily_close[30])


@GROUP.feature(
    "The shortfall ÷ the gap from the monthly low to the monthly high.",
    LOWERS,
    drivers.SHORTFALL_TO_INCOME,
)
def shortfall_to_swing(item: Item, h: History, f: Earlier) -> float:
    return ratio(f.shortfall_minor, f.monthly_high_minor - f.monthly_low_minor)


@GROUP.feature(
    "The shortfall ÷ the gap from the 30 days' low to their high.",
    LOWERS,
    drivers.SHORTFALL_TO_INCOME,
)
def shortfall_to_range_30d(item: Item, h: History, f: Earlier) -> float:
    return ratio(f.shortfall_minor, np.float64(f.high_balance_30d_minor) - f.low_balance_30d_minor)


@GROUP.feature(
    "The balance after the item, plus the rise from the close 30 days ago to the highest since.",
    RAISES,
    drivers.OUTLOOK,
)
def rebound_minor(item: Item, h: History, f: Earlier) -> float:
    return float(f.high_balance_30d_minor - h.daily_close[30] - f.shortfall_minor)


@GROUP.feature(
    "The share of the last 12 whole months whose swing from low to high would repay the shortfall.",
    RAISES,
    drivers.SHORTFALL_TO_INCOME,
)
def swing_covers_share(item: Item, h: History, f: Earlier) -> float:
    months = 0.0
    for month in range(1, MONTHS):
        swing = h.high_close[month] - h.low_close[month]
        months += h.days[month] > 0 and swing >= f.shortfall_minor
    return ratio(months, whole_months(h, 12))


@GROUP.feature("The share of the last 12 whole months with a close in credit.", RAISES)
def months_in_credit_share(item: Item, h: History, f: Earlier) -> float:
    months = 0.0
    for month in range(1, MONTHS):
        months += h.days[month] > 0 and h.high_close[month] >= 0
    return ratio(months, whole_months(h, 12))

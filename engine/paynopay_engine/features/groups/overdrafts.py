"""Features of past overdrafts, returned items and write-offs."""

import numpy as np

from paynopay_engine.features import drivers
from paynopay_engine.features.definition import (
    LOWERS,
    RAISES,
    Earlier,
    Group,
    Item,
    largest,
    ratio,
    total,
)
from paynopay_engine.features.history import History

GROUP = Group("Overdrafts", drivers.PAST_OVERDRAFTS)


@GROUP.feature(
    "Days in a row, up to yesterday, that closed overdrawn.", LOWERS, drivers.DAYS_OVERDRAWN
)
def days_overdrawn_now(item: Item, h: History, f: Earlier) -> float:
    return h.episode_days


@GROUP.feature(
    "Days that closed overdrawn, of the 30 before today.", LOWERS, drivers.TIME_OVERDRAWN
)
def days_overdrawn_30d(item: Item, h: History, f: Earlier) -> float:
    days = 0
    for close in h.daily_close[1:31]:
        days += close < 0
    return days


@GROUP.feature(
    "The share of days that closed overdrawn, over 3 months.", LOWERS, drivers.TIME_OVERDRAWN
)
def overdrawn_share_3m(item: Item, h: History, f: Earlier) -> float:
    return ratio(total(h.days_overdrawn, 0, 3), total(h.days, 0, 3))


@GROUP.feature(
    "The share of days that closed overdrawn, over 12 months.", LOWERS, drivers.TIME_OVERDRAWN
)
def overdrawn_share_12m(item: Item, h: History, f: Earlier) -> float:
    return ratio(total(h.days_overdrawn, 0, 12), total(h.days, 0, 12))


@GROUP.feature(
    "Debits that left the account overdrawn, over 3 months.", driver=drivers.TIME_OVERDRAWN
)
def overdrawing_debits_3m(item: Item, h: History, f: Earlier) -> float:
    return total(h.overdrawing_debits, 0, 3)


@GROUP.feature("Overdrafts that ended within 12 months.")
def episodes_12m(item: Item, h: History, f: Earlier) -> float:
    return total(h.episodes, 0, 12)


@GROUP.feature("The share of the last 12 months' overdrafts repaid within 30 days.", RAISES)
def quick_cure_share(item: Item, h: History, f: Earlier) -> float:
    return ratio(total(h.quick_episodes, 0, 12), f.episodes_12m)


@GROUP.feature("The mean length of the overdrafts that ended within 12 months.", LOWERS)
def mean_episode_days(item: Item, h: History, f: Earlier) -> float:
    return ratio(total(h.total_episode_days, 0, 12), f.episodes_12m)


@GROUP.feature("The length of the longest overdraft that ended within 12 months.", LOWERS)
def longest_episode_days(item: Item, h: History, f: Earlier) -> float:
    return largest(h.longest_episode) if f.episodes_12m else np.nan


@GROUP.feature("The length of the last overdraft that ended within 12 months.", LOWERS)
def last_episode_days(item: Item, h: History, f: Earlier) -> float:
    return h.last_episode_days if f.episodes_12m else np.nan


@GROUP.feature("Days since the last overdraft ended, within 12 months.")
def days_since_episode(item: Item, h: History, f: Earlier) -> float:
    return h.day - h.last_cure_day if f.episodes_12m else np.nan


@GROUP.feature("Items that the bank returned, over 3 months.", LOWERS, drivers.RETURNED_ITEMS)
def returns_3m(item: Item, h: History, f: Earlier) -> float:
    return total(h.returns, 0, 3)


@GROUP.feature("Items that the bank returned, over 12 months.", LOWERS, drivers.RETURNED_ITEMS)
def returns_12m(item: Item, h: History, f: Earlier) -> float:
    return total(h.returns, 0, 12)


@GROUP.feature(
    "Days since the last returned item, within a year.", RAISES, drivers.RETURNED_ITEMS, never=366
)
def days_since_return(item: Item, h: History, f: Earlier) -> float:
    days = h.day - h.last_return_day
    return days if days <= 365 else np.nan


@GROUP.feature("1 if the bank wrote off a debt within a year, else 0.", LOWERS, drivers.WRITE_OFF)
def written_off_12m(item: Item, h: History, f: Earlier) -> float:
    return h.day - h.last_write_off_day <= 365

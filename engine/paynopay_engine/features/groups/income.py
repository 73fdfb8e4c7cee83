"""Features of how steady the income is, and when it is next due."""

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
    whole_months,
)
from paynopay_engine.features.history import DAY_OF_MONTH, MONTHS, RECENT_DAYS, History

GROUP = Group("Income", drivers.PAYDAY)


@GROUP.feature(
    "A month's largest credit: the mean over the last 3 whole months.", RAISES, drivers.INCOME
)
def main_credit_minor(item: Item, h: History, f: Earlier) -> float:
    return monthly_mean(h.top_credit, h, 3)


@GROUP.feature("The share of the last 12 whole months that had a credit.", RAISES, drivers.INCOME)
def income_months_share(item: Item, h: History, f: Earlier) -> float:
    months = 0.0
    for month in range(1, MONTHS):
        months += h.days[month] > 0 and h.credits[month] > 0
    return ratio(months, whole_months(h, 12))


@GROUP.feature(
    "The deviation of the last 12 whole months' credits ÷ their mean.", driver=drivers.INCOME
)
def income_variation(item: Item, h: History, f: Earlier) -> float:
    squares, mean = 0.0, f.monthly_income_12m_minor
    for month in range(1, MONTHS):
        if h.days[month]:
            squares += (h.credits[month] - mean) ** 2
    return ratio(np.sqrt(ratio(squares, whole_months(h, 12))), mean)


@GROUP.feature(
    "The share of the last 12 whole months whose largest credit would repay the shortfall.",
    RAISES,
    drivers.SHORTFALL_TO_INCOME,
)
def credit_covers_share(item: Item, h: History, f: Earlier) -> float:
    months = 0.0
    for month in range(1, MONTHS):
        months += h.days[month] > 0 and h.top_credit[month] >= f.shortfall_minor
    return ratio(months, whole_months(h, 12))


@GROUP.feature(
    "Days to the next payday: the usual day of a month's largest credit, over 12 months."
)
def days_to_payday(item: Item, h: History, f: Earlier) -> float:
    least = _least_pay(h)
    nearest, days = np.inf, np.nan
    for month in range(1, MONTHS):
        if h.top_credit[month] > least:
            payday = int(np.int64(h.top_credit_day[month]))
            distance, _ = _distance_to_pay_dates(h, payday, least)
            if distance < nearest:
                nearest, days = distance, (payday - f.day_of_month) % 31
    return days


@GROUP.feature("How far from payday a month's largest credit comes, on average.")
def payday_spread_days(item: Item, h: History, f: Earlier) -> float:
    if np.isnan(f.days_to_payday):
        return np.nan
    payday = int(f.day_of_month + f.days_to_payday - 1) % 31 + 1
    distance, dates = _distance_to_pay_dates(h, payday, _least_pay(h))
    return ratio(distance, dates - 1)


@GROUP.feature(
    "Days until the largest credit is due, going by the last 3 whole months; negative when it is"
    " overdue."
)
def days_to_income(item: Item, h: History, f: Earlier) -> float:
    first, second, third = h.top_credit_day[1], h.top_credit_day[2], h.top_credit_day[3]
    if first and second and third:
        payday = max(min(first, second), min(max(first, second), third))  # the median
    elif first or second or third:
        payday = first or second or third
    else:
        return np.nan
    came = h.top_credit[0] >= f.main_credit_minor / 2
    return float(payday - f.day_of_month + (30 if came else 0))


@GROUP.feature("Days since the last credit, up to 40.")
def days_since_credit(item: Item, h: History, f: Earlier) -> float:
    age = 0
    while age < RECENT_DAYS and h.daily_credits[age] == 0:
        age += 1
    return age


@GROUP.feature("Next month's credits a year ago ÷ monthly income over 12 months.", RAISES)
def income_ahead_to_usual(item: Item, h: History, f: Earlier) -> float:
    return ratio(h.credits[11] if h.days[11] else np.nan, f.monthly_income_12m_minor)


@GROUP.feature(
    "The best close within 31 days, if the item is paid and the last month's flows repeat.",
    RAISES,
    drivers.OUTLOOK,
)
def projected_peak_minor(item: Item, h: History, f: Earlier) -> float:
    return _project(h, f.shortfall_minor)[0]


@GROUP.feature(
    "Days until the account is in credit, if the item is paid and the last month's flows repeat;"
    " 32 for never.",
    LOWERS,
    drivers.OUTLOOK,
)
def projected_days_to_cure(item: Item, h: History, f: Earlier) -> float:
    return _project(h, f.shortfall_minor)[1]


def _least_pay(h: History) -> float:
    """Give the size up to which a month's largest credit is interest or a refund, and not pay."""
    return monthly_mean(h.top_credit, h, 12) / 2


def _distance_to_pay_dates(h: History, day_of_month: int, least: float) -> tuple[float, float]:
    """Add up the days from this day to each month's pay date, and count those dates.

    The 31st is next to the 1st. Payday is the pay date for which this sum is least.
    """
    distance = dates = 0.0
    for month in range(1, MONTHS):
        if h.top_credit[month] > least:
            gap = abs(day_of_month - h.top_credit_day[month])
            distance, dates = distance + min(gap, 31 - gap), dates + 1
    return distance, dates


def _project(h: History, shortfall_minor: float) -> tuple[float, int]:
    """Repeat the last month's flows after the item. Give the best close, and the days to cure."""
    days_in_last_month = DAY_OF_MONTH[h.day - DAY_OF_MONTH[h.day]]
    balance = peak = -shortfall_minor
    days_to_cure = 0 if balance >= 0 else 32
    for day in range(1, days_in_last_month + 1):
        age = days_in_last_month - day
        balance += h.daily_credits[age] - h.daily_debits[age]
        peak = max(peak, balance)
        if balance >= 0:
            days_to_cure = min(days_to_cure, day)
    return peak, days_to_cure

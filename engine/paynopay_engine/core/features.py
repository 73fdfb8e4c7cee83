"""The engine's features: what an account's history says about one request.

To add one, name it in FEATURES and set it in its group's function below.
"""

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.compiled import Bytes, Record, Table, get, kernel, routine
from paynopay_engine.core import history as hs
from paynopay_engine.core.cases import Cases

FEATURES: dict[str, dict[str, str]] = {
    "The item": {
        "amount_minor": "The item's amount.",
        "balance_minor": "The bank's newest balance, before the item and without reservations.",
        "open_items_today": "Earlier requests of the same day, not yet posted or closed.",
        "open_today_minor": "The sum of the day's earlier requests, not yet posted or closed.",
        "shortfall_minor": "The overdraft if this and today's open items are paid, or negative.",
        "shortfall_to_amount": "The shortfall ÷ the amount.",
        "amount_to_mean_debit": "The amount ÷ the mean debit over 12 months.",
        "amount_to_top_debit": "The amount ÷ the largest debit over 12 months.",
        "presentment": "1, or more for an item that is presented again.",
        "day_of_month": "1 to 31.",
        "month": "1 to 12.",
        "weekday": "0 for Monday to 6 for Sunday.",
        "history_days": "Days since the first posting, up to 365.",
    },
    "Flows": {
        "credits_7d_minor": "Credits over 7 days.",
        "debits_7d_minor": "Debits over 7 days.",
        "credits_30d_minor": "Credits over 30 days.",
        "debits_30d_minor": "Debits over 30 days.",
        "monthly_income_minor": "Credits a month, over the last 3 whole months.",
        "monthly_income_12m_minor": "Credits a month, over the last 12 whole months.",
        "monthly_spending_minor": "Debits a month, over the last 3 whole months.",
        "spending_to_income": "Monthly spending ÷ monthly income.",
        "income_trend": "Monthly income over 3 months ÷ that over 12.",
        "income_30d_to_usual": "Credits over 30 days ÷ monthly income over 12 months.",
        "spending_30d_to_usual": "Debits over 30 days ÷ monthly spending.",
        "monthly_credit_count": "The number of credits a month, over the last 3 whole months.",
        "monthly_debit_count": "The number of debits a month, over 3 whole months, fees aside.",
        "fees_3m_minor": "The bank's charges over 3 months.",
        "shortfall_to_income": "The shortfall ÷ monthly income.",
        "amount_to_income": "The amount ÷ monthly income.",
    },
    "Income": {
        "main_credit_minor": "A month's largest credit: the mean over the last 3 whole months.",
        "income_months_share": "The share of the last 12 whole months that had a credit.",
        "income_variation": "The deviation of the last 12 whole months' credits ÷ their mean.",
        "credit_covers_share": "The share of the last 12 whole months whose largest credit would"
        " repay the shortfall.",
        "days_to_payday": "Days to the next payday: the usual day of a month's largest credit, over"
        " 12 months.",
        "payday_spread_days": "How far from payday a month's largest credit comes, on average.",
        "days_to_income": "Days until the largest credit is due, going by the last 3 whole months;"
        " negative when it is overdue.",
        "days_since_credit": "Days since the last credit, up to 40.",
        "income_ahead_to_usual": "Next month's credits a year ago ÷ monthly income over 12 months.",
        "projected_peak_minor": "The best close within 31 days, if the item is paid and the last"
        " month's flows repeat.",
        "projected_days_to_cure": "Days until the account is in credit, if the item is paid and the"
        " last month's flows repeat; 32 for never.",
    },
    "Balances": {
        "mean_balance_30d_minor": "The mean close over the 30 days before today.",
        "low_balance_30d_minor": "The lowest close over the 30 days before today.",
        "high_balance_30d_minor": "The highest close over the 30 days before today.",
        "mean_balance_3m_minor": "The mean close over 3 months.",
        "mean_balance_12m_minor": "The mean close over 12 months.",
        "low_balance_12m_minor": "The lowest close over 12 months.",
        "monthly_high_minor": "A month's highest close: the mean over the last 3 whole months.",
        "monthly_low_minor": "A month's lowest close: the mean over the last 3 whole months.",
        "balance_trend_minor": "The mean close over 30 days less that over 12 months.",
        "balance_change_30d_minor": "The balance after the item less the close 30 days ago.",
        "shortfall_to_swing": "The shortfall ÷ the gap from the monthly low to the monthly high.",
        "shortfall_to_range_30d": "The shortfall ÷ the gap from the 30 days' low to their high.",
        "rebound_minor": "The balance after the item, plus the rise from the close 30 days ago to"
        " the highest since.",
        "swing_covers_share": "The share of the last 12 whole months whose swing from low to high"
        " would repay the shortfall.",
        "months_in_credit_share": "The share of the last 12 whole months with a close in credit.",
    },
    "Overdrafts": {
        "days_overdrawn_now": "Days in a row, up to yesterday, that closed overdrawn.",
        "days_overdrawn_30d": "Days that closed overdrawn, of the 30 before today.",
        "overdrawn_share_3m": "The share of days that closed overdrawn, over 3 months.",
        "overdrawn_share_12m": "The share of days that closed overdrawn, over 12 months.",
        "overdrawing_debits_3m": "Debits that left the account overdrawn, over 3 months.",
        "episodes_12m": "Overdrafts that ended within 12 months.",
        "quick_cure_share": "The share of the last 12 months' overdrafts repaid within 30 days.",
        "mean_episode_days": "The mean length of the overdrafts that ended within 12 months.",
        "longest_episode_days": "The length of the longest overdraft that ended within 12 months.",
        "last_episode_days": "The length of the last overdraft that ended within 12 months.",
        "days_since_episode": "Days since the last overdraft ended, within 12 months.",
        "returns_3m": "Items that the bank returned, over 3 months.",
        "returns_12m": "Items that the bank returned, over 12 months.",
        "days_since_return": "Days since the last returned item, within a year.",
        "written_off_12m": "1 if the bank wrote off a debt within a year, else 0.",
    },
}
FEATURE_NAMES = [name for group in FEATURES.values() for name in group]
COLUMN = {name: index for index, name in enumerate(FEATURE_NAMES)}

Matrix = NDArray[np.float32]
ROW = np.dtype([(name, np.float32) for name in FEATURE_NAMES])


@routine
def _ratio(part: float, whole: float) -> float:
    return part / whole if whole > 0 else np.nan


@routine
def _sum(table: Table, row: int, first: int, last: int) -> float:
    total = 0.0
    for column in range(first, last + 1):
        total += table[row, column]
    return total


@routine
def _largest(table: Table, row: int) -> float:
    largest = 0.0
    for column in range(table.shape[1]):
        largest = max(largest, table[row, column])
    return largest


@routine
def _whole_months(h: Record, last: int) -> float:
    """How many of the last whole months the account's history reaches into."""
    months = 0.0
    for month in range(1, last + 1):
        months += h.counts[hs.DAYS, month] > 0
    return months


@routine
def _item(f: Record, h: Record, amount: float, balance: float, open_minor: float) -> None:
    f.amount_minor = amount
    f.balance_minor = balance
    f.open_today_minor = open_minor
    f.shortfall_minor = amount + open_minor - balance
    f.shortfall_to_amount = f.shortfall_minor / amount
    debits = _sum(h.amounts, hs.DEBITS, 0, 12) - _sum(h.amounts, hs.FEES, 0, 12)
    f.amount_to_mean_debit = _ratio(amount, _ratio(debits, _sum(h.counts, hs.DEBIT_COUNT, 0, 12)))
    f.amount_to_top_debit = _ratio(amount, _largest(h.amounts, hs.TOP_DEBIT))
    f.day_of_month = hs.DAY_OF_MONTH[h.day]
    f.month = hs.MONTH_OF[h.day] % 12 + 1
    f.weekday = (h.day + 3) % 7
    f.history_days = min(h.day - h.first_day, 365) if h.first_day else 0


@routine
def _flows(f: Record, h: Record) -> None:
    f.credits_7d_minor = _sum(h.days, hs.DAY_CREDITS, 0, 6)
    f.debits_7d_minor = _sum(h.days, hs.DAY_DEBITS, 0, 6)
    f.credits_30d_minor = _sum(h.days, hs.DAY_CREDITS, 0, 29)
    f.debits_30d_minor = _sum(h.days, hs.DAY_DEBITS, 0, 29)
    # A first month that we saw only part of counts as whole: scaling it up would invent income.
    quarter, year = _whole_months(h, 3), _whole_months(h, 12)
    f.monthly_income_minor = _ratio(_sum(h.amounts, hs.CREDITS, 1, 3), quarter)
    f.monthly_income_12m_minor = _ratio(_sum(h.amounts, hs.CREDITS, 1, 12), year)
    f.monthly_spending_minor = _ratio(_sum(h.amounts, hs.DEBITS, 1, 3), quarter)
    f.spending_to_income = _ratio(f.monthly_spending_minor, f.monthly_income_minor)
    f.income_trend = _ratio(f.monthly_income_minor, f.monthly_income_12m_minor)
    f.income_30d_to_usual = _ratio(f.credits_30d_minor, f.monthly_income_12m_minor)
    f.spending_30d_to_usual = _ratio(f.debits_30d_minor, f.monthly_spending_minor)
    f.monthly_credit_count = _ratio(_sum(h.counts, hs.CREDIT_COUNT, 1, 3), quarter)
    f.monthly_debit_count = _ratio(_sum(h.counts, hs.DEBIT_COUNT, 1, 3), quarter)
    f.fees_3m_minor = _sum(h.amounts, hs.FEES, 0, 3)
    f.shortfall_to_income = _ratio(f.shortfall_minor, f.monthly_income_minor)
    f.amount_to_income = _ratio(f.amount_minor, f.monthly_income_minor)


@routine
def _days_to_income(f: Record, h: Record) -> float:
    first, second, third = (
        h.counts[hs.TOP_CREDIT_DAY, 1],
        h.counts[hs.TOP_CREDIT_DAY, 2],
        h.counts[hs.TOP_CREDIT_DAY, 3],
    )
    if first and second and third:
        payday = max(min(first, second), min(max(first, second), third))  # the median
    elif first or second or third:
        payday = first or second or third
    else:
        return np.nan
    came = h.amounts[hs.TOP_CREDIT, 0] >= f.main_credit_minor / 2
    return float(payday - f.day_of_month + (30 if came else 0))


@routine
def _payday(f: Record, h: Record) -> None:
    """Payday is the pay date nearest to all the others, with the 31st next to the 1st."""
    # In a month without income the largest credit is interest or a refund, and no pay date.
    least = _ratio(_sum(h.amounts, hs.TOP_CREDIT, 1, 12), _whole_months(h, 12)) / 2
    f.days_to_payday = f.payday_spread_days = np.nan
    nearest = np.inf
    for month in range(1, hs.MONTHS):
        if h.amounts[hs.TOP_CREDIT, month] > least:
            day = np.int64(h.counts[hs.TOP_CREDIT_DAY, month])
            distance = others = 0.0
            for other in range(1, hs.MONTHS):
                if other != month and h.amounts[hs.TOP_CREDIT, other] > least:
                    gap = abs(day - h.counts[hs.TOP_CREDIT_DAY, other])
                    distance, others = distance + min(gap, 31 - gap), others + 1
            if distance < nearest:
                nearest = distance
                f.days_to_payday = (day - f.day_of_month) % 31
                f.payday_spread_days = _ratio(distance, others)


@routine
def _income(f: Record, h: Record) -> None:
    recent, months = _whole_months(h, 3), _whole_months(h, 12)
    with_credit = covering = squares = 0.0
    for month in range(1, hs.MONTHS):
        if h.counts[hs.DAYS, month]:
            with_credit += h.amounts[hs.CREDITS, month] > 0
            squares += (h.amounts[hs.CREDITS, month] - f.monthly_income_12m_minor) ** 2
            covering += h.amounts[hs.TOP_CREDIT, month] >= f.shortfall_minor
    f.main_credit_minor = _ratio(_sum(h.amounts, hs.TOP_CREDIT, 1, 3), recent)
    f.income_months_share = _ratio(with_credit, months)
    f.income_variation = _ratio(np.sqrt(_ratio(squares, months)), f.monthly_income_12m_minor)
    f.credit_covers_share = _ratio(covering, months)
    _payday(f, h)
    f.days_to_income = _days_to_income(f, h)
    ahead = h.amounts[hs.CREDITS, 11] if h.counts[hs.DAYS, 11] else np.nan
    f.income_ahead_to_usual = _ratio(ahead, f.monthly_income_12m_minor)

    age = 0
    while age < hs.RECENT_DAYS and h.days[hs.DAY_CREDITS, age] == 0:
        age += 1
    f.days_since_credit = age

    a_month_ago = hs.DAY_OF_MONTH[h.day - hs.DAY_OF_MONTH[h.day]]
    balance = peak = -float(f.shortfall_minor)
    days_to_cure = 0 if balance >= 0 else 32
    for day in range(1, a_month_ago + 1):
        age = a_month_ago - day
        balance += h.days[hs.DAY_CREDITS, age] - h.days[hs.DAY_DEBITS, age]
        peak = max(peak, balance)
        if balance >= 0:
            days_to_cure = min(days_to_cure, day)
    f.projected_peak_minor = peak
    f.projected_days_to_cure = days_to_cure


@routine
def _balances(f: Record, h: Record) -> None:
    days = total = 0.0
    low, high = np.inf, -np.inf
    for age in range(1, 31):
        close = h.days[hs.DAY_CLOSE, age]
        if not np.isnan(close):
            days, total, low, high = days + 1, total + close, min(low, close), max(high, close)
    f.mean_balance_30d_minor = _ratio(total, days)
    f.low_balance_30d_minor = low if days else np.nan
    f.high_balance_30d_minor = high if days else np.nan
    f.shortfall_to_range_30d = _ratio(f.shortfall_minor, high - low)
    f.rebound_minor = f.high_balance_30d_minor - h.days[hs.DAY_CLOSE, 30] - f.shortfall_minor

    recent, months = _whole_months(h, 3), _whole_months(h, 12)
    in_credit, covering, low = 0.0, 0.0, np.inf
    for month in range(hs.MONTHS):
        if h.counts[hs.DAYS, month]:
            low = min(low, h.amounts[hs.LOW, month])
            in_credit += month > 0 and h.amounts[hs.HIGH, month] >= 0
            swing = h.amounts[hs.HIGH, month] - h.amounts[hs.LOW, month]
            covering += month > 0 and swing >= f.shortfall_minor
    quarter, year = _sum(h.counts, hs.DAYS, 0, 3), _sum(h.counts, hs.DAYS, 0, 12)
    f.mean_balance_3m_minor = _ratio(_sum(h.amounts, hs.CLOSE_SUM, 0, 3), quarter)
    f.mean_balance_12m_minor = _ratio(_sum(h.amounts, hs.CLOSE_SUM, 0, 12), year)
    f.low_balance_12m_minor = low if year else np.nan
    f.monthly_high_minor = _ratio(_sum(h.amounts, hs.HIGH, 1, 3), recent)
    f.monthly_low_minor = _ratio(_sum(h.amounts, hs.LOW, 1, 3), recent)
    f.balance_trend_minor = f.mean_balance_30d_minor - f.mean_balance_12m_minor
    f.balance_change_30d_minor = -f.shortfall_minor - h.days[hs.DAY_CLOSE, 30]
    f.shortfall_to_swing = _ratio(f.shortfall_minor, f.monthly_high_minor - f.monthly_low_minor)
    f.swing_covers_share = _ratio(covering, months)
    f.months_in_credit_share = _ratio(in_credit, months)


@routine
def _overdrafts(f: Record, h: Record) -> None:
    f.days_overdrawn_now = h.episode_days
    overdrawn = 0
    for age in range(1, 31):
        overdrawn += h.days[hs.DAY_CLOSE, age] < 0
    f.days_overdrawn_30d = overdrawn
    quarter, year = _sum(h.counts, hs.DAYS, 0, 3), _sum(h.counts, hs.DAYS, 0, 12)
    f.overdrawn_share_3m = _ratio(_sum(h.counts, hs.DAYS_OVERDRAWN, 0, 3), quarter)
    f.overdrawn_share_12m = _ratio(_sum(h.counts, hs.DAYS_OVERDRAWN, 0, 12), year)
    f.overdrawing_debits_3m = _sum(h.counts, hs.OVERDRAWING_DEBITS, 0, 3)
    f.episodes_12m = episodes = _sum(h.counts, hs.EPISODES, 0, 12)
    f.quick_cure_share = _ratio(_sum(h.counts, hs.QUICK_EPISODES, 0, 12), episodes)
    f.mean_episode_days = _ratio(_sum(h.counts, hs.EPISODE_DAYS, 0, 12), episodes)
    f.longest_episode_days = _largest(h.counts, hs.LONGEST_EPISODE) if episodes else np.nan
    f.last_episode_days = h.last_episode_days if episodes else np.nan
    f.days_since_episode = h.day - h.last_cure_day if episodes else np.nan
    f.returns_3m = _sum(h.counts, hs.RETURNS, 0, 3)
    f.returns_12m = _sum(h.counts, hs.RETURNS, 0, 12)
    since_return = h.day - h.last_return_day
    f.days_since_return = since_return if since_return <= 365 else np.nan
    f.written_off_12m = h.day - h.last_write_off_day <= 365


@kernel
def fill_features(rows: Table, histories: Bytes, cases: Table, copy: Table) -> None:
    """`copy` has room for one history."""
    for index in range(len(rows)):
        get(copy, 0, 1, histories, index * copy.itemsize)
        f, h, case = rows[index], copy[0], cases[index]
        hs.sum_up(h, case.day)
        money = float(case.amount_minor), float(case.balance_minor), float(case.open_today_minor)
        _item(f, h, *money)
        f.open_items_today, f.presentment = case.open_items_today, case.presentment
        _flows(f, h)
        _income(f, h)
        _balances(f, h)
        _overdrafts(f, h)


def compute_features(cases: Cases) -> Matrix:
    """One row for each case, in the order of FEATURE_NAMES. NaN stands for unknown."""
    matrix = np.empty((len(cases), len(FEATURE_NAMES)), np.float32)
    rows, copy = matrix.reshape(-1).view(ROW), np.empty(1, hs.HISTORY)
    fill_features(rows, cases.histories, cases.table, copy)
    return matrix

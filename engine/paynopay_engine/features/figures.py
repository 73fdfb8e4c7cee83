"""How a driver's sentence states the feature that drove it. Staff read these, and may quote them.

A feature with no plain better or worse, such as the day of the month, has no entry. Where one of
those drove its group, the sentence is about the whole group.
"""

from typing import NamedTuple

from paynopay_engine.features.definition import LOWERS, RAISES, Direction


class Figure(NamedTuple):
    text: str  # with one of {money}, {percent}, {days}, {count} and {number}, unless it is a flag
    if_zero: str = ""  # or less
    # What a reader expects of a higher figure, for a feature that the model is not held to one for.
    expected: Direction = Direction.EITHER


_COVERED = "The bank's own balance covers the item"
_NO_RECENT_INCOME = "Nothing was paid in over the last 30 days"
_NO_INCOME = "Nothing was paid in over the last 3 whole months"
_NO_OTHER_ITEM = "No other item of the day is still open"
_IF_REPEATED = "If last month's flows repeat, "

FIGURES = {
    "amount_minor": Figure("The item is for {money}", expected=LOWERS),
    "balance_minor": Figure("The balance before the item is {money}"),
    "open_today_minor": Figure("The day's other open items come to {money}", _NO_OTHER_ITEM),
    "shortfall_minor": Figure("The overdraft after paying would be {money}", _COVERED),
    "amount_to_mean_debit": Figure(
        "The item is {percent} of the account's average debit", expected=LOWERS
    ),
    "amount_to_top_debit": Figure(
        "The item is {percent} of the past year's largest debit", expected=LOWERS
    ),
    "presentment": Figure("This is the item's presentment number {count}"),
    "history_days": Figure("The account's known history is {days}", expected=RAISES),
    "credits_7d_minor": Figure(
        "Money paid in over the last 7 days is {money}",
        "Nothing was paid in over the last 7 days",
        RAISES,
    ),
    "debits_7d_minor": Figure("Spending over the last 7 days is {money}", expected=LOWERS),
    "credits_30d_minor": Figure(
        "Money paid in over the last 30 days is {money}", _NO_RECENT_INCOME
    ),
    "debits_30d_minor": Figure("Spending over the last 30 days is {money}", expected=LOWERS),
    "monthly_income_minor": Figure("Income a month over 3 months is {money}", _NO_INCOME),
    "monthly_income_12m_minor": Figure("Income a month over 12 months is {money}"),
    "monthly_spending_minor": Figure("Spending a month over 3 months is {money}", expected=LOWERS),
    "spending_to_income": Figure("Spending over 3 months is {percent} of income"),
    "income_trend": Figure(
        "Income a month over 3 months is {percent} of that over 12 months", _NO_INCOME
    ),
    "income_30d_to_usual": Figure(
        "Money paid in over the last 30 days is {percent} of income a month over 12 months",
        _NO_RECENT_INCOME,
    ),
    "spending_30d_to_usual": Figure(
        "Spending over the last 30 days is {percent} of that a month over 3 months",
        expected=LOWERS,
    ),
    "monthly_credit_count": Figure("The number of credits a month is {number}", _NO_INCOME, RAISES),
    "fees_3m_minor": Figure(
        "The bank's charges over 3 months come to {money}", "Nothing was charged over 3 months"
    ),
    "shortfall_to_income": Figure("The overdraft would be {percent} of a month's income", _COVERED),
    "amount_to_income": Figure("The item is {percent} of a month's income", expected=LOWERS),
    "main_credit_minor": Figure("A month's largest credit averages {money}", _NO_INCOME),
    "income_months_share": Figure("Money came in during {percent} of the past year's months"),
    "income_variation": Figure("Income varies from month to month by {percent}", expected=LOWERS),
    "credit_covers_share": Figure(
        "The largest credit would have repaid this overdraft in {percent} of the past year's months"
    ),
    "days_to_payday": Figure(
        "The usual payday is about {days} away", "Today is the usual payday", LOWERS
    ),
    "payday_spread_days": Figure("Payday varies by about {days}", expected=LOWERS),
    "days_since_credit": Figure(
        "Nothing has been paid in for at least {days}", "Money was paid in today", LOWERS
    ),
    "income_ahead_to_usual": Figure(
        "A year ago, the coming month brought {percent} of an average month's income"
    ),
    "projected_peak_minor": Figure(_IF_REPEATED + "the balance reaches at best {money}"),
    "projected_days_to_cure": Figure(
        _IF_REPEATED + "the account stays overdrawn for at least {days}", _COVERED
    ),
    "mean_balance_30d_minor": Figure("The average balance over 30 days is {money}"),
    "low_balance_30d_minor": Figure("The lowest balance over 30 days is {money}", expected=RAISES),
    "high_balance_30d_minor": Figure("The highest balance over 30 days is {money}"),
    "mean_balance_3m_minor": Figure("The average balance over 3 months is {money}"),
    "mean_balance_12m_minor": Figure("The average balance over 12 months is {money}"),
    "low_balance_12m_minor": Figure("The past year's lowest balance is {money}", expected=RAISES),
    "monthly_high_minor": Figure("A month's highest balance averages {money}"),
    "monthly_low_minor": Figure("A month's lowest balance averages {money}", expected=RAISES),
    "balance_trend_minor": Figure(
        "The average balance over 30 days, less that over 12 months, is {money}", expected=RAISES
    ),
    "balance_change_30d_minor": Figure(
        "With this item, the balance's change over 30 days is {money}", expected=RAISES
    ),
    "shortfall_to_swing": Figure(
        "The overdraft would be {percent} of the balance's swing in a month", _COVERED
    ),
    "shortfall_to_range_30d": Figure(
        "The overdraft would be {percent} of the balance's swing over the last 30 days", _COVERED
    ),
    "rebound_minor": Figure("If it rises as it did last month, the balance reaches {money}"),
    "swing_covers_share": Figure(
        "The balance rose by enough to repay this overdraft in {percent} of the past year's months"
    ),
    "months_in_credit_share": Figure(
        "The account was in credit at some time in {percent} of the past year's months"
    ),
    "days_overdrawn_now": Figure(
        "The account has been overdrawn for {days} in a row",
        "The account was not overdrawn at yesterday's close",
    ),
    "days_overdrawn_30d": Figure(
        "The account was overdrawn on {days} of the last 30",
        "The account was not overdrawn in the last 30 days",
    ),
    "overdrawn_share_3m": Figure("The account was overdrawn on {percent} of days over 3 months"),
    "overdrawn_share_12m": Figure("The account was overdrawn on {percent} of days over 12 months"),
    "overdrawing_debits_3m": Figure(
        "The number of debits that left the account overdrawn over 3 months is {count}",
        expected=LOWERS,
    ),
    "quick_cure_share": Figure("Of the past year's overdrafts, {percent} were repaid in 30 days"),
    "mean_episode_days": Figure("The past year's overdrafts lasted on average {days}"),
    "longest_episode_days": Figure("The past year's longest overdraft lasted {days}"),
    "last_episode_days": Figure("The last overdraft lasted {days}"),
    "days_since_episode": Figure("The last overdraft ended {days} ago", expected=RAISES),
    "returns_3m": Figure(
        "The number of items returned over 3 months is {count}",
        "No item was returned over 3 months",
    ),
    "returns_12m": Figure(
        "The number of items returned in the past year is {count}",
        "No item was returned in the past year",
    ),
    "days_since_return": Figure(
        "An item was last returned {days} ago", "An item was returned today"
    ),
    "written_off_12m": Figure(
        "A debt was written off in the past year", "No debt was written off in the past year"
    ),
}

"""The groups of features that a decision names as having moved its score.

Codes are stable: policies and banks' systems match on them.
"""

from dataclasses import dataclass
from typing import Literal

ATTRIBUTE = (
    "attributes."  # begins an attribute's name as a feature, which is also its driver's code
)


@dataclass(frozen=True)
class Driver:
    code: str
    figure: str  # the feature whose value fills the sentence's braces
    unit: Literal["money", "percent", "count", "number"]
    sentence: str  # "(s)" is an s unless the figure is 1
    if_unknown: str = "The account has too little history to show this."
    if_none: str | None = None  # for a figure of zero or less


DRIVERS: dict[str, Driver] = {}


def _add(driver: Driver) -> Driver:
    return DRIVERS.setdefault(driver.code, driver)


ITEM = _add(Driver("item", "amount_minor", "money", "An item of this kind, for {}."))
SHORTFALL = _add(
    Driver(
        "shortfall",
        "shortfall_minor",
        "money",
        "Paying would leave the account {} overdrawn.",
        if_none="The bank's own balance covers the item.",
    )
)
SHORTFALL_TO_INCOME = _add(
    Driver(
        "shortfall_to_income",
        "shortfall_to_income",
        "percent",
        "The overdraft would be {} of a month's income.",
        "There is no known income to repay the overdraft from.",
        "The bank's own balance leaves no overdraft to repay.",
    )
)
INCOME = _add(
    Driver(
        "income",
        "monthly_income_minor",
        "money",
        "Income of {} a month, and how steady it is.",
        "No whole month of income is known yet.",
        "No income in the last three whole months.",
    )
)
RECENT_INCOME = _add(
    Driver(
        "recent_income",
        "income_30d_to_usual",
        "percent",
        "Income in the last 30 days was {} of the usual.",
        "The usual income is not known.",
        "No income in the last 30 days.",
    )
)
PAYDAY = _add(
    Driver(
        "payday",
        "days_to_payday",
        "count",
        "Payday is {} day(s) away.",
        "No payday is known.",
        "Today is the usual payday.",
    )
)
SPENDING = _add(
    Driver(
        "spending",
        "spending_to_income",
        "percent",
        "Spending is {} of income.",
        "There is no known income to set spending against.",
    )
)
RECENT_BALANCE = _add(
    Driver(
        "recent_balance", "mean_balance_30d_minor", "money", "The balance averaged {} over 30 days."
    )
)
USUAL_BALANCE = _add(
    Driver(
        "usual_balance",
        "mean_balance_12m_minor",
        "money",
        "The balance averaged {} over the past year.",
    )
)
OUTLOOK = _add(
    Driver(
        "outlook",
        "projected_peak_minor",
        "money",
        "If last month's flows repeat, the balance reaches {} at best.",
    )
)
DAYS_OVERDRAWN = _add(
    Driver(
        "days_overdrawn",
        "days_overdrawn_now",
        "count",
        "Overdrawn for {} day(s) in a row.",
        if_none="Not overdrawn at yesterday's close.",
    )
)
TIME_OVERDRAWN = _add(
    Driver(
        "time_overdrawn",
        "overdrawn_share_3m",
        "percent",
        "Overdrawn on {} of days over 3 months.",
        if_none="Not overdrawn at any close over 3 months.",
    )
)
PAST_OVERDRAFTS = _add(
    Driver(
        "past_overdrafts",
        "longest_episode_days",
        "count",
        "The past year's longest overdraft lasted {} day(s).",
        "No overdraft ended in the past year.",
    )
)
RETURNED_ITEMS = _add(
    Driver(
        "returned_items",
        "returns_12m",
        "count",
        "{} item(s) returned in the past year.",
        if_none="No item returned in the past year.",
    )
)
WRITE_OFF = _add(
    Driver(
        "write_off",
        "written_off_12m",
        "count",
        "A debt was written off in the past year.",
        if_none="No debt was written off in the past year.",
    )
)
HISTORY = _add(
    Driver(
        "history", "history_days", "count", "The account is known for {} day(s) of the past year."
    )
)
CALENDAR = _add(
    Driver("calendar", "month", "count", "The time of year, month {}, and the day of the week.")
)

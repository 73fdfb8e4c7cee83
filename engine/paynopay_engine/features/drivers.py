"""The groups of features that a decision names as having moved its score.

Codes are stable: policies and banks' systems match on them.
"""

from dataclasses import dataclass

ATTRIBUTE = "attributes."  # begins an attribute's name as a feature, and so its driver's code


@dataclass(frozen=True)
class Driver:
    code: str
    subject: str  # of a sentence about the whole group, in the singular
    if_unknown: str = ""  # what it means that one of its features has no value, if not the usual


DRIVERS: dict[str, Driver] = {}


def _add(code: str, subject: str, if_unknown: str = "") -> Driver:
    return DRIVERS.setdefault(code, Driver(code, subject, if_unknown))


ITEM = _add("item", "the nature of the item")
SHORTFALL = _add("shortfall", "the size of the overdraft")
SHORTFALL_TO_INCOME = _add("shortfall_to_income", "the overdraft's size for this account")
INCOME = _add("income", "the account's regular income")
RECENT_INCOME = _add("recent_income", "the account's recent income")
PAYDAY = _add("payday", "the timing of the account's income")
SPENDING = _add("spending", "the account's spending")
RECENT_BALANCE = _add("recent_balance", "the balance over the last 30 days")
USUAL_BALANCE = _add("usual_balance", "the balance over the past year")
OUTLOOK = _add("outlook", "the outlook from last month's flows")
DAYS_OVERDRAWN = _add("days_overdrawn", "the age of the present overdraft")
TIME_OVERDRAWN = _add("time_overdrawn", "the time that the account has spent overdrawn")
PAST_OVERDRAFTS = _add(
    "past_overdrafts", "the record of past overdrafts", "No overdraft ended in the past year"
)
RETURNED_ITEMS = _add(
    "returned_items", "the record of returned items", "No item was returned in the past year"
)
WRITE_OFF = _add("write_off", "the record of write-offs")
HISTORY = _add("history", "the length of the account's history")
CALENDAR = _add("calendar", "the date")

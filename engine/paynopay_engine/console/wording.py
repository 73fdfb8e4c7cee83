"""Names, times and features in plain words."""

import re
from collections.abc import Mapping
from datetime import date, datetime
from zoneinfo import ZoneInfo

from paynopay_contracts.decisions import Decision, Driver, FallbackCause, Fee, PendingFee
from paynopay_contracts.money import format_money
from paynopay_engine.console.items import Status, is_the_banks_doing
from paynopay_engine.core import OpenItem

_WAITS = {
    "late_postings": "late postings",
    "clearing": "the clearing",
    "grace": "the end of its grace",
}
_DECIDERS = {
    "settled": "the bank itself",
    "force_pay": "the bank's instruction",
    "funds": "sufficient funds",
    "limit": "the overdraft limit",
    "halt": "a halt",
    "model": "the model",
    "policy": "the policy",
    "explore": "chance, to learn from it",
    "fallback": "the policy for unscored items",
    "override": "an officer",
    "deadline": "the policy when the deadline passed",
    "no_review": "the review's default, as it could not wait",
    "answer": "an answer that was already given",
}
STATUSES: dict[Status, str] = {
    "waiting": "Waiting for review",
    "paid": "Paid",
    "returned": "Returned",
    "cancelled": "Cancelled",
    "rejected": "Request rejected",
    "unknown": "Review ended",
}
_NOT_SCORED: dict[FallbackCause, str] = {
    "no_model": "No model to score it",
    "other_currency": "No model for this currency",
    "short_history": "Too little history to score",
    "scoring_fault": "It could not be scored",
    "rule_fault": "A rule could not be applied",
    "no_balance": "No balance is known",
}
_MAIN_FEATURES = {
    "monthly_income_minor": "Income a month, over 3 months",
    "monthly_income_12m_minor": "Income a month, over 12 months",
    "monthly_spending_minor": "Spending a month, over 3 months",
    "credits_30d_minor": "Paid in over the last 30 days",
    "days_to_payday": "Next main income, estimated",
    "mean_balance_30d_minor": "Average balance over 30 days",
    "days_overdrawn_now": "Days overdrawn in a row",
    "days_overdrawn_30d": "Days overdrawn of the last 30",
    "episodes_12m": "Overdrafts ended within a year",
    "quick_cure_share": "Of those, repaid within 30 days",
    "returns_12m": "Items returned within a year",
    "history_days": "Known history",
}
_REGULAR_WITHIN_DAYS = 5  # of its usual date, on average, for pay to count as monthly
_MOST_OF_THE_PAY = 0.75
# What moves a cursor, breaks a line or reverses the text after it.
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069]")


def visible(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def capitalised(text: str) -> str:
    """Start a sentence. Unlike `str.capitalize`, this leaves the bank's own names as they are."""
    return text[:1].upper() + text[1:]


def plain(name: str) -> str:
    """Put a name in plain words: `direct_debit` is `Direct debit`."""
    return name[:1].upper() + name[1:].replace("_", " ")


def when(time: datetime, zone: ZoneInfo) -> str:
    local = time.astimezone(zone)
    return f"{day(local)}, {local:%H:%M:%S %Z}"


def day(on: date) -> str:
    return f"{on.day} {on:%b %Y}"


def time_left(deadline: datetime, now: datetime) -> str:
    seconds = (deadline - now).total_seconds()
    if seconds < 60:
        return "under a minute" if seconds > 0 else "overdue"
    hours, minutes = divmod(int(seconds // 60), 60)
    if hours >= 48:
        return f"{hours // 24} days"
    return f"{hours} h {minutes} min" if hours else f"{minutes} min"


def chance(probability: float | None) -> str:
    return "not scored" if probability is None else f"{probability:.2%}"


def decider(decided_by: str, officer: str | None = None) -> str:
    return officer or _DECIDERS.get(decided_by, f"the rule {decided_by}")


def why_in_review(review: Decision) -> str:
    if review.decided_by == "fallback" and review.fallback_cause:
        return _NOT_SCORED[review.fallback_cause]
    return "A close call" if review.decided_by == "model" else f"Rule: {review.decided_by}"


def status(status: Status, standing: Decision) -> str:
    return STATUSES[status] + (" by the bank" if is_the_banks_doing(status, standing) else "")


def open_item(item: OpenItem) -> str:
    if item.in_review:
        return STATUSES["waiting"]
    paid = "Authorised" if item.hold else "Paid"
    if item.increment:
        paid = f"Increment {item.increment} authorised"
    if item.taken_as_posted:
        return f"{paid}, and already in the balance"
    return f"{paid}, and perhaps in the balance" if item.in_doubt else f"{paid}, not yet posted"


def fee_line(fee: Fee, currency: str) -> str:
    line = f"{fee.id}: {format_money(fee.amount_minor, currency)}"
    if fee.tax_minor:
        line += f" and {format_money(fee.tax_minor, currency)} of tax"
    if fee.waived_minor:
        line += f"; {format_money(fee.waived_minor, currency)} waived ({fee.waiver})"
    if isinstance(fee, PendingFee):
        line += f"; waits for {' and '.join(map(_WAITS.__getitem__, fee.waits_for))}"
    return line


def driver(one: Driver) -> str:
    """Give a driver's sentence. One from before 0.9.0 does not state its own direction."""
    ending = f"{one.direction} the chance of cure."
    return one.text if one.text.endswith(ending) else f"{one.text} Its group of features {ending}"


def main_features(values: Mapping[str, float | None], currency: str) -> list[tuple[str, str]]:
    return [
        (label, _feature(name, values, currency))
        for name, label in _MAIN_FEATURES.items()
        if name in values
    ]


def _feature(name: str, values: Mapping[str, float | None], currency: str) -> str:
    if (value := values[name]) is None:
        return "not known"
    whole = round(value)
    if name.endswith("_minor"):
        return format_money(whole, currency)
    if name.endswith("_share"):
        return f"{value:.0%}"
    if name == "days_to_payday":
        return _next_income(whole, values)
    if name == "history_days":
        return "a year or more" if whole >= 365 else _days(whole)
    return f"{whole:,}"


def _next_income(days_to_payday: int, values: Mapping[str, float | None]) -> str:
    """Go by the usual payday, unless recent credits show that the pay was early or is late."""
    spread, pay_minor = values.get("payday_spread_days"), values.get("main_credit_minor")
    if spread is None or spread > _REGULAR_WITHIN_DAYS or not pay_minor:
        return "no regular payday"
    last_week, last_month = (
        (values.get(name) or 0) / pay_minor for name in ("credits_7d_minor", "credits_30d_minor")
    )
    if days_to_payday <= _REGULAR_WITHIN_DAYS and last_week >= _MOST_OF_THE_PAY:
        days_to_payday += 30
    elif days_to_payday > _REGULAR_WITHIN_DAYS and last_month < 1 - _MOST_OF_THE_PAY:
        return "the last one seems not to have come"
    if not days_to_payday:
        return "around the request's day"
    return f"about {_days(days_to_payday)} after the request"


def _days(days: int) -> str:
    return f"{days} day{'' if days == 1 else 's'}"

"""Why an item was paid or returned, in plain words: for the bank's staff, and for its customer."""

from datetime import datetime

from paynopay_contracts.decisions import Decision, FallbackCause
from paynopay_contracts.events import Override
from paynopay_contracts.money import format_money
from paynopay_contracts.policy import Review, Rule
from paynopay_engine.core.terms import Terms

SETTLED = {
    "pay": "The bank had already posted this item.",
    "return": "The bank had already returned or cancelled this item.",
}
FORCE_PAY = "The bank marked this item as one that must be paid."

_NO_SCORE: dict[FallbackCause, str] = {
    "no_model": "No model is loaded",
    "other_currency": "The model was trained on another currency",
    "short_history": "The account has too little history to be scored",
    "scoring_fault": "The model failed to score this item",
    "rule_fault": "A rule could not be applied",
}


def funds(amount_minor: int, balance_minor: int, reserved_minor: int, currency: str) -> str:
    balance = f"The balance of {format_money(balance_minor, currency)}"
    if reserved_minor:
        balance += f", after {format_money(reserved_minor, currency)} reserved for earlier items,"
    if balance_minor >= amount_minor:
        return f"{balance} covers the item."
    return f"{balance} is {format_money(amount_minor - balance_minor, currency)} short of the item."


def limit(limit_minor: int, currency: str) -> str:
    return f"Paying would pass the overdraft limit of {format_money(limit_minor, currency)}."


def unknown_limit(cause: str, limit_minor: int, currency: str) -> str:
    instead = format_money(limit_minor, currency)
    return f"The limit could not be worked out ({cause}), so it is {instead}."


def rule(matched: Rule) -> str:
    kind = "Mandatory rule" if matched.mandatory else "Rule"
    return (
        f"{kind} {matched.id} says to {matched.action} this item: {matched.reason or matched.when}"
    )


def model(
    probability: float, horizon: int, pay_minor: int, return_minor: int, currency: str
) -> str:
    return (
        f"The chance that the account is back in credit within {horizon} business days is"
        f" {probability:.2%}, so paying is worth {format_money(pay_minor, currency)}"
        f" and returning {format_money(return_minor, currency)}."
    )


def cutoff(probability: float, horizon: int, least: float) -> str:
    return (
        f"The chance that the account is back in credit within {horizon} business days is"
        f" {probability:.2%}, and the policy pays from {least:.2%}."
    )


def in_band(review: Review) -> str:
    return (
        f"The policy sends a chance from {review.probability_from:.2%} to"
        f" {review.probability_below:.2%} to review."
    )


def too_close(within_minor: int, currency: str) -> str:
    return f"The policy sends values within {format_money(within_minor, currency)} to review."


def fallback(cause: FallbackCause, action: str) -> str:
    return f"{_NO_SCORE[cause]}, so the policy's fallback is used: {action}."


def override(answer: Override) -> str:
    choice = f"{answer.officer or 'An officer'} chose to {answer.action} this item"
    return f"{choice}: {answer.reason}" if answer.reason else f"{choice}."


def deadline(at: datetime, action: str) -> str:
    return f"Nobody had decided by {at:%Y-%m-%d %H:%M %Z}, so the default is used: {action}."


def for_customer(terms: Terms, decision: Decision) -> str:
    """It gives away no score, rule or limit."""
    wording, currency = terms.wording, decision.currency
    if decision.action == "pay":
        template = wording.paid_overdrawn if decision.added_overdraft_minor else wording.paid
    elif decision.action == "review":
        template = wording.in_review
    elif (
        decision.added_overdraft_minor
        and decision.return_code == terms.return_codes.insufficient_funds
    ):
        template = wording.returned
    else:
        template = wording.refused
    if decision.total_fees_minor:
        template = f"{template} {wording.fees}"
    return template.format(
        amount=format_money(decision.amount_minor, currency),
        deposit=format_money(decision.deposit_to_cover_minor, currency),
        fees=format_money(decision.total_fees_minor, currency),
    )

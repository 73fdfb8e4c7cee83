"""Why an item was paid or returned, in plain words."""

from paynopay_contracts.decisions import FallbackCause
from paynopay_contracts.money import format_money
from paynopay_contracts.policy import Rule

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


def rule(matched: Rule) -> str:
    kind = "Mandatory rule" if matched.mandatory else "Rule"
    return f"{kind} {matched.id} says to {matched.action} this item: {matched.when}"


def model(probability: float, pay_minor: int, return_minor: int, currency: str) -> str:
    return (
        f"The chance that the account is back in credit within 22 business days is"
        f" {probability:.2%}, so paying is worth {format_money(pay_minor, currency)}"
        f" and returning {format_money(return_minor, currency)}."
    )


def fallback(cause: FallbackCause, action: str) -> str:
    return f"{_NO_SCORE[cause]}, so the policy's fallback is used: {action}."

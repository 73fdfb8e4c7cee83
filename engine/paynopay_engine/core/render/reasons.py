"""Why an item was paid or returned, in plain words: for the bank's staff, and for its customer.

A figure that differs from item to item comes as text, so that a template can leave a blank for it.
"""

from datetime import datetime

from paynopay_contracts.charges import ChargeCause
from paynopay_contracts.decisions import Action, FallbackCause
from paynopay_contracts.events import Override
from paynopay_contracts.fees import Fee
from paynopay_contracts.money import format_money
from paynopay_contracts.policy import Review, Rule
from paynopay_engine.core._kernels.work import FeeWaiver, Waiver
from paynopay_engine.policy.effective import EffectivePolicy

SETTLED = {
    "pay": "The bank had already posted this item.",
    "return": "The bank had already returned or cancelled this item.",
}
FORCE_PAY = "The bank marked this item as one that must be paid."
HALT = "Payments into overdraft are halted."
NOT_ADMITTED = "The request would have been rejected."
NO_BALANCE = "Neither this request nor any earlier event gives the account's balance."
NO_REVIEW = "The request could not wait for a review, so it is decided as at a review's deadline."
CHARGE: dict[ChargeCause, str] = {
    "overdrawn": "The wait is over, and the account was short of the item.",
    "late_credit": "A credit from before the request came late, and covers the item.",
    "back_in_credit": "The account was back in credit when its grace ended.",
    "cleared_in_credit": "The hold cleared without overdrawing the account.",
    "not_cleared": "The hold was released, closed or left to lapse, with nothing cleared.",
    "same_hold": "A hold is charged for once, and this one is under another of its decisions.",
    "not_paid": "The bank returned or cancelled the item.",
    "not_returned": "The bank posted or cancelled the item.",
}

_NO_SCORE: dict[FallbackCause, str] = {
    "no_model": "No model is loaded",
    "other_currency": "The model was trained on another currency",
    "short_history": "The account has too little history to be scored",
    "scoring_fault": "The model failed to score this item",
    "rule_fault": "A rule could not be applied",
    "no_balance": "The balance is not known",
}
_WAIVERS = {
    Waiver.PRESENTED_BEFORE: "The item was presented before.",
    Waiver.TOO_SMALL: "The overdraft is too small to charge for.",
    Waiver.RESTS_ON_DOUBT: "It would rest on items that may be counted twice.",
    Waiver.ONCE_A_MONTH: "It is charged once a month, and already has been.",
    Waiver.EXPLORING: "The item is paid so that the bank can learn from it.",
    Waiver.HALTED: "The item is returned only because of a halt.",
}


def funds(
    balance: str,
    reserved: str | None,
    short: str | None,
    savings: str | None = None,
    incoming: str | None = None,
) -> str:
    parts = (
        incoming and f"with {incoming} yet to be posted",
        savings and f"with {savings} of linked savings",
        reserved and f"after {reserved} reserved for earlier items",
    )
    subject = f"The balance of {balance}"
    if any(parts):
        subject += f", {' and '.join(filter(None, parts))},"
    return f"{subject} is {short} short of the item." if short else f"{subject} covers the item."


def in_doubt(items: str) -> str:
    return (
        f"The postings leave the balance in doubt: {items} of the items that are counted against it"
        " may already be in it. No fee that rests on this is charged."
    )


def unreadable_opt_in(attribute: str) -> str:
    return f"The attribute {attribute} is neither true nor false, so it counts as no opt-in."


def waiver(policy: EffectivePolicy, fee: Fee, why: FeeWaiver) -> str | None:
    if why.kind == Waiver.NOT_OPTED_IN:
        return f"The customer has not opted in ({fee.needs_opt_in})."
    if why.kind == Waiver.BY_RULE:
        waiving = policy.waivers[why.by].rule
        return f"Waived by rule {waiving.id}: {waiving.reason or waiving.when}"
    if why.kind == Waiver.BY_CAP:
        cap = policy.caps[why.by]
        return f"The cap {cap.id} is reached for the {cap.per.replace('_', ' ')}."
    return _WAIVERS.get(why.kind)


def limit(most: str) -> str:
    return f"Paying would pass the overdraft limit of {most}."


def in_cell(cell_id: str, most: str) -> str:
    return f"The account is in cell {cell_id} of the limit matrix, with a limit of {most}."


def otherwise(action: str) -> str:
    return f"No rule or limit decides this item, and the policy is then to {action} it."


def failed_rule(failed: Rule, cause: str) -> str:
    return f"Rule {failed.id} could not be applied: {cause}."


def unknown_limit(cause: str, limit_minor: int, currency: str) -> str:
    instead = format_money(limit_minor, currency)
    return f"The limit could not be worked out ({cause}), so it is {instead}."


def rule(matched: Rule) -> str:
    kind = "Mandatory rule" if matched.mandatory else "Rule"
    return (
        f"{kind} {matched.id} says to {matched.action} this item: {matched.reason or matched.when}"
    )


def review_by(asking: Rule, unreadable: bool) -> str:
    if not unreadable:
        return rule(asking)
    return (
        f"Mandatory rule {asking.id} may forbid this item, and could not be applied, so an officer"
        f" decides. The rule: {asking.reason or asking.when}"
    )


def model(percent: str, horizon: int, paying: str, returning: str) -> str:
    return f"{_cure(percent, horizon)}, so paying is worth {paying} and returning {returning}."


def cutoff(percent: str, horizon: int, least: float) -> str:
    return f"{_cure(percent, horizon)}, and the policy pays from {least:.2%}."


def _cure(percent: str, horizon: int) -> str:
    return (
        f"The chance that the account is back in credit within {horizon} business days is {percent}"
    )


def in_band(review: Review) -> str:
    return (
        f"An officer decides when that chance is between {review.probability_from:.2%} and"
        f" {review.probability_below:.2%}."
    )


def too_close(within_minor: int, currency: str) -> str:
    return (
        "An officer decides, because paying and returning are worth nearly the same to the bank:"
        f" they differ by {format_money(within_minor, currency)} at most."
    )


def explored(share: float) -> str:
    return (
        f"The policy pays {100 * share:g}% of such returns, chosen by chance and free of charge,"
        " to learn how they end. This item is one of them."
    )


def fallback(cause: FallbackCause, action: str) -> str:
    return f"{_NO_SCORE[cause]}, so the policy's fallback is used: {action}."


def override(answer: Override) -> str:
    did = f"approved {answer.recommended_by}'s recommendation" if answer.recommended_by else "chose"
    choice = f"{answer.officer or 'An officer'} {did} to {answer.action} this item"
    return f"{choice}: {answer.reason}" if answer.reason else f"{choice}."


def deadline(at: datetime, default: str | None) -> str:
    """Explain a deadline. The default is None if a rule, the funds or the limit overruled it."""
    then = f"the default is used: {default}" if default else "the account as it then was decides"
    return f"Nobody had decided by {at:%Y-%m-%d %H:%M %Z}, so {then}."


def bound(action: Action) -> str:
    return f"An earlier worker had already answered this item with {action}, and its answer stands."


def overruled(reason: str) -> str:
    return f"Without that answer: {reason}"


def at_request(reason: str) -> str:
    return f"At the request: {reason}"


def for_customer(
    policy: EffectivePolicy,
    action: Action,
    *,
    charged: bool,
    for_funds: bool,
    overdraws: bool,
    amount: str,
    deposit: str,
    fees: str,
    pending_fees: str | None = None,
) -> str:
    """Word a message that gives away no score, rule or limit."""
    wording = policy.wording
    if action == "pay":
        template = wording.paid_overdrawn if overdraws else wording.paid
    elif action == "review":
        template = wording.in_review
    elif overdraws and for_funds:
        template = wording.returned
    else:
        template = wording.refused
    if charged:
        template = f"{template} {wording.fees}"
    message = template.format(amount=amount, deposit=deposit, fees=fees)
    if pending_fees:
        warning = wording.pending_fees.format(amount=amount, deposit=deposit, fees=pending_fees)
        return f"{message} {warning}"
    return message

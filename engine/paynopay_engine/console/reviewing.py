"""What an officer may do with a review, and the event that says what they did."""

from datetime import datetime
from functools import partial
from typing import Literal, NamedTuple

from paynopay_contracts.events import (
    MAX_REASON,
    OfficerEvent,
    Override,
    Recommendation,
    is_same_officer,
)
from paynopay_contracts.money import format_money
from paynopay_engine.console.item_history import ItemHistory
from paynopay_engine.console.staff.users import User

Power = Literal["decide", "recommend"]


class Authority(NamedTuple):
    power: Power | None
    why: str = ""  # they may not decide


class Choice(NamedTuple):
    """What a form says. It repeats what its page showed, so that nothing else is answered."""

    review_id: str
    power: Power
    action: Literal["pay", "return"] | None
    reason: str
    recommended_by: str  # whom the page showed to recommend this action, if anyone


class NotSentError(Exception):
    def __init__(self, code: int, why: str) -> None:
        super().__init__(why)
        self.code = code  # of HTTP


def authority(user: User, history: ItemHistory) -> Authority:
    review = history.decisions[0]
    if user.role != "officer":
        return Authority(None, "You are a viewer. Only an officer can decide a review.")
    limit_minor = user.limits_minor.get(review.currency)
    if limit_minor is None:
        why = f"You have no limit in {review.currency}"
    elif review.amount_minor > limit_minor:
        why = f"The amount is above your limit of {format_money(limit_minor, review.currency)}"
    elif any(
        isinstance(event, Recommendation) and is_same_officer(event.officer, user.name)
        for event, _ in history.answers
    ):
        why = "Nobody approves their own recommendation"
    else:
        return Authority("decide")
    return Authority("recommend", f"{why}, so another officer must approve what you recommend.")


def has_arrived(choice: Choice, officer: str, history: ItemHistory) -> bool:
    """Say whether this was sent before, and stands or is on its way."""
    if choice.review_id != history.decisions[0].decision_id:
        return False
    if choice.power == "decide":
        answer = history.override_on_its_way or history.decisions[-1]
        return (answer.officer, answer.action) == (officer, choice.action)
    standing = [(one.officer, one.action, one.reason) for one in history.recommendations]
    return (officer, choice.action, choice.reason) in standing


def event_for(choice: Choice, user: User, history: ItemHistory, now: datetime) -> OfficerEvent:
    """Make the event to send, or raise NotSentError."""
    review, (power, why) = history.decisions[0], authority(user, history)
    if power is None or (power, choice.power) == ("recommend", "decide"):
        raise NotSentError(403, why)
    if not history.waiting:
        raise NotSentError(409, "The review had already ended.")
    if earlier := history.override_on_its_way:
        who = earlier.officer or "An officer"
        raise NotSentError(409, f"{who} had already sent a decision to {earlier.action} it.")
    recommenders = [r.officer for r in history.recommendations if r.action == choice.action]
    approves = choice.recommended_by if power == "decide" else ""
    as_shown = (choice.review_id, choice.power) == (review.decision_id, power)
    if not as_shown or approves not in ("", *recommenders):
        raise NotSentError(409, "The review has changed since you opened it. Look at it again.")
    if choice.action is None or not 0 < len(choice.reason) <= MAX_REASON:
        most = f"{MAX_REASON:,}"
        raise NotSentError(422, f"Choose pay or return, with a reason of 1 to {most} characters.")
    kind = (
        partial(Override, recommended_by=approves or None) if power == "decide" else Recommendation
    )
    return kind(
        account_id=review.account_id,
        item_id=review.item_id,
        presentment=review.presentment,
        revision=review.revision,
        time=now,
        action=choice.action,
        officer=user.name,
        reason=choice.reason,
    )

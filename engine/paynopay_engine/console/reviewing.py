"""What an officer may do with a review, and the event that says what they did."""

from datetime import datetime, timedelta
from typing import Literal, NamedTuple

from msgspec.structs import replace

from paynopay_contracts.events import (
    MAX_REASON,
    REPEAT_WINDOW_DAYS,
    OfficerEvent,
    Override,
    Recommendation,
)
from paynopay_contracts.money import format_money
from paynopay_engine.console.answers import Progress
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
        isinstance(answer.event, Recommendation) and answer.progress != Progress.NOT_SENT
        for answer in history.answers_by(user.name)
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
        return history.is_decided_by(officer, choice.action)
    # Only their last answer will do: one that is unconfirmed may yet replace those before it.
    return any(
        last.counts and (last.event.action, last.event.reason) == (choice.action, choice.reason)
        for last in history.answers_by(officer)[-1:]
    )


def attempt_of(
    choice: Choice, user: User, history: ItemHistory, now: datetime
) -> OfficerEvent | None:
    """Say what an officer meant to do, allowed or not. None if the form answers no such review."""
    review = next((d for d in history.decisions if d.decision_id == choice.review_id), None)
    if not (user.role == "officer" and choice.action and review and review.review):
        return None
    kind = Override if choice.power == "decide" else Recommendation
    return kind(
        account_id=review.account_id,
        item_id=review.item_id,
        presentment=review.presentment,
        revision=review.revision,
        time=now,
        action=choice.action,
        officer=user.name,
        reason=choice.reason[:MAX_REASON] or None,
    )


def event_for(choice: Choice, user: User, history: ItemHistory, now: datetime) -> OfficerEvent:
    """Make the event to send, or raise NotSentError.

    An answer that comes too late is sent all the same. The workers reject it, and the log then
    holds the attempt for every console and for `explain`.
    """
    review, (power, why) = history.decisions[0], authority(user, history)
    if power is None or (power, choice.power) == ("recommend", "decide"):
        raise NotSentError(403, why)
    recommenders = [r.officer for r in history.recommendations if r.action == choice.action]
    approves = choice.recommended_by if power == "decide" else ""
    as_shown = (choice.review_id, choice.power) == (review.decision_id, power)
    if not as_shown or approves not in ("", *recommenders):
        raise NotSentError(409, "The review has changed since it was opened. Look at it again.")
    # By now the id may be another item's, whose review the answer would end.
    may_be_reused = now - review.time >= timedelta(days=REPEAT_WINDOW_DAYS - 1)
    if not history.waiting and (may_be_reused or not review.review):
        raise NotSentError(409, "The item was no longer in review.")
    event = attempt_of(choice, user, history, now)
    if event is None or not 0 < len(choice.reason) <= MAX_REASON:
        most = f"{MAX_REASON:,}"
        raise NotSentError(422, f"Choose pay or return, with a reason of 1 to {most} characters.")
    return replace(event, recommended_by=approves) if approves else event

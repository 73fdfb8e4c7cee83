"""An officer's answer to a review: whether it may be sent, and what became of it."""

from datetime import datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from paynopay_contracts.decisions import Decision
from paynopay_contracts.events import Override
from paynopay_contracts.money import format_money
from paynopay_engine.console.explanation import summary_of
from paynopay_engine.console.staff.users import User
from paynopay_engine.console.story import Rejected, Story

MAX_REASON = 1_000


class Receipt(NamedTuple):
    state: Literal["pending", "applied", "refused"]
    text: str


def objection(user: User, review: Decision) -> str | None:
    """Why this user may not decide this item, if they may not."""
    if user.role != "officer":
        return "You are a viewer. Only an officer can decide a review."
    limit_minor = user.limits_minor.get(review.currency)
    if limit_minor is None:
        return f"You have no limit in {review.currency}, so another officer must decide this item."
    if review.amount_minor > limit_minor:
        limit = format_money(limit_minor, review.currency)
        return f"The amount is above your limit of {limit}, so another officer must decide it."
    return None


def receipt(story: Story, officer: str, sent_at: datetime, zone: ZoneInfo) -> Receipt:
    """An override is known on the topics by its officer and its time, whichever console sent it."""
    standing = story.decisions[-1]
    if (standing.officer, standing.time) == (officer, sent_at):
        return Receipt("applied", "Your decision stands.")
    for happening in story.happenings:
        event = happening.event if isinstance(happening, Rejected) else None
        if isinstance(event, Override) and (event.officer, event.time) == (officer, sent_at):
            assert isinstance(happening, Rejected)
            if story.waiting:
                return Receipt("refused", f"Not applied: {happening.reject.detail}.")
            if (standing.officer, standing.action) == (officer, event.action):  # sent twice
                return Receipt("applied", "Your decision stands.")
    if story.waiting:
        return Receipt("pending", "Your decision was sent, and is waiting for a worker.")
    return too_late(story, zone)


def too_late(story: Story, zone: ZoneInfo) -> Receipt:
    text = f"Your decision was not applied: the review had already ended. {summary_of(story, zone)}"
    return Receipt("refused", text)


def last_refusal(story: Story, officer: str, zone: ZoneInfo) -> Receipt | None:
    events = [h.event for h in story.happenings if isinstance(h, Rejected)]
    times = [e.time for e in events if isinstance(e, Override) and e.officer == officer]
    if not (times and story.decisions):
        return None
    standing = story.decisions[-1]
    if standing.officer == officer and standing.time > times[-1]:  # they tried again
        return None
    found = receipt(story, officer, times[-1], zone)
    return found if found.state == "refused" else None

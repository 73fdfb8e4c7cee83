"""An officer's answer to a review: whether it may be sent, and what became of it."""

from datetime import datetime
from typing import Literal, NamedTuple
from zoneinfo import ZoneInfo

from paynopay_contracts.decisions import Decision
from paynopay_contracts.events import Override
from paynopay_contracts.money import format_money
from paynopay_engine.console.explanation import summary_of
from paynopay_engine.console.item_history import ItemHistory, Rejected
from paynopay_engine.console.staff.users import User

MAX_REASON = 1_000


class Receipt(NamedTuple):
    state: Literal["pending", "applied", "refused"]
    text: str


def objection(user: User, review: Decision) -> str | None:
    """Say why this user may not decide this item, if they may not."""
    if user.role != "officer":
        return "You are a viewer. Only an officer can decide a review."
    limit_minor = user.limits_minor.get(review.currency)
    if limit_minor is None:
        return f"You have no limit in {review.currency}, so another officer must decide this item."
    if review.amount_minor > limit_minor:
        limit = format_money(limit_minor, review.currency)
        return f"The amount is above your limit of {limit}, so another officer must decide it."
    return None


def receipt(history: ItemHistory, officer: str, sent_at: datetime, zone: ZoneInfo) -> Receipt:
    """Say what became of an override, found by its officer and time, whichever console sent it."""
    standing = history.decisions[-1]
    if (standing.officer, standing.time) == (officer, sent_at):
        return Receipt("applied", "Your decision stands.")
    for happening in history.happenings:
        event = happening.event if isinstance(happening, Rejected) else None
        if isinstance(event, Override) and (event.officer, event.time) == (officer, sent_at):
            assert isinstance(happening, Rejected)
            if history.waiting:
                return Receipt("refused", f"Not applied: {happening.reject.detail}.")
            if (standing.officer, standing.action) == (officer, event.action):  # sent twice
                return Receipt("applied", "Your decision stands.")
    if history.waiting:
        return Receipt("pending", "Your decision was sent, and is waiting for a worker.")
    return too_late(history, zone)


def too_late(history: ItemHistory, zone: ZoneInfo) -> Receipt:
    text = (
        f"Your decision was not applied: the review had already ended. {summary_of(history, zone)}"
    )
    return Receipt("refused", text)


def last_refusal(history: ItemHistory, officer: str, zone: ZoneInfo) -> Receipt | None:
    events = [h.event for h in history.happenings if isinstance(h, Rejected)]
    times = [e.time for e in events if isinstance(e, Override) and e.officer == officer]
    if not (times and history.decisions):
        return None
    standing = history.decisions[-1]
    if standing.officer == officer and standing.time > times[-1]:  # they tried again
        return None
    found = receipt(history, officer, times[-1], zone)
    return found if found.state == "refused" else None

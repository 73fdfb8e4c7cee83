"""Cuts a batch into rounds, so that each review ends on its account as it then is.

Reviews end last in a run, and one that a run opens is known only afterwards. So an account's
events wait for the next round once one of its reviews has ended, or one that is new may be overdue.
"""

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from math import inf
from operator import attrgetter, itemgetter
from typing import Any

from paynopay_contracts.events import Activate, Clock, DebitRequest, Override
from paynopay_engine.core.account import Waiting, item_key, split_item_key
from paynopay_engine.core.book import Book, Deadlines
from paynopay_engine.core.screening import untimely
from paynopay_engine.core.steps import Entry
from paynopay_engine.core.tariff import Tariff


def next_round(
    entries: Sequence[Entry], book: Book, tariff: Tariff
) -> tuple[Sequence[Entry], list[Entry]]:
    """What can be one run now, with a clock before any event that finds a review overdue, and
    what must wait. Each entry holds an account's event."""
    owners = list(map(attrgetter("event.account_id"), entries))
    counts = Counter(owners)
    watched = book.reviews.keys() & counts.keys()
    if tariff.may_review and len(counts) < len(owners):
        watched.update(account_id for account_id, count in counts.items() if count > 1)
    if not watched:
        return entries, []
    turns = {account_id: _Turn(book.reviews.get(account_id, {}), tariff) for account_id in watched}
    now, later = list[Entry](), list[Entry]()
    for entry, turn in zip(entries, map(turns.get, owners), strict=True):
        if turn is None:
            now.append(entry)
        elif turn.over or not turn.take(entry, now):
            turn.over = True
            later.append(entry)
    return now, later


class _Turn:
    """One account's share of a round."""

    def __init__(self, reviews: dict[str, Waiting], tariff: Tariff) -> None:
        self._reviews, self._tariff = reviews, tariff
        # By deadline, and then in the order of their requests.
        self._waiting = deque(sorted(reviews, key=lambda key: reviews[key].deadline))
        self._new_deadline = inf  # no review that the round opens is due before this
        self._begun = self._answered = self.over = False

    def take(self, entry: Entry, now: list[Entry]) -> bool:
        """Add the entry to the round, after the clocks that it implies. False if it must wait."""
        event: Any = entry.event
        time = event.time.timestamp()
        moment = _moment(time, entry.taken_at)
        own = item_key(event.item_id, event.presentment) if isinstance(event, Clock) else None
        if own and -inf < moment < time:
            # A worker's clock may be ahead of the broker's, and its own review is still due.
            if self._begun:
                return False
            if own in self._reviews and self._reviews[own].deadline <= time:
                moment = max(moment, self._reviews[own].deadline)
        if moment >= self._new_deadline:
            return False
        self._begun, taken = True, False
        while self._waiting and (due := self._reviews[self._waiting[0]].deadline) <= moment:
            key = self._waiting.popleft()
            now.append(entry if key == own else entry.implying(_clock(event.account_id, key, due)))
            self._answered, taken = True, taken or key == own
        answers = isinstance(event, (Override, Clock))
        if self._answered and not answers:
            return False
        if not taken:
            now.append(entry)
        self._answered |= answers
        if isinstance(event, DebitRequest) and self._tariff.may_review:
            self._new_deadline = min(self._new_deadline, self._tariff.earliest_deadline(event))
        return True


def overdue_before(activation: Entry, book: Book) -> list[Entry]:
    """Clocks for the reviews that were due under the bundle that an `activate` retires."""
    assert isinstance(activation.event, Activate)
    moment = _moment(activation.event.time.timestamp(), activation.taken_at)
    due = [
        (waiting.deadline, account_id, key)
        for account_id, reviews in book.reviews.items()
        for key, waiting in reviews.items()
        if waiting.deadline <= moment
    ]
    due.sort(key=itemgetter(0, 1))
    return [activation.implying(_clock(account_id, key, at)) for at, account_id, key in due]


def _moment(time: float, taken_at: float) -> float:
    """What both the event's time and the broker's have reached."""
    return -inf if untimely(time, taken_at) else min(time, taken_at)


def _clock(account_id: str, key: str, deadline: float) -> Clock:
    """It is dated at the deadline, so the decision is the same whenever it is made."""
    item_id, presentment = split_item_key(key)
    time = datetime.fromtimestamp(deadline, UTC)
    return Clock(account_id=account_id, time=time, item_id=item_id, presentment=presentment)


def clocks_due(deadlines: Deadlines, now: float) -> Iterator[Clock]:
    for account_id, reviews in deadlines.items():
        yield from (_clock(account_id, key, due) for key, due in reviews.items() if due <= now)

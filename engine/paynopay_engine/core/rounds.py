"""Cuts a batch into rounds, so that each review ends on its account as it then is.

Reviews end last in a batch, and one that a batch opens is known only afterwards. So an account's
events wait for the next round once one of its reviews has ended, or one that is new may be overdue.
"""

from collections import Counter, deque
from collections.abc import Sequence
from itertools import compress
from math import inf
from operator import attrgetter, itemgetter
from typing import cast

from paynopay_contracts.decisions import item_key
from paynopay_contracts.events import AccountEvent, Activate, Clock, DebitRequest, ReviewEvent
from paynopay_engine.core._kernels.validate import is_timely
from paynopay_engine.core.records import LogRecord
from paynopay_engine.core.state.layout import StoredReview
from paynopay_engine.core.state.partition import PartitionState, deadline_clock
from paynopay_engine.policy.compiled import CompiledPolicy

_owner = attrgetter("event.account_id")


def next_round(
    records: Sequence[LogRecord], state: PartitionState, policy: CompiledPolicy
) -> tuple[Sequence[LogRecord], list[LogRecord]]:
    """Split accounts' events into what can be one batch now, and what must wait.

    An event that finds a review overdue gets that review's clock before it.
    """
    owners = list(map(_owner, records))
    distinct = set(owners)
    watched = state.reviews.keys() & distinct
    if policy.may_review and len(distinct) < len(owners):
        counts = Counter(owners)
        asking = (_owner(one) for one in records if type(one.event) is DebitRequest)
        watched.update(account_id for account_id in asking if counts[account_id] > 1)
    if not watched:
        return records, []
    turns = {account_id: _Turn(state.reviews.get(account_id, {}), policy) for account_id in watched}
    now, later, start = list[LogRecord](), list[LogRecord](), 0
    for at in compress(range(len(records)), map(watched.__contains__, owners)):
        now += records[start:at]  # the other accounts' events need no look
        start, turn = at + 1, turns[owners[at]]
        if turn.over or not turn.take(records[at], now):
            turn.over = True
            later.append(records[at])
    return [*now, *records[start:]], later


class _Turn:
    """One account's share of a round."""

    def __init__(self, reviews: dict[str, StoredReview], policy: CompiledPolicy) -> None:
        self._reviews, self._policy = reviews, policy
        # By deadline, and then in the order of their requests.
        self._waiting = deque(sorted(reviews, key=lambda key: reviews[key].deadline))
        self._new_deadline = inf  # no review that the round opens is due before this
        self._begun = self._answered = self.over = False

    def take(self, record: LogRecord, now: list[LogRecord]) -> bool:
        """Add the record to the round, after the clocks that it implies. False if it must wait."""
        event = cast(AccountEvent, record.event)
        time = event.time.timestamp()
        moment = _moment(time, record.taken_at)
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
            clock = deadline_clock(event.account_id, key, due)
            now.append(record if key == own else record.implying(clock))
            self._answered, taken = True, taken or key == own
        answers = isinstance(event, ReviewEvent)
        if self._answered and not answers:
            return False
        if not taken:
            now.append(record)
        self._answered |= answers
        if isinstance(event, DebitRequest) and self._policy.may_review:
            self._new_deadline = min(self._new_deadline, self._policy.earliest_deadline(event))
        return True


def overdue_before(activation: LogRecord, state: PartitionState) -> list[LogRecord]:
    """Make clocks for the reviews that were due under the bundle that an `activate` retires."""
    assert isinstance(activation.event, Activate)
    moment = _moment(activation.event.time.timestamp(), activation.taken_at)
    due = [
        (waiting.deadline, account_id, key)
        for account_id, reviews in state.reviews.items()
        for key, waiting in reviews.items()
        if waiting.deadline <= moment
    ]
    due.sort(key=itemgetter(0, 1))
    return [activation.implying(deadline_clock(account_id, key, at)) for at, account_id, key in due]


def _moment(time: float, taken_at: float) -> float:
    """Give the time that both the event and the broker have reached."""
    return min(time, taken_at) if is_timely(time, taken_at) else -inf

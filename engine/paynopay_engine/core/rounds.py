"""Cuts a batch into rounds, so that each review and pending fee ends on its account as it then is.

Reviews and then pending fees end last in a batch, and one that a batch opens is known only
afterwards. So an account's events wait for the next round once one of its reviews has ended, or one
that is new may be overdue. Its decisions also wait once a fee may have been charged.
"""

from collections import Counter, deque
from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import chain, compress
from math import inf
from operator import attrgetter, itemgetter
from typing import cast

from paynopay_contracts.decisions import item_key
from paynopay_contracts.events import (
    AccountEvent,
    AccountUpdate,
    Clock,
    DebitRequest,
    HoldReleased,
    ItemClosed,
    Override,
    Posting,
    ReviewEvent,
)
from paynopay_engine.core.pending.following import fee_moment
from paynopay_engine.core.records import LogRecord
from paynopay_engine.core.state.partition import PartitionState, deadline_clock
from paynopay_engine.policy.compiled import CompiledPolicy

_owner = attrgetter("event.account_id")
_SETTLING = Posting, ItemClosed, HoldReleased
_BEARING_ON_FEES = DebitRequest, Override, AccountUpdate  # an attribute may choose a charge's caps


def next_round(
    records: Sequence[LogRecord], state: PartitionState, policy: CompiledPolicy
) -> tuple[Sequence[LogRecord], list[LogRecord]]:
    """Split accounts' events into what can be one batch now, and what must wait.

    An event that finds a review overdue gets that review's clock before it.
    """
    owners = list(map(_owner, records))
    distinct = set(owners)
    watched = (state.reviews.keys() & distinct) | (state.pending.keys() & distinct)
    if len(distinct) < len(owners) and (asking := _may_leave_open(records, policy)):
        counts = Counter(owners)
        watched.update(debit.account_id for debit in asking if counts[debit.account_id] > 1)
    if not watched:
        return records, []
    turns = {account_id: _Turn(state, account_id, policy) for account_id in watched}
    now, later, start = list[LogRecord](), list[LogRecord](), 0
    for at in compress(range(len(records)), map(watched.__contains__, owners)):
        now += records[start:at]  # the other accounts' events need no look
        start, turn = at + 1, turns[owners[at]]
        if turn.over or not turn.take(records[at], now):
            turn.over = True
            later.append(records[at])
    return [*now, *records[start:]], later


def _may_leave_open(records: Sequence[LogRecord], policy: CompiledPolicy) -> list[DebitRequest]:
    """List the requests that may open a review, or have a fee that waits."""
    debits = [one.event for one in records if type(one.event) is DebitRequest]
    return [one for one in debits if policy.may_review or policy.may_have_pending_fees(one)]


class _FeeWatch:
    """Keeps an account's decisions out of the rounds in which a fee is charged before them."""

    def __init__(self, state: PartitionState, account_id: str) -> None:
        pending = state.pending.get(account_id)
        quotes = list(chain.from_iterable(pending.quotes.values())) if pending else []
        self._account_id, self._charging = account_id, False
        self._has_holds = any(one.uncleared for one in quotes)
        self._due = min((one.due for one in quotes), default=inf)
        self._new_due = inf  # no fee that the round quotes is due before this

    def allows_decision(self, record: LogRecord, moment: float, now: list[LogRecord]) -> bool:
        """If fees are due by this moment, add a clock that ends them, and refuse."""
        if self._charging or moment >= self._new_due:
            return False
        if moment >= self._due:
            now.append(record.ending_fees(self._account_id, datetime.fromtimestamp(moment, UTC)))
        return moment < self._due

    def note(self, record: LogRecord) -> None:
        """Follow each record that joins the round."""
        may_clear = self._has_holds and isinstance(record.event, _SETTLING)
        self._charging |= may_clear or fee_moment(record) >= min(self._due, self._new_due)
        self._has_holds |= isinstance(record.event, DebitRequest) and record.event.hold

    def expect(self, due: float) -> None:
        self._new_due = min(self._new_due, due)


class _Turn:
    """One account's share of a round."""

    def __init__(self, state: PartitionState, account_id: str, policy: CompiledPolicy) -> None:
        self._reviews = reviews = state.reviews.get(account_id, {})
        self._policy, self._fees = policy, _FeeWatch(state, account_id)
        # By deadline, and then in the order of their requests.
        self._waiting = deque(sorted(reviews, key=lambda key: reviews[key].deadline))
        self._new_deadline = inf  # no review that the round opens is due before this
        self._begun = self._answered = self.over = False

    def take(self, record: LogRecord, now: list[LogRecord]) -> bool:
        """Add the record to the round, after the clocks that it implies. False if it must wait."""
        event = cast(AccountEvent, record.event)
        time, moment = event.time.timestamp(), record.moment()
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
            if not self._fees.allows_decision(record, due, now):
                return False
            key = self._waiting.popleft()
            clock = deadline_clock(event.account_id, key, due)
            now.append(record if key == own else record.implying(clock))
            self._expect_fee(due, self._reviews[key].without_balance)
            self._fees.note(now[-1])
            self._answered, taken = True, taken or key == own
        answers = isinstance(event, ReviewEvent)
        if self._answered and not answers:
            return False
        if isinstance(event, _BEARING_ON_FEES) and not self._fees.allows_decision(
            record, moment, now
        ):
            return False
        if not taken:
            now.append(record)
        if isinstance(event, DebitRequest) and self._policy.may_have_pending_fees(event):
            self._expect_fee(time, event.available_minor is None)
        elif isinstance(event, Override):
            self._expect_fee(time, without_balance=True)
        self._fees.note(record)
        self._answered |= answers
        if isinstance(event, DebitRequest) and self._policy.may_review:
            self._new_deadline = min(self._new_deadline, self._policy.earliest_deadline(event))
        return True

    def _expect_fee(self, time: float, without_balance: bool) -> None:
        self._fees.expect(self._policy.earliest_fee_due(time, without_balance=without_balance))


def overdue_before(activation: LogRecord, state: PartitionState) -> list[LogRecord]:
    """Make clocks for the reviews that were due under the bundle that an `activate` retires."""
    moment = activation.moment()
    due = [
        (waiting.deadline, account_id, key)
        for account_id, reviews in state.reviews.items()
        for key, waiting in reviews.items()
        if waiting.deadline <= moment
    ]
    due.sort(key=itemgetter(0, 1))
    return [activation.implying(deadline_clock(account_id, key, at)) for at, account_id, key in due]

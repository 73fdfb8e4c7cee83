"""Which of two balances is the newer, and what an event makes of its account's."""

from typing import NamedTuple, Self

from paynopay_contracts.events import Posting
from paynopay_engine.core._kernels.account_tables import AccountTables
from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.core._kernels.events import EventKind, EventRow
from paynopay_engine.core._kernels.history import move_closes, note_close
from paynopay_engine.core._kernels.posting_order import (
    Late,
    end_of_instant,
    insert_lacking,
    is_dated_ahead,
    place_late,
)
from paynopay_engine.core.state.layout import NO_SEQ, NOT_RECORDED, Head

# A counter that falls while time moves on has restarted if it falls a long way, or after a long
# time: a request may carry the morning's balance all day.
_LONG_WAY, _LONG_TIME_SECONDS = 100, 86_400


@routine
def supersedes(
    seconds_later: float, seq: int, earlier_seq: int, follows_on: bool, known: bool
) -> bool:
    """Say whether a balance that comes later in the log is the newer one.

    `follows_on` says that it is a posting's, and the earlier balance plus that posting's amount.
    `known` says that it is one which the account had before.
    """
    if seq == NO_SEQ or earlier_seq == NO_SEQ:
        return seconds_later >= 0
    far_apart = abs(seq - earlier_seq) >= max(_LONG_WAY, min(seq, earlier_seq))
    if seq >= earlier_seq:  # unless it is a straggler from before a restart
        return not far_apart or follows_on or seconds_later >= 0
    if far_apart and follows_on:
        return seconds_later >= 0
    if far_apart or follows_on:
        return seconds_later > 0
    return seconds_later >= _LONG_TIME_SECONDS and not known


@routine
def is_newer(event: EventRow, balance_minor: int, time: float, seq: int) -> bool:
    """Say whether a request's or a posting's balance supersedes this one. A time of 0 is none."""
    posts = event.kind == EventKind.POSTING
    follows_on = posts and event.available_minor - event.amount_minor == balance_minor
    # A posting that is dated ahead, or at noon for want of a time, must not outrank the requests
    # that come before its time does.
    seconds_later = 0.0 if not posts and is_dated_ahead(time, event) else event.time - time
    return not time or supersedes(
        seconds_later, event.balance_seq, seq, follows_on, event.known_balance
    )


@routine
def note_request(head: Head, event: EventRow) -> None:
    """Take the balance that a request carries."""
    event.newest = is_newer(event, head.latest_minor, head.latest_time, head.latest_seq)
    _note_latest(head, event, event.available_minor, event.newest)


@routine
def note_posting(accounts: AccountTables, event: EventRow) -> None:
    """Move the account's balance, and its days' closes, by a posting."""
    head, history = accounts.heads[event.slot], accounts.histories[event.slot]
    event.newest = is_newer(event, head.latest_minor, head.latest_time, head.latest_seq)
    newest = is_newer(event, head.available_minor, head.balance_time, head.balance_seq)
    uncounted = NO_SEQ in (event.balance_seq, head.balance_seq)
    event.chained_minor = event.available_minor
    if uncounted and not (newest or event.newest):
        _note_late(accounts, event)
        return
    balance_minor, seq = event.available_minor, event.balance_seq
    if uncounted and event.time == head.balance_time:
        balance_minor = end_of_instant(accounts, event)
        event.reordered = balance_minor != event.available_minor
        seq = seq if head.in_step else NO_SEQ  # so that the rest of the instant is ordered alike
    elif newest:
        head.opening_minor = head.available_minor if head.balance_time else NOT_RECORDED
        head.in_step = head.opening_minor in (balance_minor - event.amount_minor, NOT_RECORDED)
    included = event.reordered and balance_minor == head.available_minor
    _note_latest(head, event, balance_minor, event.newest and not included)
    note_close(history, event.day, event.time, balance_minor, newest)
    if newest:
        head.available_minor, head.balance_seq = balance_minor, seq
        head.balance_time = max(head.balance_time, event.time)


@routine
def _note_late(accounts: AccountTables, event: EventRow) -> None:
    """Take a posting that is dated before the newest, whose balance may or may not have it."""
    head, history = accounts.heads[event.slot], accounts.histories[event.slot]
    late = place_late(accounts, event)
    # A later request with a balance of its own may have seen what the postings lack.
    same = head.latest_time <= head.balance_time or head.latest_minor == head.available_minor
    if late >= Late.BOOKED_LAST and same:
        _note_latest(head, event, head.latest_minor + event.amount_minor, True)
    else:
        included = late == Late.INCLUDED
        _note_latest(head, event, head.latest_minor if included else event.available_minor, False)
    if late >= Late.BOOKED_LAST:
        insert_lacking(accounts, event)
    if late == Late.LACKING:
        move_closes(history, event.day, event.amount_minor, event.chained_minor)
    else:
        note_close(history, event.day, event.time, event.available_minor, False)


@routine
def _note_latest(head: Head, event: EventRow, balance_minor: int, newer: bool) -> None:
    """Keep the newest balance of any posting or request, and say how this one stands to it."""
    posts, counted = event.kind == EventKind.POSTING, event.balance_seq != NO_SEQ
    moved = balance_minor - head.latest_minor
    # A posting that is dated by the day alone may look older than the day's requests.
    event.stale = not (newer or (posts and not counted and moved == event.amount_minor))
    tie = event.balance_seq == head.latest_seq if counted else event.time <= head.latest_time
    event.no_news = event.stale or (tie and not moved)
    if head.latest_time:
        event.gap_minor = (0 if event.stale else moved) - (event.amount_minor if posts else 0)
    if not event.stale:
        head.latest_minor, head.latest_seq = balance_minor, event.balance_seq
        head.latest_time = max(head.latest_time, event.time)


class Balance(NamedTuple):
    """A posting's balance, for the tools that follow postings outside the core."""

    available_minor: int
    time: float
    seq: int | None
    before_minor: int | None = None

    @classmethod
    def after(cls, posting: Posting) -> Self:
        left, time = posting.available_minor + posting.held_minor, posting.time.timestamp()
        return cls(left, time, posting.balance_seq, left - posting.amount_minor)

    def is_newer_than(self, earlier_in_log: "Balance") -> bool:
        minor, time, earlier_seq, _ = earlier_in_log
        own, other = (NO_SEQ if seq is None else seq for seq in (self.seq, earlier_seq))
        return supersedes(self.time - time, own, other, self.before_minor == minor, known=False)

"""Which of two balances is the newer."""

from typing import NamedTuple, Self

from paynopay_contracts.events import Posting
from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.core._kernels.events import EventKind, EventRow
from paynopay_engine.core.state.layout import NO_SEQ, Head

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
    return not time or supersedes(
        event.time - time, event.balance_seq, seq, follows_on, event.known_balance
    )


@routine
def note_balance(head: Head, event: EventRow) -> None:
    """Keep the newest balance of any posting or request, and say how this one stands to it."""
    posts, counted = event.kind == EventKind.POSTING, event.balance_seq != NO_SEQ
    moved = event.available_minor - head.latest_minor
    event.newest = is_newer(event, head.latest_minor, head.latest_time, head.latest_seq)
    # A posting that is dated by the day alone looks older than the day's requests.
    event.stale = not (event.newest or (posts and not counted and moved == event.amount_minor))
    tie = event.balance_seq == head.latest_seq if counted else event.time <= head.latest_time
    event.no_news = event.stale or (tie and not moved)
    if head.latest_time:
        event.gap_minor = (0 if event.stale else moved) - (event.amount_minor if posts else 0)
    if not event.stale:
        head.latest_minor, head.latest_seq = event.available_minor, event.balance_seq
        head.latest_time = max(head.latest_time, event.time)


class Balance(NamedTuple):
    """A posting's balance, for the tools that follow postings outside the core."""

    available_minor: int
    time: float
    seq: int | None
    before_minor: int | None = None

    @classmethod
    def after(cls, posting: Posting) -> Self:
        left, time = posting.available_minor, posting.time.timestamp()
        return cls(left, time, posting.balance_seq, left - posting.amount_minor)

    def is_newer_than(self, earlier_in_log: "Balance") -> bool:
        minor, time, earlier_seq, _ = earlier_in_log
        own, other = (NO_SEQ if seq is None else seq for seq in (self.seq, earlier_seq))
        return supersedes(self.time - time, own, other, self.before_minor == minor, known=False)

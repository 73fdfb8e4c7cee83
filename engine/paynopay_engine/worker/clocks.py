"""Says when a worker sends a clock event for a review or a pending fee that is overdue."""

from itertools import islice
from math import inf

from paynopay_contracts.events import Clock
from paynopay_engine.core import PartitionState, deadline_clock, overdue

_AT_ONCE = 5_000


class Clocks:
    """One partition's. Each is sent once, though a recovery may repeat it."""

    def __init__(self) -> None:
        self._send_at: dict[tuple[str, str, float], float] = {}  # infinite once it is sent

    def to_send(self, state: PartitionState, now: float, late_posting_seconds: int) -> list[Clock]:
        # A fee that is long overdue when we first see it came by a feed that lags, or in an outage.
        # The postings from before it may lag as well, so they get their time from now.
        times = {
            fee: now + min(now - fee[2], late_posting_seconds)
            for fee in overdue(state.fee_deadlines, now)
        }
        times |= dict.fromkeys(overdue(state.deadlines, now), now)
        self._send_at = {one: self._send_at.get(one, time) for one, time in times.items()}
        due = list(islice((one for one, time in self._send_at.items() if time <= now), _AT_ONCE))
        self._send_at |= dict.fromkeys(due, inf)
        return [deadline_clock(*one) for one in due]

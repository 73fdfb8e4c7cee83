"""Merges partitions by event time, each in its own order. It reads no clock."""

from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from heapq import heapify, heappop, heapreplace
from math import inf

from msgspec import Struct

from paynopay_contracts.events import AccountUpdate, BankEvent, DebitRequest, Posting
from paynopay_engine.connect.mapper import Mapped, Result
from paynopay_engine.stream.source_messages import Place

RECENT_SECONDS = 7 * 86_400

Order = tuple[float, int, Place]  # an event's time, its rank within that instant, and its partition
_FIRST: Order = -inf, 0, ("", 0)
_LAST: Order = inf, 0, ("", 0)

_DAY_SECONDS = 86_400
_EARLIEST_TIMESTAMP = 2 * 365 * _DAY_SECONDS
_BUFFER_BYTES, _LEAST_LANE_BYTES, _ENTRY_BYTES = 48 * 2**20, 2**18, 500


class Entry(Struct, gc=False):
    """What is to be committed for one message, or for offsets that hold none."""

    place: Place
    next_offset: int
    result: Result | None = None
    order: Order = _FIRST
    events: list[tuple[str, bytes]] = []  # each with its account
    dead_letter: bytes | None = None  # a record for the topic of unmapped messages
    size: int = _ENTRY_BYTES
    look: int = 0  # the first at the partitions' ends since it was read


def entry_for(place: Place, offset: int, mapped: Mapped, written_at: float, now: float) -> Entry:
    entry = Entry(place, offset + 1, mapped.result)
    for event, data in mapped.events:
        entry.events.append((event.account_id, data))
        entry.size += len(data)
    if mapped.events:
        event = mapped.events[0][0]
        time = event.time.timestamp()
        # One that is dated ahead would hold its partition back until the others got there.
        written = written_at if _EARLIEST_TIMESTAMP < written_at < now else now
        if time <= written + _DAY_SECONDS:
            entry.order = time, _rank(event), place
    return entry


def _rank(event: BankEvent) -> int:
    """Within an instant: what a decision should see, then requests, then what may settle them."""
    if isinstance(event, DebitRequest):
        return 1
    pays_in = isinstance(event, Posting) and event.amount_minor > 0 and not event.item_id
    return 0 if pays_in or isinstance(event, AccountUpdate) else 2


class _Lane:
    def __init__(self, now: float) -> None:
        self.waiting: deque[Entry] = deque()
        self.size, self.full = 0, False
        self.newest = _FIRST  # of all that it has had
        self.heard_at, self.was_idle = now, False


class Merge:
    def __init__(self, places: Iterable[Place], idle_seconds: float, now: float) -> None:
        self._lanes = {place: _Lane(now) for place in places}
        self._idle_seconds = idle_seconds
        self._most_bytes = max(_LEAST_LANE_BYTES, _BUFFER_BYTES // max(1, len(self._lanes)))

    def add(self, entry: Entry, now: float) -> None:
        lane = self._lanes[entry.place]
        lane.waiting.append(entry)
        lane.size += entry.size
        if entry.order is not _FIRST:
            lane.newest, lane.heard_at = max(lane.newest, entry.order), now

    def take(self, most: int, reached: Callable[[Place], float], now: float) -> list[Entry]:
        """Give the entries that no partition may yet bring an earlier event than.

        `reached` gives the latest look up to which a partition has been read.
        """
        recent = now - RECENT_SECONDS
        empty: list[tuple[_Lane, float, bool]] = []

        def note_empty(place: Place) -> None:
            lane, look = self._lanes[place], reached(place)
            idle = not 0 <= now - lane.heard_at < self._idle_seconds
            lane.was_idle |= idle and look > 0
            empty.append((lane, look, not idle and lane.newest[0] < recent))
            limit.cache_clear()

        @cache
        def limit(needed: int, live: bool) -> Order:
            # A live event waits out a snapshot that was under way when we began, and no other.
            holding = (
                lane.newest
                for lane, look, replaying in empty
                if look < needed or (replaying and not (live and lane.was_idle))
            )
            return min(holding, default=_LAST)

        heads, taken = list[tuple[Order, Place]](), list[Entry]()
        for place, lane in self._lanes.items():
            if lane.waiting:
                heads.append((lane.waiting[0].order, place))
            else:
                note_empty(place)
        heapify(heads)
        while heads and len(taken) < most:
            order, place = heads[0]
            lane = self._lanes[place]
            if order > limit(lane.waiting[0].look, order[0] >= recent):
                break
            taken.append(entry := lane.waiting.popleft())
            lane.size -= entry.size
            if lane.waiting:
                heapreplace(heads, (lane.waiting[0].order, place))
            else:
                heappop(heads)
                note_empty(place)
        return taken

    def full(self, now: float) -> set[Place]:
        """Name the partitions that are not to be read for now, so that memory stays flat."""
        for lane in self._lanes.values():
            if lane.full:
                lane.heard_at = now  # it is not idle: we are not listening
            lane.full = lane.size > (self._most_bytes // 2 if lane.full else self._most_bytes)
        return {place for place, lane in self._lanes.items() if lane.full}

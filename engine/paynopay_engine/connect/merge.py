"""Merges partitions by event time, each in its own order. It reads no clock.

docs/operations/connector.md#order says what an event waits for, and for how long.
"""

from collections import deque
from collections.abc import Callable, Iterable
from heapq import heapify, heappop, heapreplace
from math import inf

from paynopay_engine.connect.entries import FIRST, LAST, RECENT_SECONDS, Entry, Order
from paynopay_engine.connect.feed_delays import FeedDelays
from paynopay_engine.connect.lane import Lane
from paynopay_engine.servers.source_messages import Place

_BUFFER_BYTES, _MIN_LANE_BYTES = 48 * 2**20, 2**18


class Merge:
    def __init__(
        self, places: Iterable[Place], idle_seconds: float, max_wait_seconds: float, now: float
    ) -> None:
        places = list(places)
        max_bytes = max(_MIN_LANE_BYTES, _BUFFER_BYTES // max(1, len(places)))
        self._lanes = {place: Lane(max_bytes, now) for place in places}
        self._idle_seconds, self._max_wait_seconds = idle_seconds, max_wait_seconds
        self._began_at, self.delays = now, FeedDelays(max_wait_seconds)
        self._look_times: dict[float, float] = {}
        self.awaits_look = False  # a request can go only after a later look than the last
        # When each live request has waited long enough, and all that must then go with it.
        self._deadlines: deque[tuple[float, Order]] = deque()
        self._overdue = FIRST
        self._of_topic = {
            topic: [lane for place, lane in self._lanes.items() if place[0] == topic]
            for topic, _ in places
        }

    def add(self, entry: Entry, now: float) -> None:
        lane = self._lanes[entry.place]
        lane.add(entry, now)
        if entry.posted_at:
            self.delays.note(entry.place, (entry.posted_at, entry.written_at))
        if entry.is_request and entry.order[0] >= now - RECENT_SECONDS:
            self._deadlines.append((self._deadline(entry), lane.newest))

    def note_look(self, look: int, time: float) -> None:
        """Record when the partitions' ends were asked for."""
        self._look_times.setdefault(look, time)

    def take(self, most: int, reached: Callable[[Place], float], now: float) -> list[Entry]:
        """Give the entries that no partition may yet bring an earlier event than.

        `reached` gives the latest look up to which a partition has been read.
        """
        looks = {place: reached(place) for place in self._lanes}
        self._catch_up(looks, now)
        # The latest look up to which every partition is read, but for those that hold plenty.
        look = min((looks[at] for at, lane in self._lanes.items() if lane.is_shallow), default=inf)
        old_until, live_until = self._snapshots_hold(now)
        heads, taken, recent = self._heads(), list[Entry](), now - RECENT_SECONDS
        while heads and len(taken) < most:
            order, place = heads[0]
            lane = self._lanes[place]
            entry = lane.waiting[0]
            if order is not FIRST:
                if entry.look > look or order > (live_until if order[0] >= recent else old_until):
                    break
                if self._reorder(lane):
                    heads = self._heads()
                    continue
                if entry.needs_balance and self._awaits_postings(entry, look, now):
                    break
            taken.append(lane.pop())
            if looks[place] < look and lane.is_shallow:
                look = looks[place]
            if lane.waiting:
                heapreplace(heads, (lane.waiting[0].order, place))
            else:
                heappop(heads)
                old_until, live_until = self._snapshots_hold(now)
        return taken

    def full(self, now: float) -> set[Place]:
        """Name the partitions that are not to be read for now, so that memory stays flat."""
        return {place for place, lane in self._lanes.items() if lane.is_full(now)}

    def _catch_up(self, looks: dict[Place, float], now: float) -> None:
        """Note which waits have ended, and forget the looks that every partition is past."""
        self.awaits_look = False
        while self._deadlines and self._deadlines[0][0] <= now:
            self._overdue = max(self._overdue, self._deadlines.popleft()[1])
        for place, lane in self._lanes.items():
            lane.was_idle |= looks[place] > 0 and not lane.waiting and self._is_idle(lane, now)
        oldest = min(looks.values(), default=inf)
        while self._look_times and (first := next(iter(self._look_times))) < oldest:
            del self._look_times[first]

    def _snapshots_hold(self, now: float) -> tuple[Order, Order]:
        """Give the last old event, and the last live one, that may pass partitions with none."""
        replaying = [
            lane
            for lane in self._lanes.values()
            if not (lane.waiting or self._is_idle(lane, now))
            and lane.newest[0] < now - RECENT_SECONDS
        ]
        old = min((lane.newest for lane in replaying), default=LAST)
        # A live event waits out a snapshot that was under way when we began, and no other.
        live = min((lane.newest for lane in replaying if not lane.was_idle), default=LAST)
        return max(old, self._overdue), max(live, self._overdue)

    def _reorder(self, lane: Lane) -> bool:
        """Change the order where the next entry's date would mislead, and say whether it did."""
        entry = lane.waiting[0]
        if entry.is_request:
            written_by = entry.written_at + self._max_wait_seconds if entry.is_recent else inf
            others = (other for other in self._lanes.values() if other is not lane)
            return any(other.release_for(entry, written_by) for other in others)
        # Whatever its date, a posting follows those booked before it, whose balances lack it.
        for other in self._of_topic[entry.place[0]] if entry.is_posting else ():
            if (
                other.recent_postings
                and (own := other.recent_postings.get(entry.account_id))
                and max(own[0].timestamp, other.waiting[0].timestamp) < entry.timestamp
                and own[0].own_order[0] != entry.own_order[0]  # the core orders an instant's
            ):
                lane.put_behind(other.waiting[0])
                return True
        return False

    def _awaits_postings(self, request: Entry, look: float, now: float) -> bool:
        time, deadline = request.order[0], self._deadline(request)
        due = self.delays.written_by(time, now)
        request.overdue = due > deadline
        self.awaits_look = self._look_times.get(look, now) < min(due, deadline)
        return self.awaits_look

    def _heads(self) -> list[tuple[Order, Place]]:
        heads = [(lane.waiting[0].order, at) for at, lane in self._lanes.items() if lane.waiting]
        heapify(heads)
        return heads

    def _is_idle(self, lane: Lane, now: float) -> bool:
        return not 0 <= now - lane.heard_at < self._idle_seconds

    def _deadline(self, request: Entry) -> float:
        return max(request.written_at, self._began_at) + self._max_wait_seconds

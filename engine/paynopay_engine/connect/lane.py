"""One partition's entries that the connector has read and not yet committed."""

from collections import deque
from math import inf, nextafter

from paynopay_engine.connect.entries import FIRST, Entry

# An entry that is dated after the one this far behind it is out of step, and goes with that one.
_OUT_OF_STEP = 200


class _ByAccount(dict[str, deque[Entry]]):
    """Some of a lane's entries, in its order."""

    def __missing__(self, account_id: str) -> deque[Entry]:
        return self.setdefault(account_id, deque())

    def drop_if_first(self, entry: Entry) -> None:
        if (own := self.get(entry.account_id)) and own[0] is entry:
            own.popleft()
            if not own:
                del self[entry.account_id]


class Lane:
    def __init__(self, max_bytes: int, now: float) -> None:
        self.waiting: deque[Entry] = deque()
        self.newest = FIRST  # of all that it has had
        self.heard_at, self.was_idle = now, False
        self._size, self._max_bytes, self._full = 0, max_bytes, False
        # By account: the entries that will be taken later than their own dates say.
        self._blocked = _ByAccount()
        self.recent_postings = _ByAccount()

    @property
    def is_shallow(self) -> bool:
        """Whether it holds too little to show what may be waiting behind a misleading date."""
        return self._size <= self._max_bytes // 4

    def is_full(self, now: float) -> bool:
        """Say whether the partition is not to be read for now. It stays so until half is taken."""
        if self._full:
            self.heard_at = now  # it is not idle: we are not listening
        self._full = self._size > (self._max_bytes // 2 if self._full else self._max_bytes)
        return self._full

    def add(self, entry: Entry, now: float) -> None:
        self.waiting.append(entry)
        self._size += entry.size
        if entry.order is FIRST:
            return
        self.heard_at = now
        if entry.is_posting and entry.is_recent:
            self.recent_postings[entry.account_id].append(entry)
        if entry.order[0] >= self.newest[0]:
            if entry.order > self.newest:
                self.newest = entry.order
            return
        if not entry.is_request:
            self._blocked[entry.account_id].append(entry)
        if len(self.waiting) > _OUT_OF_STEP:
            ahead = self.waiting[-1 - _OUT_OF_STEP]
            ahead.order = min(ahead.order, entry.order)

    def pop(self) -> Entry:
        entry = self.waiting.popleft()
        self._size -= entry.size
        if self._blocked:
            self._blocked.drop_if_first(entry)
        if self.recent_postings:
            self.recent_postings.drop_if_first(entry)
        return entry

    def put_behind(self, other: Entry) -> None:
        """Let the first entry wait until one of another partition has been taken."""
        entry = self.waiting[0]
        entry.order = nextafter(other.order[0], inf), *entry.order[1:]
        if not (own := self._blocked[entry.account_id]) or own[0] is not entry:
            own.appendleft(entry)

    def release_for(self, request: Entry, written_by: float) -> bool:
        """Let all go that block an earlier event of the request's account, and say if any did."""
        for some in self._blocked, self.recent_postings:
            own = some.get(request.account_id)
            if own and own[0].own_order < request.order and own[0].written_at <= written_by:
                for entry in self.waiting:
                    entry.order = FIRST
                    if entry is own[0]:
                        return True
        return False

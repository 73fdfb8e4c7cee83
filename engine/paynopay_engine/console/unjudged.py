"""Reads the events that no worker has taken yet: for officers' answers, and for their age."""

from collections import deque

from paynopay_contracts.events import OfficerEvent
from paynopay_engine.console.answers import Progress, note_answer
from paynopay_engine.console.database import transaction
from paynopay_engine.console.index import Index
from paynopay_engine.core import read_records
from paynopay_engine.servers.log import Log, Reader

_CHUNK = 10_000


class Unjudged:
    """Follows the end of one partition of the events."""

    def __init__(self, log: Log, number: int, index: Index) -> None:
        self._log, self._number, self._index = log, number, index
        self._reader: Reader | None = None
        self._chunks: deque[tuple[int, float]] = deque()  # each one's last offset, and when it came

    @property
    def waiting_since(self) -> float | None:
        """When the oldest of these events was first seen, by our clock and not the broker's."""
        return self._chunks[0][1] if self._chunks else None

    def step(self, judged: int, now: float) -> bool:
        """Read on, given the offset that the workers have reached. Say whether there was more."""
        if not self._reader:
            start = max(judged, self._log.span("events", self._number).start)
            self._reader = self._log.reader("events", self._number, start)
        messages = self._reader.read(_CHUNK)
        if messages:
            self._chunks.append((messages[-1][0], now))
        while self._chunks and self._chunks[0][0] < judged:
            self._chunks.popleft()
        # Only officers' events have a revision, so the bank's need not be parsed twice.
        waiting = [one for one in messages if one[0] >= judged and b'"revision"' in one[2]]
        if records := read_records(waiting):
            with transaction(self._index.db) as db:
                for record in records:
                    if isinstance(record.event, OfficerEvent):
                        note_answer(db, record.event, Progress.SENT, record.taken_at)
        return bool(messages)

    def close(self) -> None:
        if self._reader:
            self._reader.close()

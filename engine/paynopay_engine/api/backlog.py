"""The requests that are in the log and not yet decided, which no worker can tell us of."""

import time
from contextlib import suppress

from paynopay_contracts.events import DebitRequest, InvalidEventError, parse_event
from paynopay_engine.api.decisions import Item, item_of
from paynopay_engine.servers.gateway import Gateway

MAX_REQUESTS = 100_000  # on all partitions
_AT_ONCE = 2_000
_READING_SECONDS = 0.5


class Backlog:
    """One partition's. It is read only while the workers are slow to reply, and each event once."""

    def __init__(self, gateway: Gateway, partition: int) -> None:
        self._gateway, self._partition = gateway, partition
        self._position = self._committed = 0
        self.offsets: dict[Item, int] = {}  # of each item's first request there

    def read_on(self) -> None:
        """Blocks for about half a second at most, then leaves the rest. Raises LogError."""
        log, number = self._gateway.log, self._partition
        if (committed := log.last_committed(number).offset) > self._committed:
            self.offsets = {item: at for item, at in self.offsets.items() if at >= committed}
            self._committed, self._position = committed, max(self._position, committed)
        span, deadline = log.span("events", number), time.monotonic() + _READING_SECONDS
        unread = range(max(span.start, self._position), span.stop)
        with suppress(TimeoutError):
            while unread and len(self.offsets) < MAX_REQUESTS // log.partitions:
                for offset, _, data in self._gateway.fetch(
                    "events", number, unread[:_AT_ONCE], deadline
                ):
                    self._note(offset, data)
                self._position, unread = unread[:_AT_ONCE].stop, unread[_AT_ONCE:]

    def _note(self, offset: int, data: bytes) -> None:
        with suppress(InvalidEventError):
            event = parse_event(data)
            if isinstance(event, DebitRequest) and event.dry_run is False:
                self.offsets.setdefault(item_of(event), offset)

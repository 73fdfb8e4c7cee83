"""Keeps the index up with the topics."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.console.index import Index
from paynopay_engine.console.ingest import PartitionIngest
from paynopay_engine.console.topics import Topics
from paynopay_engine.stream.log import Log

logger = logging.getLogger(__name__)

DAY_SECONDS = 86_400
_CHECK_SECONDS, _FORGET_SECONDS = 5, 600
_IDLE_SECONDS, _RETRY_SECONDS = 0.2, 2
_FAR_BEHIND = 10_000


class Follower:
    """Ingests every partition on one thread. Any may read its public attributes."""

    def __init__(
        self,
        topics: Topics,
        index: Index,
        keep_days: int = 90,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.topics, self.index, self._keep_days, self._clock = topics, index, keep_days, clock
        self._ingests: list[PartitionIngest] = []
        self._checked_at = self._forgot_at = 0.0
        self.fault: str | None = None
        self.catching_up = True
        self.unreadable = 0

    def step(self) -> bool:
        """Take a batch from each partition. Say whether there was anything to do."""
        now = self._clock()
        if self._ingests and now - self._checked_at >= _CHECK_SECONDS:
            self._checked_at = now
            if self._origin() != self.index.origin:
                self.close()
        if not self._ingests:
            self._open()
        busy = [ingest.step() for ingest in self._ingests]
        if now - self._forgot_at >= _FORGET_SECONDS:
            self._forgot_at = now
            self.index.forget(now - self._keep_days * DAY_SECONDS)
        self.catching_up = any(not i.caught_up or i.behind > _FAR_BEHIND for i in self._ingests)
        self.unreadable = sum(ingest.unreadable for ingest in self._ingests)
        self.fault = None
        return any(busy)

    def run(self, stop: threading.Event) -> None:
        """Step until told to stop. After a fault, start again from the stored offsets."""
        while not stop.is_set():
            try:
                if not self.step():
                    stop.wait(_IDLE_SECONDS)
            except (PaynopayError, sqlite3.OperationalError) as fault:
                if str(fault) != self.fault:
                    logger.warning("%s; trying again", fault)
                self.fault = str(fault)
                self.close()
                stop.wait(_RETRY_SECONDS)

    def close(self) -> None:
        ingests, self._ingests = self._ingests, []
        for ingest in ingests:
            ingest.close()

    def _origin(self) -> str:
        return f"{self.topics.identity()} {self.index.zone.key}"

    def _open(self) -> None:
        log = self.topics.open()
        origin = self._origin()
        if origin != self.index.origin or not self._can_resume(log):
            if self.index.origin:
                logger.warning("the topics or the time zone changed: building the index again")
            self.catching_up = True
            self.index.empty(origin)
        self._ingests = [PartitionIngest(log, n, self.index) for n in range(log.partitions)]
        self._checked_at = self._clock()

    def _can_resume(self, log: Log) -> bool:
        """Say whether the topics still hold both what was read and what was still to be read."""
        for partition in range(log.partitions):
            spans, offsets = log.spans(partition), self.index.offsets(partition)
            if not all(spans[t].start <= at <= spans[t].stop for t, at in offsets.items()):
                return False
        return True

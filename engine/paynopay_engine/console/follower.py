"""Keeps the index up with the topics, and knows how far its pages can be trusted."""

import logging
import sqlite3
import threading
import time
from collections.abc import Callable

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.console.index import Index
from paynopay_engine.console.ingest import PartitionIngest
from paynopay_engine.console.topics import Topics
from paynopay_engine.console.unjudged import Unjudged
from paynopay_engine.servers.log import Log, LogError

logger = logging.getLogger(__name__)

DAY_SECONDS = 86_400
PATIENCE_SECONDS = 15  # a wait that is longer than a rebalance or a slow commit
_CHECK_SECONDS, _FORGET_SECONDS = 2, 600
_IDLE_SECONDS, _RETRY_SECONDS = 0.2, 2
_FAR_BEHIND = 10_000


class Follower:
    """Follows every partition on one thread. Any may read its public attributes."""

    def __init__(
        self,
        topics: Topics,
        index: Index,
        keep_days: int = 90,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self.topics, self.index, self._keep_days, self._clock = topics, index, keep_days, clock
        self._partitions: list[tuple[PartitionIngest, Unjudged]] = []
        self._checked_at = self._forgot_at = 0.0
        self.fault: str | None = None
        self.catching_up = True
        self.as_of = index.as_of  # when the index last held all that the workers had done
        self.has_workers, self.halted = True, False
        self.waited_seconds = 0.0  # the longest that an event has now waited for a worker
        self.behind = self.unreadable = 0

    @property
    def out_of_date(self) -> bool:
        silent = self._clock() - self._checked_at > PATIENCE_SECONDS
        return self.fault is not None or silent

    @property
    def workers_down(self) -> bool:
        """Whether there is none, or they are stuck, as they are while Redis is down."""
        stuck = not self.has_workers or self.waited_seconds > PATIENCE_SECONDS
        return stuck and not self.out_of_date

    def start(self, *, rebuild: bool = False) -> None:
        """Take a first step. An outage stops the console only if it has no index to show."""
        try:
            self._open(rebuild)
            self.step()
        except LogError as fault:
            if rebuild or not self.index.origin.startswith(self._origin("")):
                raise
            self._note(fault)

    def step(self) -> bool:
        """Take a batch from each partition. Say whether there was anything to do."""
        now = self._clock()
        checking = not self._partitions or now - self._checked_at >= _CHECK_SECONDS
        if checking and not (self._partitions and self._is_of_these_topics()):
            self._open()
        if checking or not self.has_workers:
            self.has_workers = self.topics.has_workers()
        busy = False
        for ingest, unjudged in self._partitions:
            busy |= ingest.step()
            if ingest.judged is not None:
                busy |= unjudged.step(ingest.judged, now)
        if now - self._forgot_at >= _FORGET_SECONDS:
            self._forgot_at = now
            self.index.forget(now - self._keep_days * DAY_SECONDS, now)
        self._take_stock(now)
        if checking:
            self._checked_at, self.halted = now, self.topics.is_halted()
            if not self.catching_up:
                self.as_of = self.index.as_of = now
        self.fault = None
        return busy

    def run(self, stop: threading.Event) -> None:
        """Step until told to stop. After a fault, start again from the stored offsets."""
        while not stop.is_set():
            try:
                if not self.step():
                    stop.wait(_IDLE_SECONDS)
            except (PaynopayError, sqlite3.OperationalError) as fault:
                self._note(fault)
                stop.wait(_RETRY_SECONDS)

    def close(self) -> None:
        partitions, self._partitions = self._partitions, []
        for ingest, unjudged in partitions:
            ingest.close()
            unjudged.close()

    def _note(self, fault: Exception) -> None:
        if str(fault) != self.fault:
            logger.warning("%s; trying again", fault)
        self.fault = str(fault)
        self.close()

    def _take_stock(self, now: float) -> None:
        ingests, ends = zip(*self._partitions, strict=True)
        self.catching_up = any(not i.caught_up or i.behind > _FAR_BEHIND for i in ingests)
        self.behind = sum(ingest.behind for ingest in ingests)
        self.unreadable = sum(ingest.unreadable for ingest in ingests)
        self.waited_seconds = now - min(end.waiting_since or now for end in ends)

    def _origin(self, identity: str) -> str:
        return f"{self.topics.name} {self.index.zone.key} {identity}"

    def _is_of_these_topics(self) -> bool:
        return self.index.origin == self._origin(self.topics.identity())

    def _open(self, rebuild: bool = False) -> None:
        self.close()
        log, index = self.topics.open(), self.index
        origin = self._origin(self.topics.identity())
        if rebuild or origin != index.origin or not self._can_resume(log):
            if index.origin and not rebuild:
                logger.warning("the topics or the time zone changed: building the index again")
            self.catching_up, self.as_of = True, None
            index.empty(origin)
        self._partitions = [
            (PartitionIngest(log, n, index), Unjudged(log, n, index)) for n in range(log.partitions)
        ]

    def _can_resume(self, log: Log) -> bool:
        """Say whether the topics still hold both what was read and what was still to be read."""
        for partition in range(log.partitions):
            spans, offsets = log.spans(partition), self.index.offsets(partition)
            if not all(spans[t].start <= at <= spans[t].stop for t, at in offsets.items()):
                return False
        return True

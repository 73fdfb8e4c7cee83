"""The connector's loop: read, map, merge, and commit the events with the offsets."""

import logging
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import closing
from itertools import chain

from paynopay_contracts.decisions import encode_output
from paynopay_engine.connect.entries import Entry, entry_for
from paynopay_engine.connect.faults import RegistryDownError
from paynopay_engine.connect.mapper import Mapper
from paynopay_engine.connect.merge import Merge
from paynopay_engine.connect.metrics import ConnectorMetrics
from paynopay_engine.connect.sources import Sources
from paynopay_engine.servers.kafka.source_consumer import SourceConsumer
from paynopay_engine.servers.log import LogError
from paynopay_engine.servers.source_messages import Passed, SourceMessage

logger = logging.getLogger(__name__)

_BATCH = 5_000
_POLL_SECONDS, _RETRY_SECONDS, _STUCK_SECONDS, _WARN_SECONDS = 0.05, 1.0, 120, 60


class Connector:
    def __init__(
        self,
        new_consumer: Callable[[], SourceConsumer],
        mapper: Mapper,
        sources: Sources,
        metrics: ConnectorMetrics,
        stop: threading.Event,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._new_consumer, self._mapper = new_consumer, mapper
        self._waits = sources.idle_seconds, sources.max_wait_seconds
        self._metrics, self._stop, self._clock = metrics, stop, clock
        self._stepped_at, self._warned_at = time.monotonic(), -float(_WARN_SECONDS)

    @property
    def ready(self) -> bool:
        return self._metrics.ready

    @property
    def stuck(self) -> bool:
        return time.monotonic() - self._stepped_at > _STUCK_SECONDS

    def run(self, check: Callable[[], None] | None = None) -> None:
        """Work until told to stop, or until the history is read, once `check` has passed.

        Raises PaynopayError for a fault that a retry cannot mend.
        """
        while not self._stop.is_set():
            try:
                if check:
                    check()
                    check = None
                with closing(self._new_consumer()) as consumer:
                    self._work(consumer)
                return
            except RegistryDownError as fault:
                self._note_fault("registry", fault)
            except LogError as fault:
                self._note_fault("kafka", fault)
                self._metrics.follow({})

    def _work(self, consumer: SourceConsumer) -> None:
        consumer.join()
        unread: deque[SourceMessage | Passed] = deque()
        merge, rebalances, taken = None, 0, list[Entry]()
        while not (self._stop.is_set() or consumer.finished):
            self._stepped_at = time.monotonic()
            if not unread:
                unread += consumer.poll(_BATCH, 0 if len(taken) >= _BATCH else _POLL_SECONDS)
            if not merge or rebalances != consumer.rebalances:
                merge = Merge(consumer.committed, *self._waits, self._clock())
                for partition, newest in consumer.newest_postings.items():
                    merge.delays.note(partition, newest)
                rebalances = consumer.rebalances
                _log_assignment(consumer)
            fresh, progress = bool(unread), consumer.progress
            try:
                self._map(unread, merge, progress.looks + 1)
            except RegistryDownError as fault:
                place = f"{unread[0].topic} {unread[0].partition}:{unread[0].offset}"
                self._note_fault("registry", f"at {place}, {fault}")
                continue
            asked_at = self._clock()
            consumer.look(now=fresh or merge.awaits_look)
            merge.note_look(progress.looks, asked_at)
            if taken := merge.take(2 * _BATCH, progress.reached, self._clock()):
                consumer.newest_postings.update(merge.delays.of_partitions)
                self._commit(consumer, taken)
            consumer.pause(merge.full(self._clock()))
            self._metrics.ready = consumer.joined
            self._metrics.follow(
                {at: (to, consumer.lag(at)) for at, to in consumer.committed.items()}
            )

    def _map(self, unread: deque[SourceMessage | Passed], merge: Merge, look: int) -> None:
        now = self._clock()
        while unread:
            message = unread[0]
            place = message.topic, message.partition
            if isinstance(message, Passed):
                entry = Entry(place, message.offset)
            else:
                mapped = self._mapper.map(message)
                entry = entry_for(place, message.offset, mapped, message.written_at, now)
                if mapped.unmapped:
                    entry.dead_letter = encode_output(mapped.unmapped)
                    entry.size += len(entry.dead_letter)
            entry.look = look
            merge.add(entry, now)
            unread.popleft()

    def _commit(self, consumer: SourceConsumer, entries: list[Entry]) -> None:
        events = chain.from_iterable(entry.events for entry in entries)
        unmapped = [entry.dead_letter for entry in entries if entry.dead_letter]
        consumer.commit(events, unmapped, {entry.place: entry.next_offset for entry in entries})
        self._metrics.count(Counter((one.place[0], one.result) for one in entries if one.result))
        self._metrics.overdue_requests += sum(entry.overdue for entry in entries)
        if unmapped and time.monotonic() - self._warned_at > _WARN_SECONDS:
            self._warned_at = time.monotonic()
            logger.warning("messages could not be mapped: `paynopay rejects list` says why")

    def _note_fault(self, source: str, fault: object) -> None:
        logger.warning("%s; trying again", fault)
        self._metrics.fault(source)
        self._stop.wait(_RETRY_SECONDS)
        self._stepped_at = time.monotonic()


def _log_assignment(consumer: SourceConsumer) -> None:
    if counts := Counter(topic for topic, _ in consumer.committed):
        own = (f"{count} of {topic}" for topic, count in sorted(counts.items()))
        logger.info("reading partitions: %s", ", ".join(own))
    elif consumer.joined:
        logger.info("standing by: other connectors read these topics")

"""The worker: consume, decide, commit to Kafka, and only then checkpoint to Redis."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from itertools import chain, islice
from math import inf
from operator import itemgetter
from typing import NamedTuple

from paynopay_contracts.decisions import encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Started, encode_event
from paynopay_engine.core import BatchResult, Bundle, FindBundle, process_batches
from paynopay_engine.stream.log import Log, LogError, Message, TransactionalConsumer
from paynopay_engine.stream.metrics import Metrics
from paynopay_engine.stream.partition import Partition, prepare
from paynopay_engine.stream.recovery import recover
from paynopay_engine.stream.store import Store, StoreError

logger = logging.getLogger(__name__)

_RECOVERIES_AT_ONCE = 4  # each holds up to three connections and their buffers
_STUCK_SECONDS = 60  # longer than any call to Kafka or Redis may block

Batch = dict[Partition, list[Message]]


@dataclass(frozen=True)
class Tuning:
    batch_size: int = 2_000
    cache_accounts: int = 100_000
    checkpoint_seconds: float = 1.0
    wait_seconds: float = 0.1
    retry_seconds: float = 0.5
    identity_seconds: float = 30


class Arrival(NamedTuple):
    """How a worker's process began."""

    started: Started | None  # the event by which it told the log of its bundle, if it did
    time: float


_LONG_AGO = Arrival(None, -inf)


class Worker:
    def __init__(
        self,
        log: Log,
        consumer: TransactionalConsumer,
        store: Store,
        bundle: Bundle,
        find_bundle: FindBundle,
        metrics: Metrics,
        tuning: Tuning,
        clock: Callable[[], float] = time.time,
        arrival: Arrival = _LONG_AGO,
    ) -> None:
        self._arrival = arrival
        self._log, self._consumer, self._store = log, consumer, store
        self._bundle, self._find_bundle = bundle, find_bundle
        self._metrics, self._tuning, self._clock = metrics, tuning, clock
        self._assignment: Sequence[int] | None = None
        self.serving: dict[int, Partition] = {}
        self._recovering: dict[int, Generator[bool, None, Partition]] = {}
        self._restart_at: float | None = 0.0  # starting is the same as coming back from a fault
        self._batch_size = tuning.batch_size
        self._observed_at = self._clocks_at = 0.0
        self.stepped_at = self._identified_at = clock()
        metrics.watch(lambda: self.ready and not self.stuck)
        consumer.join(self)

    @property
    def ready(self) -> bool:
        return self._assignment is not None and self._restart_at is None and not self._recovering

    @property
    def stuck(self) -> bool:
        return self._clock() - self.stepped_at > _STUCK_SECONDS

    def step(self) -> int:
        """Take one batch, and return its size."""
        self.stepped_at = self._clock()
        try:
            if self._restart_at is not None and self._clock() >= self._restart_at:
                self._restart()
            busy = self._advance_recoveries()
            polled = self._consumer.poll(self._batch_size, 0 if busy else self._tuning.wait_seconds)
            batch = {self.serving[n]: polled[n] for n in polled if n in self.serving}
            if batch:
                self._serve(batch)
            elif clocked := self._send_clocks():
                self.commit({n: self.serving[n].offsets["events"] for n in clocked})
            self._observe()
            self._checkpoint()
        except (LogError, StoreError) as fault:
            # Memory may be ahead of what was committed, so none of it is kept.
            logger.warning("%s; recovering", fault)
            self._metrics.fault(fault)
            self._drop()
            self._restart_at = self._clock() + self._tuning.retry_seconds
            return 0
        return sum(map(len, batch.values()))

    def close(self) -> None:
        """Stop cleanly, leaving the next owner nothing to catch up on."""
        self.revoked()
        self._consumer.close()

    def abandon(self) -> None:
        """Stop in the middle of a step. Memory may be ahead of the log, so none is saved."""
        self.lost()
        with suppress(PaynopayError):  # or readers wait for our open transaction to time out
            self._consumer.reset()
        self._consumer.close()

    def commit(self, offsets: dict[int, int], batch: Batch | None = None) -> list[BatchResult]:
        """Move the group to these offsets, in one transaction with the outputs of the batch."""
        timing, results = self._metrics.timing, []
        self._check_offsets_rise(offsets, batch or {})
        if batch:
            with timing("read"):
                records = prepare(self._store, batch)
        # The offsets are known already, so the broker can take them while we decide.
        self._consumer.send_offsets(offsets)
        if batch:
            results = self._send_as_decided(
                process_batches({p.engine: e for p, e in records.items()})
            )
            self._send_clocks()
        with timing("commit") if batch else nullcontext():
            written = self._consumer.commit()
        # Only now may memory's offsets move, and so reach a checkpoint.
        for (topic, number), offset in written.items():
            if topic != "events":
                self.serving[number].offsets[topic] = offset
        for number, offset in offsets.items():
            partition = self.serving[number]
            partition.offsets["events"] = offset
            if partition.unsaved and not partition.unsaved_since:
                partition.unsaved_since = self._clock()
        return results

    def _check_offsets_rise(self, offsets: dict[int, int], batch: Batch) -> None:
        for number, offset in offsets.items():
            partition = self.serving[number]
            lowest = min(offset, batch[partition][0][0]) if partition in batch else offset
            if lowest < partition.offsets["events"]:
                raise PaynopayError(
                    f"partition {number}: going back from offset {partition.offsets['events']} to"
                    f" {lowest} would decide items twice. Start this worker again."
                )

    def _serve(self, batch: Batch) -> None:
        # If this batch fails, it may be for outlasting its transaction, so the next is smaller.
        size, self._batch_size = self._batch_size, max(1, self._batch_size // 4)
        before = {part: part.engine.bundle for part in batch}
        results = self.commit({part.number: batch[part][-1][0] + 1 for part in batch}, batch)
        for part, bundle in before.items():
            if part.engine.bundle is not bundle:
                logger.info("partition %d: now with bundle %s", part.number, part.engine.bundle.id)
        self._batch_size = min(2 * size, self._tuning.batch_size)
        with self._metrics.timing("metrics"):
            for result in results:
                self._committed(result)
            taken_at = map(itemgetter(1), chain.from_iterable(batch.values()))
            self._metrics.took(list(taken_at), self._clock())

    def _committed(self, result: BatchResult) -> None:
        self._metrics.committed(result)
        for reject in result.rejects:
            if reject.cause == "bundle_unusable":
                self._keeps_bundle(self.serving[reject.source_partition], reject.detail)
            elif reject.cause == "internal_error":
                place = reject.source_partition, reject.source_offset
                logger.error("partition %d: offset %d is rejected: %s", *place, reject.detail)

    def _keeps_bundle(self, partition: Partition, why: str) -> None:
        partition.unusable_after = list(partition.state.activations)
        logger.error(
            "partition %d keeps bundle %s: %s", partition.number, partition.engine.bundle.id, why
        )

    def _send_as_decided(self, results: Iterator[BatchResult]) -> list[BatchResult]:
        timing, done = self._metrics.timing, list[BatchResult]()
        while True:
            with timing("decide"):
                if (result := next(results, None)) is None:
                    return done
            with timing("send"):
                self._send(result)
            done.append(result)

    def _send(self, result: BatchResult) -> None:
        decisions = zip(result.account_ids, result.messages, strict=True)
        for number, count in Counter(result.partitions).items():
            self._consumer.send("decisions", number, list(islice(decisions, count)))
        result.messages.clear()  # the next batch can then use memory that is still in the cache
        for reject in result.rejects:
            self._consumer.send("rejects", reject.source_partition, [(None, encode_output(reject))])

    def _observe(self) -> None:
        """Check the store, report, and step over a quiet partition's markers, once a second."""
        if self._clock() - self._observed_at < self._tuning.checkpoint_seconds:
            return
        self._observed_at = self._clock()
        if self.serving:
            # Else an idle worker stays ready while Redis is down, and never refills an empty one.
            self._store.read({n: (partition.saved, ()) for n, partition in self.serving.items()})
            self._check_topics()
        known = {n: progress for n in self.serving if (progress := self._consumer.progress(n))}
        passed = {n: at for n, (at, _) in known.items() if at > self.serving[n].offsets["events"]}
        if passed:
            self.commit(passed)
        lags = {number: max(0, end - at) for number, (at, end) in known.items()}
        self._metrics.observe(self.serving.values(), lags, self._clock())

    def _check_topics(self) -> None:
        """Recover, and so refuse, if a topic was made anew: Kafka's clients would just go on."""
        if self._clock() - self._identified_at < self._tuning.identity_seconds:
            return
        self._identified_at = self._clock()
        try:
            identity = self._log.identity()
        except LogError:  # any broker may be asked, and our partitions may not need that one
            return
        if any(partition.log != identity for partition in self.serving.values()):
            raise LogError("a topic was made anew")

    def _send_clocks(self) -> list[int]:
        """Send a clock event for each overdue review, and return the partitions written to.

        As an event, a deadline has one place among the others. They join any transaction in hand.
        """
        now = self._clock()
        if now - self._clocks_at < self._tuning.checkpoint_seconds:
            return []
        self._clocks_at = now
        due = {
            n: clocks for n, partition in self.serving.items() if (clocks := partition.clocks(now))
        }
        for number, clocks in due.items():
            self._consumer.send("events", number, [(c.account_id, encode_event(c)) for c in clocks])
        return list(due)

    def _checkpoint(self) -> None:
        """Save one partition a step, so no event waits behind them all; more if any is late."""
        now, share, seconds = self._clock(), self._cache_share(), self._tuning.checkpoint_seconds
        due = [
            partition
            for partition in self.serving.values()
            if partition.unsaved
            and (now - partition.saved_at >= seconds or len(partition.state.changed) > share)
        ]
        for turn, partition in enumerate(sorted(due, key=lambda partition: partition.saved_at)):
            if not turn or now - (partition.unsaved_since or now) >= 1.5 * seconds:
                partition.saved_at = now
                with self._metrics.timing("checkpoint"):
                    partition.save(self._store, share)

    def _cache_share(self) -> int:
        return self._tuning.cache_accounts // len(self._assignment or [0])

    def _advance_recoveries(self) -> bool:
        busy = False
        for number, recovery in list(islice(self._recovering.items(), _RECOVERIES_AT_ONCE)):
            try:
                busy |= next(recovery)
            except StopIteration as finished:
                partition: Partition = finished.value
                partition.engine.resume(*self._arrival)
                del self._recovering[number]
                self.serving[number] = partition
                self._consumer.follow({n: p.offsets["events"] for n, p in self.serving.items()})
                place = number, partition.offsets["events"], partition.engine.bundle.id
                logger.info("partition %d: serving from %d with bundle %s", *place)
                busy = True
        return busy

    def _restart(self) -> None:
        self._consumer.follow({})
        self._consumer.reset()
        self._restart_at = None
        self._start_recoveries()

    def _start_recoveries(self) -> None:
        self._recovering = {
            number: recover(
                self._log, self._store, number, self._bundle, self._find_bundle, self._cache_share()
            )
            for number in self._assignment or ()
        }

    def _drop(self) -> None:
        for recovery in self._recovering.values():
            recovery.close()
        self.serving, self._recovering = {}, {}
        self._metrics.observe([], {}, self._clock())

    def assigned(self, partitions: Sequence[int]) -> None:
        logger.info("assigned partitions %s", list(partitions))
        self._drop()
        self._assignment = partitions
        if self._restart_at is None:
            self._start_recoveries()

    def revoked(self) -> None:
        try:
            for partition in self.serving.values():
                if partition.unsaved:
                    partition.save(self._store, 0)
        except StoreError as fault:
            logger.warning("%s; the next owner will catch up from the log", fault)
        self.lost()

    def lost(self) -> None:
        self._drop()
        self._assignment = None

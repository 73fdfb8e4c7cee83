"""The worker: consume, decide and answer, while another thread commits what went before."""

import logging
import time
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter

from paynopay_contracts.decisions import Reject, encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Started, encode_event
from paynopay_engine.core import BatchResult, Bundle, FindBundle, LogRecord
from paynopay_engine.servers.halts import Halts
from paynopay_engine.servers.log import Log, LogError, Message, TransactionalConsumer
from paynopay_engine.servers.store import Store, StoreError, UnexpectedCheckpointError
from paynopay_engine.worker.answers import answers_in, recall_answers
from paynopay_engine.worker.checkpoints import Checkpoints
from paynopay_engine.worker.committer import Committer, Sent, Transaction
from paynopay_engine.worker.metrics import Metrics, Served
from paynopay_engine.worker.partition import Partition, prepare
from paynopay_engine.worker.recovery import recover

logger = logging.getLogger(__name__)

_RECOVERIES_AT_ONCE = 4  # each holds up to three connections and their buffers
_STUCK_SECONDS = 60  # longer than any call to Kafka or Redis may block
_COMMITTING_WAIT_SECONDS = 0.002  # the end of a commit does not wake a poll

Recovery = Generator[bool, None, tuple[Partition, bool]]  # and whether to commit its place
Batch = dict[Partition, list[Message]]


@dataclass(frozen=True)
class Tuning:
    batch_size: int = 2_000
    cache_accounts: int = 100_000
    checkpoint_seconds: float = 1.0  # between two looks round, and the pause that brings one on
    wait_seconds: float = 0.1
    retry_seconds: float = 0.5
    identity_seconds: float = 30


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
        started: Started | None = None,
        committer: Committer | None = None,
        halts: Halts | None = None,
    ) -> None:
        """`started` is the event by which the worker told the log of its bundle, if it did.

        With no `committer` deciding waits for each commit, and with no `halts` for each reading.
        """
        self._halts, self._halted = halts or Halts(log, clock), False
        self._started, self._committer = started, committer or Committer(consumer, store, clock)
        self._open_afresh()
        self._committing: tuple[Transaction, list[Served]] | None = None
        self._checkpoints = Checkpoints(tuning.checkpoint_seconds)
        self._log, self._consumer, self._store = log, consumer, store
        self._bundle, self._find_bundle = bundle, find_bundle
        self._metrics, self._tuning, self._clock = metrics, tuning, clock
        self._assignment: Sequence[int] | None = None
        self.serving: dict[int, Partition] = {}
        self._recovering: dict[int, Recovery] = {}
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
            wait = _COMMITTING_WAIT_SECONDS if self._committing else self._tuning.wait_seconds
            room = self._batch_size - self._uncommitted
            polled = self._consumer.poll(max(1, room), 0 if busy else wait)
            batch = {self.serving[n]: polled[n] for n in polled if n in self.serving}
            if batch:
                self._serve(batch)
            self._send_clocks()
            self._observe()
            self._finish_commit(wait=self._uncommitted >= self._batch_size)
            self._begin_commit()
        except (LogError, StoreError) as fault:
            self._fail(fault)
            return 0
        return sum(map(len, batch.values()))

    def close(self) -> None:
        """Stop cleanly, leaving the next owner nothing to catch up on."""
        self.revoked()
        self._committer.close()
        self._consumer.close()

    def abandon(self) -> None:
        """Stop in the middle of a step. Memory may be ahead of the log, so none is saved."""
        with suppress(PaynopayError):
            self.lost()
        with suppress(PaynopayError):  # or readers wait for our open transaction to time out
            self._consumer.reset()
        self._committer.close()
        self._consumer.close()

    def _serve(self, batch: Batch) -> None:
        for partition, messages in batch.items():
            partition.check_next(messages[0][0])
        with self._metrics.timing("read"):
            parsed = self._prepare(batch)
        for partition, messages in batch.items():
            before, taken_at = partition.engine.lineup, list(map(itemgetter(1), messages))
            result = self._decide(partition, parsed[partition])
            self._reach(partition, messages[-1][0] + 1)
            now = self._clock()
            self._checkpoints.note_batch(partition, now)
            self._served.append(Served(partition.number, result, taken_at, now))
            self._uncommitted += len(messages)
            if (lineup := partition.engine.lineup) is not before and str(lineup) != str(before):
                logger.info("partition %d: now with bundle %s", partition.number, lineup)

    def _prepare(self, batch: Batch) -> dict[Partition, list[LogRecord]]:
        try:
            return prepare(self._store, batch)
        except UnexpectedCheckpointError:
            if not self._committing:
                raise
        self._finish_commit(wait=True)  # it may have just saved one of these partitions
        return prepare(self._store, batch)

    def _decide(self, partition: Partition, records: list[LogRecord]) -> BatchResult:
        """Decide and answer, and put the outputs in the open transaction."""
        partition.engine.halted = self._is_halted()
        with self._metrics.timing("decide"):
            result = partition.decide(records)
        number, outputs = partition.number, self._open.outputs
        with self._metrics.timing("send"):
            if partition.next_answer is not None and (answers := answers_in(result)):
                receipt = self._consumer.publish("answers", number, answers)
                partition.next_answer += len(answers)
                self._open.sent["answers", number] = Sent(receipt, partition.next_answer)
            if result.replies and not self._log.shadow:
                self._consumer.reply(list(map(encode_output, result.replies)))
        if result.messages:
            decisions = zip(result.account_ids, result.messages, strict=True)
            outputs.setdefault(("decisions", number), []).extend(decisions)
        for charge in result.charges:
            message = charge.account_id, encode_output(charge)
            outputs.setdefault(("charges", number), []).append(message)
        for reject in result.rejects:
            outputs.setdefault(("rejects", number), []).append((None, encode_output(reject)))
            self._tell_of(reject)
        result.messages, result.answers = [], []  # the rest waits for the commit, to be counted
        return result

    def _is_halted(self) -> bool:
        """A shadow pays nothing, so it goes on as if there were no halt."""
        halted = not self._log.shadow and self._halts.is_halted()
        if halted != self._halted:
            logger.warning("payments into overdraft are %s", "halted" if halted else "resumed")
            self._halted = self._metrics.halted = halted
        return halted

    def _reach(self, partition: Partition, offset: int) -> None:
        partition.reach(offset)
        self._open.offsets[partition.number] = partition.place

    def _begin_commit(self) -> None:
        """Commit all that is decided, unless a commit is in flight."""
        if self._committing:
            return
        due = self._checkpoints.due(self.serving.values(), self._cache_share(), self._clock())
        self._open.snapshots = [partition.snapshot() for partition in due]
        if self._checks_store:
            self._open.expected = {n: (one.saved, ()) for n, one in self.serving.items()}
        if self._open:
            self._committer.begin(self._open)
            self._committing = self._open, self._served
            self._open_afresh()
            self._finish_commit(wait=False)

    def _open_afresh(self) -> None:
        self._open, self._served = Transaction(), list[Served]()
        self._uncommitted, self._checks_store = 0, False

    def _finish_commit(self, *, wait: bool) -> None:
        if not self._committing or (outcome := self._committer.outcome(wait=wait)) is None:
            return
        (transaction, served), self._committing = self._committing, None
        self._metrics.spent(outcome.seconds)
        if outcome.committed_at is not None:
            for (topic, number), offset in outcome.written.items():
                self.serving[number].offsets[topic] = offset
            for number, place in transaction.offsets.items():
                self.serving[number].has_committed(place.offset, outcome.committed_at)
            if served:
                self._batch_size = min(2 * self._batch_size, self._tuning.batch_size)
                self._committed(served, outcome.committed_at)
        if outcome.error:
            raise outcome.error
        for snapshot in transaction.snapshots:
            self.serving[snapshot.number].has_saved(snapshot, self._cache_share())

    def _commit_all(self) -> None:
        self._finish_commit(wait=True)
        self._begin_commit()
        self._finish_commit(wait=True)

    def _fail(self, fault: LogError | StoreError) -> None:
        """Memory may be ahead of what was committed, so none of it is kept."""
        logger.warning("%s; recovering", fault)
        self._metrics.fault(fault)
        # A batch may have outlasted its transaction, so the next is smaller.
        self._batch_size = max(1, self._batch_size // 4)
        self._restart_at = self._clock() + self._tuning.retry_seconds
        self._drop()

    def _committed(self, served: list[Served], committed_at: float) -> None:
        self._metrics.committed(served, committed_at)

    def _tell_of(self, reject: Reject) -> None:
        if reject.cause in ("bundle_unusable", "unapproved", "internal_error"):
            place = reject.source_partition, reject.source_offset
            logger.error("partition %d: offset %d is rejected: %s", *place, reject.detail)

    def _observe(self) -> None:
        """Check the store, report, and step over a quiet partition's markers, once a second."""
        if self._clock() - self._observed_at < self._tuning.checkpoint_seconds:
            return
        self._observed_at = self._clock()
        if self.serving:
            self._check_topics()
            self._is_halted()
        # Else an idle worker stays ready while Redis is down, and never refills an empty one.
        self._checks_store = bool(self.serving)
        known = {n: progress for n in self.serving if (progress := self._consumer.progress(n))}
        for number, (at, _) in known.items():
            if at > self.serving[number].place.offset:
                self._reach(self.serving[number], at)
        lags = {number: max(0, end - at) for number, (at, end) in known.items()}
        self._metrics.observe(self.serving.values(), lags, self._clock())

    def _check_topics(self) -> None:
        """Recover, and so refuse, if a topic was made anew: Kafka's clients would just go on."""
        if self._clock() - self._identified_at < self._tuning.identity_seconds:
            return
        self._identified_at = self._clock()
        try:
            identity = self._log.identity()
            self._log.answers(next(iter(self.serving)))  # raises if their topic is gone
        except LogError:  # any broker may be asked, and our partitions may not need that one
            return
        if any(partition.log != identity for partition in self.serving.values()):
            raise LogError("a topic was made anew")

    def _send_clocks(self) -> None:
        """Send a clock event for each overdue review or fee: as one, it has a place in the log.

        In a transaction, they would hide all later events until its commit.
        """
        now = self._clock()
        if now - self._clocks_at < self._tuning.checkpoint_seconds:
            return
        self._clocks_at = now
        for number, partition in self.serving.items():
            if clocks := [(one.account_id, encode_event(one)) for one in partition.clocks(now)]:
                receipt = self._consumer.publish("events", number, clocks)
                self._open.sent["events", number] = Sent(receipt, None)

    def _cache_share(self) -> int:
        return self._tuning.cache_accounts // len(self._assignment or [0])

    def _advance_recoveries(self) -> bool:
        busy = False
        for number, recovery in list(islice(self._recovering.items(), _RECOVERIES_AT_ONCE)):
            try:
                busy |= next(recovery)
            except StopIteration as finished:
                partition, is_lost = finished.value
                partition.engine.take_up_live_bundle(self._started)
                del self._recovering[number]
                self.serving[number] = partition
                if is_lost:
                    self._reach(partition, partition.place.offset)
                    self._commit_all()
                self._consumer.follow({n: p.place.offset for n, p in self.serving.items()})
                place = number, partition.offsets["events"], partition.engine.lineup
                logger.info("partition %d: serving from %d with bundle %s", *place)
                busy = True
        return busy

    def _restart(self) -> None:
        self._consumer.follow({})
        self._consumer.reset()
        self._restart_at = None
        self._start_recoveries()

    def _start_recoveries(self) -> None:
        self._recovering = {number: self._recover(number) for number in self._assignment or ()}

    def _recover(self, number: int) -> Recovery:
        partition = yield from recover(
            self._log, self._store, number, self._bundle, self._find_bundle, self._cache_share()
        )
        return partition, (yield from recall_answers(self._log, partition))

    def _drop(self) -> None:
        try:
            self._finish_commit(wait=True)
        except (LogError, StoreError) as fault:
            self._fail(fault)
        finally:
            for recovery in self._recovering.values():
                recovery.close()
            self.serving, self._recovering = {}, {}
            self._open_afresh()
            self._metrics.observe([], {}, self._clock())

    def assigned(self, partitions: Sequence[int]) -> None:
        logger.info("assigned partitions %s", list(partitions))
        self._drop()
        self._assignment = partitions
        if self._restart_at is None:
            self._start_recoveries()

    def revoked(self) -> None:
        try:
            self._commit_all()
            for partition in self.serving.values():
                if partition.unsaved:
                    partition.save(self._store, 0)
        except (LogError, StoreError) as fault:
            self._fail(fault)
        self.lost()

    def lost(self) -> None:
        self._drop()
        self._assignment = None

"""A worker's consumer and its transactional producer."""

import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from functools import partial

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, KafkaException, Producer, TopicPartition

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.stream.adapters.kafka.clients import (
    TIMEOUT_SECONDS,
    TRANSACTIONS,
    as_message,
    consumer_settings,
    failure,
    producer_settings,
    translate_errors,
)
from paynopay_engine.stream.adapters.kafka.direct import DirectProducer, produce_all
from paynopay_engine.stream.adapters.kafka.log import KafkaLog
from paynopay_engine.stream.log import (
    Committed,
    Listener,
    LogError,
    Message,
    Outgoing,
    Receipt,
    Topic,
)

_LONGEST_SESSION_SECONDS = 3_600  # librdkafka's own limit
_NOTICE_SECONDS = 2  # librdkafka looks at its session once a second


def _start(call: Callable[[], object]) -> Future[object]:
    """Run the call on a thread that can be left behind."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


class KafkaTransactionalConsumer:
    def __init__(
        self, log: KafkaLog, session_seconds: float = 10, stall_seconds: float = 60
    ) -> None:
        """We lose our place after a session of silence, or after a stall between two polls."""
        self._log, self._connection = log, log.connection
        self._events = self._connection.topic("events")
        if not session_seconds <= _LONGEST_SESSION_SECONDS:
            raise PaynopayError(
                f"--session-seconds cannot be over {_LONGEST_SESSION_SECONDS:,}, and a stock broker"
                " allows 6 to 900"
            )
        session_ms = round(session_seconds * 1000)
        self._quiet_seconds = min(session_seconds, TIMEOUT_SECONDS)
        self._consumer_settings = consumer_settings(self._connection) | {
            "group.id": self._connection.name,
            "enable.partition.eof": True,  # which tells how far the markers reach
            # Under an eager rebalance the group cannot move on in the middle of our commit
            # unless we are really gone, and our generation is fixed for the whole assignment.
            "group.protocol": "classic",
            "partition.assignment.strategy": "roundrobin",
            "session.timeout.ms": session_ms,
            "heartbeat.interval.ms": min(1_000, session_ms // 4),
            "max.poll.interval.ms": max(round(stall_seconds * 1000), session_ms),
            # By default, added partitions would go unnoticed for five minutes.
            "topic.metadata.refresh.interval.ms": session_ms,
            "metadata.max.age.ms": max(900_000, 3 * session_ms),
        }
        with translate_errors("setting up"):
            self._consumer = Consumer(self._consumer_settings)
        self._producer_settings = producer_settings(self._connection, TRANSACTIONS) | {
            "transactional.id": f"{self._connection.name}.{uuid.uuid4().hex}",
            "transaction.timeout.ms": session_ms,
        }
        self._producer: Producer | None = None
        self._direct: DirectProducer | None = None
        self._longest_silence_seconds = 0.75 * session_seconds  # less one heartbeat
        self._awake_at, self._in_doubt_until = time.monotonic(), 0.0
        self._in_transaction = False
        self._sending_offsets: Future[object] | None = None
        self._written: dict[tuple[Topic, int], int] = {}
        self._membership: object = None
        # Our own record: for a moment after a seek, the client still gives its old position.
        self._positions: dict[int, int] = {}
        self._rebalanced = self._unchecked = False

    def join(self, listener: Listener) -> None:
        self._listener, self._heard_at = listener, time.monotonic()
        self._consumer.subscribe(
            [self._events], on_assign=self._assigned, on_revoke=self._revoked, on_lost=self._lost
        )

    def follow(self, offsets: Mapping[int, int]) -> None:
        if offsets:
            self._check_partitions()
        self._positions = dict(offsets)
        with translate_errors("seeking"):
            self._consumer.assign([TopicPartition(self._events, *at) for at in offsets.items()])

    def poll(self, limit: int, wait_seconds: float) -> dict[int, list[Message]]:
        self._rebalanced = False
        self._note_awake()
        with translate_errors("reading events"):
            # `consume` with a timeout would wait to fill its batch.
            first = self._consumer.poll(wait_seconds)
            records = [] if first is None else [first, *self._consumer.consume(limit - 1, 0)]
        if records:
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > self._quiet_seconds:
            self._check_connected()
        self._check_partitions()
        batch: dict[int, list[Message]] = {}
        for record in () if self._rebalanced else records:
            number = record.partition() or 0
            if (error := record.error()) is None:
                batch.setdefault(number, []).append(as_message(record))
            elif error.code() == KafkaError._PARTITION_EOF:
                self._passed(number, record.offset() or 0)
            else:
                raise failure(error, "reading events")
        for number, messages in batch.items():
            self._passed(number, messages[-1][0] + 1)
        return batch

    def progress(self, partition: int) -> tuple[int, int] | None:
        place = TopicPartition(self._events, partition)
        with translate_errors("reading our position"):
            _, end = self._consumer.get_watermark_offsets(place, cached=True)
        if partition not in self._positions or end < 0:
            return None
        return self._positions[partition], end

    def reset(self) -> None:
        # A new producer with the same id makes the broker finish or abort what the old one left.
        # That is right after every kind of error, including those neither abortable nor fatal.
        if self._producer is not None:
            self._producer.purge(blocking=False)
        if self._direct:
            self._direct.close()
        self._in_transaction, self._producer, self._sending_offsets = False, None, None
        with translate_errors("starting transactions"):
            producer = Producer(self._producer_settings)
            producer.init_transactions(TIMEOUT_SECONDS)
        self._producer, self._direct = producer, DirectProducer(self._connection)

    def publish(self, topic: Topic, partition: int, messages: Sequence[Outgoing]) -> Receipt:
        assert self._direct
        if self._note_awake() < self._in_doubt_until:
            raise LogError("Kafka: this worker stood still for most of its session")
        return self._direct.send(topic, partition, messages)

    def send(self, topic: Topic, partition: int, messages: Sequence[Outgoing]) -> None:
        # Once the broker has the offsets, our last transaction is over. A message sent before that
        # is turned away, and librdkafka waits 20 ms to try again.
        self._await_offsets()
        name = self._connection.topic(topic)
        with translate_errors(f"writing to {name}"):
            last = partial(self._delivered, topic)
            produce_all(self._transaction(), name, partition, messages, last)

    def send_offsets(self, offsets: Mapping[int, Committed]) -> None:
        if (membership := self._membership) is None:
            raise LogError("Kafka: this worker is no longer in the group")
        places = [self._log.to_commit(*at) for at in offsets.items()]
        with translate_errors("committing offsets"):
            send = self._transaction().send_offsets_to_transaction
        self._sending_offsets = _start(partial(send, places, membership, TIMEOUT_SECONDS))

    def commit(self) -> dict[tuple[Topic, int], int]:
        self._await_offsets()
        with translate_errors("committing"):
            self._transaction().commit_transaction(TIMEOUT_SECONDS)
        self._in_transaction = False
        return self._written

    def close(self) -> None:
        self._consumer.close()
        self._producer = self._direct = None

    def _note_awake(self) -> float:
        """A frozen process still has events in hand, and takes a moment to learn that it is out."""
        now = time.monotonic()
        if now - self._awake_at > self._longest_silence_seconds:
            self._in_doubt_until = now + _NOTICE_SECONDS
        self._awake_at = now
        return now

    def _passed(self, partition: int, offset: int) -> None:
        if partition in self._positions:
            self._positions[partition] = max(self._positions[partition], offset)

    def _await_offsets(self) -> None:
        sending, self._sending_offsets = self._sending_offsets, None
        try:
            with translate_errors("committing offsets"):
                if sending:
                    sending.result(TIMEOUT_SECONDS)
        except TimeoutError:
            # librdkafka ignores its timeout if the group's coordinator has just gone away. The
            # call left behind can do no harm: nothing commits its transaction.
            self._producer = None
            raise LogError("Kafka: committing offsets failed: no answer") from None

    def _check_connected(self) -> None:
        """Start afresh if the brokers are lost for good, which looks like nothing to read."""
        try:
            self._consumer.list_topics(self._events, timeout=self._quiet_seconds)
        except KafkaException as error:
            self._listener.lost()
            self._consumer.close()
            self._consumer = Consumer(self._consumer_settings)
            self._membership, self._positions, self._unchecked = None, {}, False
            self.join(self._listener)
            raise failure(error.args[0], "reaching the brokers") from None
        self._heard_at = time.monotonic()

    def _check_partitions(self) -> None:
        """Refuse added partitions, which show up as a rebalance, before any is recovered."""
        if self._unchecked:
            self._log.check_partitions_unchanged()
            self._unchecked = False

    def _transaction(self) -> Producer:
        assert self._producer is not None
        if not self._in_transaction:
            self._producer.begin_transaction()
            self._in_transaction, self._written = True, {}
        return self._producer

    def _delivered(
        self, topic: Topic, error: KafkaError | None, record: confluent_kafka.Message
    ) -> None:
        if error is None and (offset := record.offset()) is not None:
            # The commit marker takes an offset too, and comes before our next message.
            self._written[topic, record.partition() or 0] = offset + 2

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._rebalanced = self._unchecked = True
        # Taken now, not at the commit: once we are thrown out it turns blank, and the broker lets
        # blank metadata through unfenced.
        membership = consumer.consumer_group_metadata()
        self._membership = membership if consumer.memberid() else None
        self._positions = {}
        consumer.assign([])
        self._listener.assigned([place.partition for place in partitions])

    def _revoked(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        self._rebalanced = True
        try:
            self._listener.revoked()  # our generation lasts until we ask to join again
        finally:
            self._membership = None

    def _lost(self, _consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        self._rebalanced, self._membership = True, None
        self._listener.lost()

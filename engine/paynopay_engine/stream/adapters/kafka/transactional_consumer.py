"""A worker's consumer and its transactional producer."""

import time
import uuid
from collections.abc import Mapping, Sequence
from functools import partial

import confluent_kafka
from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from paynopay_engine.stream.adapters.kafka.clients import (
    TIMEOUT_SECONDS,
    TRANSACTIONS,
    as_message,
    failure,
    member_settings,
    producer_settings,
    translate_errors,
)
from paynopay_engine.stream.adapters.kafka.direct import DirectProducer, produce_all
from paynopay_engine.stream.adapters.kafka.log import KafkaLog
from paynopay_engine.stream.adapters.kafka.transactional_producer import TransactionalProducer
from paynopay_engine.stream.log import (
    Committed,
    Listener,
    LogError,
    Message,
    Outgoing,
    Receipt,
    Topic,
)

_NOTICE_SECONDS = 2  # librdkafka looks at its session once a second


class KafkaTransactionalConsumer:
    def __init__(
        self, log: KafkaLog, session_seconds: float = 10, stall_seconds: float = 60
    ) -> None:
        """We lose our place after a session of silence, or after a stall between two polls."""
        self._log, self._connection = log, log.connection
        self._events = self._connection.topic("events")
        self._quiet_seconds = min(session_seconds, TIMEOUT_SECONDS)
        own = {"group.id": self._connection.name, "partition.assignment.strategy": "roundrobin"}
        self._consumer_settings = (
            member_settings(self._connection, session_seconds, stall_seconds=stall_seconds) | own
        )
        with translate_errors("setting up"):
            self._consumer = Consumer(self._consumer_settings)
        self._producer_settings = producer_settings(self._connection, TRANSACTIONS) | {
            "transactional.id": f"{self._connection.name}.{uuid.uuid4().hex}",
            "transaction.timeout.ms": round(session_seconds * 1000),
        }
        self._producer: TransactionalProducer | None = None
        self._direct: DirectProducer | None = None
        self._longest_silence_seconds = 0.75 * session_seconds  # less one heartbeat
        self._awake_at, self._in_doubt_until = time.monotonic(), 0.0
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
        if self._producer:
            self._producer.discard()
        if self._direct:
            self._direct.close()
        self._producer, self._written = None, {}
        self._producer = TransactionalProducer(self._producer_settings)
        self._direct = DirectProducer(self._connection)

    def publish(self, topic: Topic, partition: int, messages: Sequence[Outgoing]) -> Receipt:
        assert self._direct
        if self._note_awake() < self._in_doubt_until:
            raise LogError("Kafka: this worker stood still for most of its session")
        return self._direct.send(topic, partition, messages)

    def send(self, topic: Topic, partition: int, messages: Sequence[Outgoing]) -> None:
        assert self._producer
        name = self._connection.topic(topic)
        with translate_errors(f"writing to {name}"):
            last = partial(self._delivered, topic)
            produce_all(self._producer.transaction(), name, partition, messages, last)

    def send_offsets(self, offsets: Mapping[int, Committed]) -> None:
        if (membership := self._membership) is None:
            raise LogError("Kafka: this worker is no longer in the group")
        places = [self._log.to_commit(*at) for at in offsets.items()]
        assert self._producer
        self._producer.send_offsets(places, membership)

    def commit(self) -> dict[tuple[Topic, int], int]:
        assert self._producer
        self._producer.commit()
        written, self._written = self._written, {}
        return written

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

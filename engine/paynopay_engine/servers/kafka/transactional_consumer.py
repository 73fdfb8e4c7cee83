"""A worker's consumer and its transactional producer."""

import time
import uuid
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import groupby

import confluent_kafka
from confluent_kafka import KafkaError, KafkaException, TopicPartition

from paynopay_engine.servers.kafka.clients import (
    TIMEOUT_SECONDS,
    TRANSACTIONS,
    as_messages,
    failure,
    member_settings,
    producer_settings,
    translate_errors,
)
from paynopay_engine.servers.kafka.direct import DirectProducer, produce_all
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.member import GroupMember
from paynopay_engine.servers.kafka.reply_writer import ReplyWriter
from paynopay_engine.servers.kafka.transactional_producer import TransactionalProducer
from paynopay_engine.servers.log import (
    Committed,
    Listener,
    LogError,
    Message,
    Outgoing,
    Receipt,
    Topic,
)
from paynopay_engine.servers.source_messages import Place

_READING = "reading events"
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
        self._member = GroupMember(self._consumer_settings, "worker")
        self._producer_settings = producer_settings(self._connection, TRANSACTIONS) | {
            "transactional.id": f"{self._connection.name}.{uuid.uuid4().hex}",
            "transaction.timeout.ms": round(session_seconds * 1000),
        }
        self._producer: TransactionalProducer | None = None
        self._direct: DirectProducer | None = None
        self._replies = ReplyWriter(self._connection)
        self._longest_silence_seconds = 0.75 * session_seconds  # less one heartbeat
        self._awake_at, self._in_doubt_until = time.monotonic(), 0.0
        self._written: dict[tuple[Topic, int], int] = {}
        # Our own record: for a moment after a seek, the client still gives its old position.
        self._positions: dict[int, int] = {}
        self._unchecked = False

    def join(self, listener: Listener) -> None:
        self._listener, self._heard_at = listener, time.monotonic()
        self._member.join([self._events], self._assigned, listener.revoked, listener.lost)

    def follow(self, offsets: Mapping[int, int]) -> None:
        if offsets:
            self._check_partitions()
        self._positions = dict(offsets)
        self._member.follow({(self._events, number): at for number, at in offsets.items()})

    def poll(self, limit: int, wait_seconds: float) -> dict[int, list[Message]]:
        self._note_awake()
        if records := self._member.poll(limit, wait_seconds, _READING):
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > self._quiet_seconds:
            self._check_connected()
        self._check_partitions()
        batch: dict[int, list[Message]] = {}
        for partition, run in groupby(records, confluent_kafka.Message.partition):
            messages, reached = as_messages(list(run), _READING)
            if (number := partition or 0) in self._positions:
                self._positions[number] = max(self._positions[number], reached)
            if messages:
                batch.setdefault(number, []).extend(messages)
        return batch

    def progress(self, partition: int) -> tuple[int, int] | None:
        place = TopicPartition(self._events, partition)
        with translate_errors("reading our position"):
            _, end = self._member.consumer.get_watermark_offsets(place, cached=True)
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

    def reply(self, replies: Sequence[bytes]) -> None:
        if self._log.has_replies:
            self._replies.write(replies)

    def send(self, topic: Topic, partition: int, messages: Sequence[Outgoing]) -> None:
        assert self._producer
        name = self._connection.topic(topic)
        with translate_errors(f"writing to {name}"):
            last = partial(self._delivered, topic)
            produce_all(self._producer.transaction(), name, partition, messages, last)

    def send_offsets(self, offsets: Mapping[int, Committed]) -> None:
        places = [self._log.to_commit(*at) for at in offsets.items()]
        assert self._producer
        self._producer.send_offsets(places, self._member.metadata())

    def commit(self) -> dict[tuple[Topic, int], int]:
        assert self._producer
        self._producer.commit()
        written, self._written = self._written, {}
        return written

    def close(self) -> None:
        self._member.consumer.close()
        self._producer = self._direct = None

    def _note_awake(self) -> float:
        """A frozen process still has events in hand, and takes a moment to learn that it is out."""
        now = time.monotonic()
        if now - self._awake_at > self._longest_silence_seconds:
            self._in_doubt_until = now + _NOTICE_SECONDS
        self._awake_at = now
        return now

    def _check_connected(self) -> None:
        """Start afresh if the brokers are lost for good, which looks like nothing to read."""
        try:
            self._member.consumer.list_topics(self._events, timeout=self._quiet_seconds)
        except KafkaException as error:
            self._listener.lost()
            self._member.consumer.close()
            self._member = GroupMember(self._consumer_settings, "worker")
            self._positions, self._unchecked = {}, False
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

    def _assigned(self, places: list[Place]) -> None:
        self._positions, self._unchecked = {}, True
        self._listener.assigned([number for _, number in places])

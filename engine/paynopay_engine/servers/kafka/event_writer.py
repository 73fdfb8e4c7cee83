"""Writes events and unmapped messages in transactions."""

from collections import defaultdict
from collections.abc import Iterable

from confluent_kafka import TopicPartition

from paynopay_engine.servers.kafka.clients import (
    TRANSACTIONS,
    producer_settings,
    translate_errors,
)
from paynopay_engine.servers.kafka.direct import produce_all
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.transactional_producer import TransactionalProducer
from paynopay_engine.servers.log import Outgoing, partition_of


class EventWriter:
    """Making one fences any other of its name. Its calls raise LogError."""

    def __init__(self, log: KafkaLog, name: str, timeout_seconds: float) -> None:
        self._partitions = log.partitions
        self._events = log.connection.topic("events")
        self._unmapped = log.connection.topic("unmapped")
        own = {
            "transactional.id": name,
            "transaction.timeout.ms": round(timeout_seconds * 1000),
            "delivery.report.only.error": True,
        }
        settings = producer_settings(log.connection, TRANSACTIONS)
        self._producer = TransactionalProducer(settings | own)

    def commit(
        self,
        events: Iterable[tuple[str, bytes]],
        unmapped: Iterable[bytes],
        offsets: tuple[list[TopicPartition], object] | None = None,
    ) -> None:
        """Send each event to its account's partition. `offsets` come with a group's metadata."""
        outgoing = defaultdict[tuple[str, int], list[Outgoing]](list)
        for event in events:
            outgoing[self._events, partition_of(event[0], self._partitions)].append(event)
        outgoing[self._unmapped, 0] = [(None, record) for record in unmapped]
        if offsets:
            self._producer.send_offsets(*offsets)
        for (topic, partition), messages in outgoing.items():
            with translate_errors(f"writing to {topic}"):
                produce_all(self._producer.transaction(), topic, partition, messages)
        self._producer.commit()

    def discard(self) -> None:
        self._producer.discard()

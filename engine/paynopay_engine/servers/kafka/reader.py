"""Reads a partition from outside the group."""

import time
from typing import Self

from confluent_kafka import Consumer, TopicPartition

from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.clients import (
    TIMEOUT_SECONDS,
    Settings,
    as_messages,
    consumer_settings,
    next_records,
    translate_errors,
)
from paynopay_engine.servers.log import Message, Topic


def standalone_consumer(connection: Connection, settings: Settings) -> Consumer:
    """A consumer that names the group, as it must, but never joins it or commits."""
    own = {"retry.backoff.ms": 10} | consumer_settings(connection) | {"group.id": connection.name}
    with translate_errors("setting up"):
        return Consumer(own | settings)


class KafkaReader:
    def __init__(self, connection: Connection, settings: Settings | None = None) -> None:
        self._connection, self.position = connection, 0
        self._settings = {"enable.partition.eof": True} | (settings or {})
        self._consumer = standalone_consumer(connection, self._settings)

    def move_to(self, topic: Topic, partition: int, start: int) -> Self:
        self.position, self._place = start, (topic, partition)
        self._doing = f"reading {self._connection.topic(topic)}"
        self._consumer.assign([TopicPartition(self._connection.topic(topic), partition, start)])
        self._heard_at = time.monotonic()
        return self

    def read(self, limit: int) -> list[Message]:
        if records := next_records(self._consumer, limit, 0.01, self._doing):
            messages, reached = as_messages(records, self._doing)
            self.position, self._heard_at = max(self.position, reached), time.monotonic()
            return messages
        if time.monotonic() - self._heard_at > TIMEOUT_SECONDS:
            self.close()
            self._consumer = standalone_consumer(self._connection, self._settings)
            self.move_to(*self._place, self.position)
        return []

    def rest(self) -> None:
        """Stop fetching until the next move."""
        self._consumer.unassign()

    def close(self) -> None:
        self._consumer.close()

"""Reads a partition from outside the group."""

import time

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
    def __init__(self, connection: Connection, topic: Topic, partition: int, start: int) -> None:
        self.position = start
        self._connection, self._place = connection, (connection.topic(topic), partition)
        self._doing = f"reading {connection.topic(topic)}"
        self._connect()

    def read(self, limit: int) -> list[Message]:
        if records := next_records(self._consumer, limit, 0.01, self._doing):
            messages, reached = as_messages(records, self._doing)
            self.position, self._heard_at = max(self.position, reached), time.monotonic()
            return messages
        if time.monotonic() - self._heard_at > TIMEOUT_SECONDS:
            self.close()
            self._connect()
        return []

    def close(self) -> None:
        self._consumer.close()

    def _connect(self) -> None:
        self._consumer = standalone_consumer(self._connection, {"enable.partition.eof": True})
        self._consumer.assign([TopicPartition(*self._place, self.position)])
        self._heard_at = time.monotonic()

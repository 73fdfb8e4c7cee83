"""Reads a partition from outside the group."""

import time

from confluent_kafka import Consumer, KafkaError, TopicPartition

from paynopay_engine.stream.adapters.kafka.clients import (
    TIMEOUT_SECONDS,
    Settings,
    as_message,
    consumer_settings,
    failure,
    translate_errors,
)
from paynopay_engine.stream.connection import Connection
from paynopay_engine.stream.log import Message, Topic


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
        messages = []
        with translate_errors(self._doing):
            first = self._consumer.poll(0.01)
            records = [] if first is None else [first, *self._consumer.consume(limit - 1, 0)]
        if records:
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > TIMEOUT_SECONDS:
            self.close()
            self._connect()
        for record in records:
            error = record.error()
            if error is None:
                messages.append(as_message(record))
                self.position = messages[-1][0] + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                self.position = max(self.position, record.offset() or 0)
            else:
                raise failure(error, self._doing)
        return messages

    def close(self) -> None:
        self._consumer.close()

    def _connect(self) -> None:
        self._consumer = standalone_consumer(self._connection, {"enable.partition.eof": True})
        self._consumer.assign([TopicPartition(*self._place, self.position)])
        self._heard_at = time.monotonic()

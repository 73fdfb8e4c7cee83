"""Writes messages at once, outside any transaction, and says where they landed."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import get_args

from confluent_kafka import KafkaError, Message, Producer

from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.clients import (
    AT_ONCE,
    TIMEOUT_SECONDS,
    failure,
    producer_settings,
    translate_errors,
)
from paynopay_engine.servers.log import Outgoing, Receipt, Topic

OnDelivery = Callable[[KafkaError | None, Message], None]


def produce_all(
    producer: Producer,
    topic: str,
    partition: int,
    messages: Sequence[Outgoing],
    last: OnDelivery | None = None,
) -> None:
    """Queue messages, and have `last` hear of the last. A full queue empties, if only by expiry."""
    produce, final = producer.produce, len(messages) - 1
    for number, (key, value) in enumerate(messages):
        while True:
            try:
                if number < final or not last:
                    produce(topic, value, key, partition)
                else:
                    produce(topic, value, key, partition, last)
                break
            except BufferError:
                producer.poll(0.01)


class DirectProducer:
    """One thread may send while another waits for receipts. After a failure it is of no use."""

    def __init__(self, connection: Connection) -> None:
        self._names = {topic: connection.topic(topic) for topic in get_args(Topic)}
        own = {
            "delivery.timeout.ms": TIMEOUT_SECONDS * 1_000,
            "enable.gapless.guarantee": True,  # so the last message's receipt stands for all
            "log_level": 3,  # or it warns on every run that the guarantee is experimental
        }
        with translate_errors("setting up"):
            self._producer = Producer(producer_settings(connection, AT_ONCE) | own)

    def send(self, topic: Topic, partition: int, messages: Sequence[Outgoing]) -> Receipt:
        reports: list[tuple[KafkaError | None, Message]] = []
        name = self._names[topic]
        with translate_errors(f"writing to {name}"):
            produce_all(self._producer, name, partition, messages, lambda *it: reports.append(it))
        return partial(self._await, name, reports)

    def close(self) -> None:
        self._producer.purge(blocking=False)

    def _await(self, name: str, reports: list[tuple[KafkaError | None, Message]]) -> int:
        with translate_errors(f"writing to {name}"):
            while not reports:
                self._producer.poll(0.01)
        error, record = reports[0]
        if error:
            raise failure(error, f"writing to {name}")
        return (record.offset() or 0) + 1

"""What the console needs of the topics: to read them, to know them again, and to add an event."""

from dataclasses import dataclass, field
from typing import Protocol
from uuid import uuid4

from confluent_kafka import TopicCollection
from confluent_kafka.admin import AdminClient

from paynopay_engine.stream.adapters.kafka.clients import (
    TIMEOUT_SECONDS,
    client_settings,
    translate_errors,
)
from paynopay_engine.stream.adapters.kafka.log import KafkaLog
from paynopay_engine.stream.adapters.kafka.publisher import KafkaPublisher
from paynopay_engine.stream.adapters.memory import MemoryLog
from paynopay_engine.stream.connection import Connection
from paynopay_engine.stream.log import TOPICS, Log


class Topics(Protocol):
    def open(self) -> Log: ...

    def identity(self) -> str:
        """Return a text that changes when a topic is made anew."""

    def send(self, account_id: str, event: bytes) -> None:
        """Publish an event, and return once the events topic has it."""


class KafkaTopics:
    def __init__(self, connection: Connection) -> None:
        self._log = KafkaLog(connection)
        self._idle: list[KafkaPublisher] = []
        self._names = [connection.topic(topic) for topic in TOPICS]
        with translate_errors("setting up"):
            self._admin = AdminClient(client_settings(connection))

    def open(self) -> Log:
        self._log = KafkaLog(self._log.connection).open(create=False)
        self._idle = []  # the number of partitions may have changed
        return self._log

    def identity(self) -> str:
        with translate_errors("describing the topics"):
            asked = TopicCollection(self._names)
            answers = self._admin.describe_topics(asked, request_timeout=TIMEOUT_SECONDS)
            found = [answers[name].result() for name in self._names]
        return " ".join(f"{t.name}:{t.topic_id}:{len(t.partitions)}" for t in found)

    def send(self, account_id: str, event: bytes) -> None:
        # No publisher is shared or outlives a failure, so each officer hears only of their own.
        idle = self._idle
        try:
            publisher = idle.pop()
        except IndexError:
            publisher = KafkaPublisher(self._log)
        publisher.send(account_id, event)
        publisher.flush()
        idle.append(publisher)


@dataclass
class MemoryTopics:
    """The topics in memory, to be followed on the worker's thread. Any thread may send."""

    log: MemoryLog
    id: str = field(default_factory=lambda: uuid4().hex)

    def open(self) -> Log:
        return self.log

    def identity(self) -> str:
        return self.id

    def send(self, account_id: str, event: bytes) -> None:
        self.log.send(account_id, event)

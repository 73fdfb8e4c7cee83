"""What the console needs of the topics: to read them, to know them again, and to add an event."""

from dataclasses import dataclass, field
from typing import Protocol
from uuid import uuid4

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.halts import Halts
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.publisher import KafkaPublisher
from paynopay_engine.servers.log import Log, LogError
from paynopay_engine.servers.memory import MemoryLog

_SEND_SECONDS = 10  # an officer is waiting


class Topics(Protocol):
    """Call `open` first. Only `send` may be called from more than one thread."""

    name: str

    def open(self) -> Log: ...

    def identity(self) -> str:
        """Return a text that changes when a topic is made anew."""

    def has_workers(self) -> bool:
        """Say whether any is in the group. In doubt, there is."""

    def is_halted(self) -> bool:
        """Say whether payments into overdraft are. In doubt, they are not."""

    def send(self, account_id: str, event: bytes) -> None:
        """Publish an event, and return once the events topic has it."""


class KafkaTopics:
    """Asks nothing of Kafka until `open`, so that a console can start in an outage."""

    _log: KafkaLog

    def __init__(self, connection: Connection) -> None:
        self.name, self._connection = connection.name, connection
        self._idle: list[KafkaPublisher] = []

    def open(self) -> Log:
        self._log = KafkaLog(self._connection).open(create=False)
        self._halts = Halts(self._log)
        self._idle = []  # the number of partitions may have changed
        return self._log

    def identity(self) -> str:
        return f"{self._log.partitions} {self._log.identity()}"

    def has_workers(self) -> bool:
        try:
            return self._log.has_workers(timeout_seconds=2)
        except LogError:  # every broker is asked, and the topics may not need the one that failed
            return True

    def is_halted(self) -> bool:
        try:
            return self._log.has("halts") and self._halts.is_halted()
        except PaynopayError:  # the pages can do without, as they must if we lack the grant
            return False

    def send(self, account_id: str, event: bytes) -> None:
        # No publisher is shared or outlives a failure, so each officer hears only of their own.
        idle = self._idle
        try:
            publisher = idle.pop()
        except IndexError:
            publisher = KafkaPublisher(self._log, _SEND_SECONDS)
        publisher.send(account_id, event)
        publisher.flush()
        idle.append(publisher)


@dataclass
class MemoryTopics:
    """The topics in memory, to be followed on the worker's thread."""

    log: MemoryLog
    id: str = field(default_factory=lambda: uuid4().hex)
    name: str = "memory"

    def open(self) -> Log:
        return self.log

    def identity(self) -> str:
        return self.id

    def has_workers(self) -> bool:
        return bool(self.log.consumers)

    def is_halted(self) -> bool:
        return Halts(self.log).is_halted()

    def send(self, account_id: str, event: bytes) -> None:
        self.log.send(account_id, event)

"""A log and a store in memory, for the demo and for simulating faults.

They keep the behaviour that delivery depends on: markers take offsets, an open transaction hides
what follows it, and a consumer from an earlier generation cannot commit.
"""

import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args
from uuid import uuid4

import msgspec

from paynopay_engine.servers.gateway import Hear, Landed, workers_write_to
from paynopay_engine.servers.log import (
    TOPICS,
    Committed,
    Listener,
    LogError,
    LogIdentity,
    Message,
    Outgoing,
    Receipt,
    ReleaseTopic,
    Topic,
    partition_of,
    read_until,
)
from paynopay_engine.servers.store import (
    Checkpoint,
    Expected,
    UnexpectedCheckpointError,
    parse_checkpoint,
)


@dataclass(eq=False)
class Transaction:
    state: Literal["open", "committed", "aborted"] = "open"
    touched: set[tuple[Topic, int]] = field(default_factory=set)
    offsets: dict[int, Committed] = field(default_factory=dict)


_PLAIN, _MARKER = Transaction("committed"), Transaction("aborted")


class MemoryLog:
    shadow = False

    def __init__(self, partitions: int, clock: Callable[[], float] = time.time) -> None:
        self.partitions = partitions
        self.records: dict[tuple[Topic, int], list[tuple[float, bytes, Transaction]]] = {
            (topic, n): [] for topic in get_args(Topic) for n in range(partitions)
        }
        self.offsets: dict[int, int] = {}
        self._answers_from: dict[int, int | None] = {}
        self.open: set[Transaction] = set()
        self.consumers: list[MemoryTransactionalConsumer] = []
        self.generation = 0
        self.ids = LogIdentity("memory", {topic: uuid4().hex for topic in TOPICS})
        self._clock, self._appending = clock, threading.Lock()

    def identity(self) -> LogIdentity:
        return self.ids

    def send(self, account_id: str | None, event: bytes) -> None:
        partition = 0 if account_id is None else partition_of(account_id, self.partitions)
        self.append("events", partition, event)

    def broadcast(self, event: bytes) -> None:
        for partition in range(self.partitions):
            self.append("events", partition, event)

    def flush(self) -> None:
        """What was sent is already in the log."""

    def write(self, topic: ReleaseTopic, messages: Iterable[bytes]) -> None:
        for message in messages:
            self.append(topic, 0, message)

    def append(
        self, topic: Topic, partition: int, value: bytes, within: Transaction = _PLAIN
    ) -> int:
        """Add a message, from any thread, and return its offset."""
        with self._appending:
            (records := self.records[topic, partition]).append((self._clock(), value, within))
            return len(records) - 1

    def end(self, transaction: Transaction, state: Literal["committed", "aborted"]) -> None:
        self.open.remove(transaction)
        transaction.state = state
        if state == "committed":
            for partition, place in transaction.offsets.items():
                self.offsets[partition] = place.offset
                self._answers_from[partition] = place.answers
        for topic, partition in transaction.touched:
            self.append(topic, partition, b"", _MARKER)

    def expel(self, consumer: "MemoryTransactionalConsumer") -> None:
        if consumer in self.consumers:
            self.consumers.remove(consumer)
            self.generation += 1

    def spans(self, partition: int) -> dict[Topic, range]:
        return {topic: self.span(topic, partition) for topic in TOPICS}

    def span(self, topic: Topic, partition: int) -> range:
        return range(len(self.records[topic, partition]))

    def committed(self, partition: int) -> int | Literal["pending"] | None:
        if any(partition in transaction.offsets for transaction in self.open):
            return "pending"
        return self.offsets.get(partition)

    def answers(self, partition: int) -> range | None:
        return None if self.shadow else self.span("answers", partition)

    def last_committed(self, partition: int) -> Committed:
        return Committed(self.offsets.get(partition, 0), self._answers_from.get(partition))

    def reader(self, topic: Topic, partition: int, start: int) -> "MemoryReader":
        return MemoryReader(self.records[topic, partition], start)


@dataclass
class MemoryReader:
    records: list[tuple[float, bytes, Transaction]]
    position: int

    def read(self, limit: int) -> list[Message]:
        messages: list[Message] = []
        while self.position < len(self.records) and len(messages) < limit:
            taken_at, value, transaction = self.records[self.position]
            if transaction.state == "open":
                break
            if transaction.state == "committed":
                messages.append((self.position, taken_at, value))
            self.position += 1
        return messages

    def close(self) -> None:
        """There is no connection to close."""


class MemoryTransactionalConsumer:
    def __init__(self, log: MemoryLog) -> None:
        self._log = log
        self._generation: int | None = None
        self._readers: dict[int, MemoryReader] = {}
        self._transaction: Transaction | None = None

    def join(self, listener: Listener) -> None:
        self._listener = listener

    def follow(self, offsets: Mapping[int, int]) -> None:
        self._readers = {n: self._log.reader("events", n, at) for n, at in offsets.items()}

    def poll(self, limit: int, wait_seconds: float) -> dict[int, list[Message]]:
        if self._generation != self._log.generation:
            self._rebalance()
            return {}
        share = max(1, limit // max(1, len(self._readers)))
        batch = {}
        for number, reader in self._readers.items():
            if found := reader.read(min(share, limit)):
                batch[number] = found
                limit -= len(found)
        return batch

    def progress(self, partition: int) -> tuple[int, int] | None:
        reader = self._readers.get(partition)
        return (reader.position, len(reader.records)) if reader else None

    def reset(self) -> None:
        if self._transaction in self._log.open:
            self._log.end(self._transaction, "aborted")
        self._transaction = None

    def publish(self, topic: Topic, partition: int, messages: Sequence[Outgoing]) -> Receipt:
        *_, last = (self._log.append(topic, partition, value) for _, value in messages)
        return lambda: last + 1

    def reply(self, replies: Sequence[bytes]) -> None:
        for reply in replies:
            self._log.append("replies", 0, reply)

    def send(self, topic: Topic, partition: int, messages: Sequence[Outgoing]) -> None:
        transaction = self._begin()
        transaction.touched.add((topic, partition))
        for _, value in messages:
            self._log.append(topic, partition, value, transaction)

    def send_offsets(self, offsets: Mapping[int, Committed]) -> None:
        self._fence()
        self._begin().offsets.update(offsets)

    def commit(self) -> dict[tuple[Topic, int], int]:
        transaction, self._transaction = self._begin(), None
        self._log.end(transaction, "committed")
        return {place: len(self._log.records[place]) for place in transaction.touched}

    def close(self) -> None:
        self._log.expel(self)

    def _fence(self) -> None:
        if self._generation != self._log.generation:
            raise LogError("the group has moved on")

    def _begin(self) -> Transaction:
        if self._transaction is None:
            self._transaction = Transaction()
            self._log.open.add(self._transaction)
        if self._transaction.state != "open":
            raise LogError("the transaction timed out")
        return self._transaction

    def _rebalance(self) -> None:
        log, self._readers = self._log, {}
        if self in log.consumers:
            self._listener.revoked()
        elif self._generation is not None:
            self._listener.lost()
        if self not in log.consumers:
            log.consumers.append(self)
            log.generation += 1
        self._generation = log.generation
        self._listener.assigned(
            range(log.consumers.index(self), log.partitions, len(log.consumers))
        )


class MemoryGateway:
    problem = None

    def __init__(self, log: MemoryLog) -> None:
        self.log = log
        self._readers = [
            (topic, log.reader(topic, number, log.span(topic, number).stop))
            for topic, number in workers_write_to(log)
        ]

    def send(self, partition: int, account_id: str, event: bytes, landed: Landed) -> None:
        landed(self.log.append("events", partition, event))

    def fetch(self, topic: Topic, partition: int, span: range, deadline: float) -> list[Message]:
        reader = self.log.reader(topic, partition, span.start)
        return list(read_until(reader, span.stop, topic, deadline))

    def run(self, hear: Hear, stop: threading.Event) -> None:
        while not stop.wait(0.005):
            for topic, reader in self._readers:
                for _, _, data in reader.read(2_000):
                    hear(topic, data)


@dataclass
class _Stored:
    offset: Expected = None
    checkpoint: bytes | None = None
    accounts: dict[str, bytes] = field(default_factory=dict)


class MemoryStore:
    def __init__(self) -> None:
        self.partitions: dict[int, _Stored] = {}

    def checkpoint(self, partition: int) -> Checkpoint | None:
        data = self.partitions.get(partition, _Stored()).checkpoint
        return None if data is None else parse_checkpoint(data)

    def read(
        self, wanted: Mapping[int, tuple[Expected, Sequence[str]]]
    ) -> dict[int, list[bytes | None]]:
        return {
            partition: list(map(self._matching(partition, expected).accounts.get, ids))
            for partition, (expected, ids) in wanted.items()
        }

    def write(
        self,
        partition: int,
        expected: Expected,
        checkpoint: Checkpoint,
        accounts: Mapping[str, bytes],
    ) -> None:
        stored = self._matching(partition, expected)
        stored.offset = checkpoint.offsets["events"]
        stored.checkpoint = msgspec.json.encode(checkpoint)
        for account_id, data in accounts.items():
            if data:
                stored.accounts[account_id] = data
            else:
                stored.accounts.pop(account_id, None)

    def _matching(self, partition: int, expected: Expected) -> _Stored:
        stored = self.partitions.setdefault(partition, _Stored())
        if stored.offset != expected:
            raise UnexpectedCheckpointError(partition)
        return stored

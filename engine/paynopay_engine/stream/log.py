"""What the worker needs of Kafka."""

import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Literal, Protocol

from confluent_kafka import murmur2

from paynopay_contracts.errors import PaynopayError

Topic = Literal["events", "decisions", "rejects"]
TOPICS: tuple[Topic, ...] = ("events", "decisions", "rejects")
OUTPUTS: tuple[Topic, ...] = ("decisions", "rejects")

_PATIENCE_SECONDS = 90

Message = tuple[int, float, bytes]  # offset, when the broker took it, value
Outgoing = tuple[str | None, bytes]  # key, value


class LogError(PaynopayError):
    """The broker refused or did not answer. What was asked may or may not have happened."""


def partition_of(account_id: str, partitions: int) -> int:
    """Where Kafka's Java client puts this key."""
    return murmur2(account_id.encode(), partitions)


class Reader(Protocol):
    """Reads one partition's committed messages, outside any group."""

    # Everything before it has been returned. It passes the markers that transactions leave, and
    # waits at an open transaction.
    position: int

    def read(self, limit: int) -> list[Message]: ...

    def close(self) -> None: ...


class Log(Protocol):
    partitions: int
    shadow: bool  # the outputs are a challenger's, beside those of the live workers

    def spans(self, partition: int) -> dict[Topic, range]:
        """The offsets that each topic holds, open transactions included."""

    def committed(self, partition: int) -> int | Literal["pending"] | None:
        """The group's offset on the events: pending while an open transaction holds one."""

    def reader(self, topic: Topic, partition: int, start: int) -> Reader: ...


class Listener(Protocol):
    """Told of rebalances, from inside `Member.poll`. Each takes all partitions away first."""

    def assigned(self, partitions: Sequence[int]) -> None: ...

    def revoked(self) -> None: ...

    def lost(self) -> None: ...


class Member(Protocol):
    """One worker's place in the group, and its transactions."""

    def join(self, listener: Listener) -> None: ...

    def follow(self, offsets: Mapping[int, int]) -> None:
        """Deliver just these partitions from these offsets. A rebalance stops them all."""

    def poll(self, limit: int, wait_seconds: float) -> dict[int, list[Message]]:
        """Messages by partition; none from a call in which the listener was told something."""

    def progress(self, partition: int) -> tuple[int, int] | None:
        """The next offset to deliver, past any markers, and the partition's end, if known."""

    def reset(self) -> None:
        """Settle our last transaction, however it ended, and get ready for new ones."""

    def send(self, topic: Topic, partition: int, messages: Sequence[Outgoing]) -> None: ...

    def send_offsets(self, offsets: Mapping[int, int]) -> None:
        """Once a transaction, and perhaps without waiting. It is refused, here or at the commit,
        if the group has moved on since the assignment under which we read."""

    def commit(self) -> dict[tuple[Topic, int], int]:
        """For each partition written to, an offset after these messages and before any to come."""

    def close(self) -> None: ...


def settled_offset(log: Log, partition: int) -> int | None:
    for _ in range(300):
        if (committed := log.committed(partition)) != "pending":
            return committed
        time.sleep(0.1)
    raise LogError(f"partition {partition}: the group's offset is held by an open transaction")


class Patience:
    """Ends a blocking read that has long stood still."""

    def __init__(self, place: str) -> None:
        self._place, self._moved_at = place, time.monotonic()

    def check(self, moved: bool) -> None:
        if moved:
            self._moved_at = time.monotonic()
        elif time.monotonic() - self._moved_at > _PATIENCE_SECONDS:
            raise LogError(
                f"{self._place} gave nothing for {_PATIENCE_SECONDS} s:"
                " a broker is down, or a transaction was left open"
            )


def read_span(
    log: Log, topic: Topic, partition: int, span: range
) -> Generator[Message, None, None]:
    """The committed messages at these offsets. It waits out any open transaction among them."""
    if not span:
        return
    with closing(log.reader(topic, partition, span.start)) as reader:
        patience = Patience(f"partition {partition} of the {topic}")
        while (position := reader.position) < span.stop:
            yield from (message for message in reader.read(2_000) if message[0] < span.stop)
            patience.check(reader.position > position)


def messages_of(log: Log, topic: Topic) -> Iterator[tuple[int, Message]]:
    """All that a topic holds now, each message with its partition."""
    spans = [log.spans(partition)[topic] for partition in range(log.partitions)]
    for partition, span in enumerate(spans):
        yield from ((partition, message) for message in read_span(log, topic, partition, span))

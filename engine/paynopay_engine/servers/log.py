"""What the worker needs of Kafka.

A call that blocks gives up within seconds. Any that raises LogError, which may pass, raises
DeniedError when a permission is missing.
"""

import time
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from math import inf
from typing import Literal, NamedTuple, Protocol

import msgspec
from confluent_kafka import murmur2

from paynopay_contracts.errors import PaynopayError

# These have one partition each and expire nothing, as a worker reads each from its start.
ReleaseTopic = Literal["bundles", "halts"]
Topic = Literal[
    "events", "decisions", "charges", "rejects", "answers", "replies", "unmapped", ReleaseTopic
]
LaterTopic = Literal["answers", "charges"]  # with a partition for each of the events', but newer
# Those that state rests on. The answers are outside transactions, and a deployment may lack them.
TOPICS: tuple[Topic, ...] = ("events", "decisions", "charges", "rejects")
RELEASE_TOPICS: tuple[ReleaseTopic, ...] = ("bundles", "halts")
OUTPUTS: tuple[Topic, ...] = ("decisions", "charges", "rejects")
# Those that every deployment has. One that no worker from 0.12 on has served has no charges.
FIRST_TOPICS: tuple[Topic, ...] = ("events", "decisions", "rejects")

ADDED_PARTITIONS = (
    "Adding partitions moves accounts: start again under a new --name, and carry the state over"
    " with `paynopay state backup` and `state import --from-backup`."
)
_PATIENCE_SECONDS = 90
_LONGEST_STRETCH = 200_000

Message = tuple[int, float, bytes]  # offset, when the broker took it, value
Outgoing = tuple[str | None, bytes]  # key, value
# Waits until the broker has some messages, and gives the offset after them. Raises LogError.
Receipt = Callable[[], int]


class LogIdentity(msgspec.Struct, frozen=True):
    """The ids that Kafka gave a cluster and its topics. A topic that is made anew has another."""

    cluster: str
    topics: dict[Topic, str]


class Committed(NamedTuple):
    """The group's place in one partition."""

    offset: int  # of the next event
    answers: int | None = None  # no first answer to that event or a later one lies before this


class MissingTopicError(PaynopayError):
    """A topic does not exist, and was not to be made."""


class DeniedError(PaynopayError):
    """A grant is missing."""


class LogError(PaynopayError):
    """The broker refused or did not answer. What was asked may or may not have happened."""


def partition_of(account_id: str, partitions: int) -> int:
    """Return the partition in which Kafka's Java client puts this key."""
    return murmur2(account_id.encode(), partitions)


class Reader(Protocol):
    """Reads one partition's committed messages, outside any group."""

    # Everything before it has been returned. It passes the markers that transactions leave, and
    # waits at an open transaction.
    position: int

    def read(self, limit: int) -> list[Message]:
        """Return the next messages, if any. Polled; waits about 10 ms at most; raises LogError."""

    def close(self) -> None:
        """Let the connection go. Called last; blocks briefly; does not raise."""


class Log(Protocol):
    """The topics and the group's offsets, seen from outside the group."""

    partitions: int
    shadow: bool  # the outputs are a challenger's, beside those of the live workers

    def identity(self) -> LogIdentity:
        """Ask which cluster and topics these are. Blocks for the answer; raises LogError."""

    def spans(self, partition: int) -> dict[Topic, range]:
        """Return the offsets that each topic holds, open transactions included.

        Called before reading. Blocks for the broker's answer; raises LogError.
        """

    def span(self, topic: Topic, partition: int) -> range:
        """Do what `spans` does for any one topic."""

    def committed(self, partition: int) -> int | Literal["pending"] | None:
        """Return the group's offset on the events, or pending while a transaction holds one.

        Polled before `spans`. Blocks for a quarter of a second at most; raises LogError, or
        PaynopayError if the offset was committed for another number of partitions.
        """

    def answers(self, partition: int) -> range | None:
        """Return the offsets that the answers topic holds, or None for a shadow, which has none.

        Called before reading. Blocks for the broker's answer; raises LogError or MissingTopicError.
        """

    def last_committed(self, partition: int) -> Committed:
        """Return the group's place, whatever is pending. Blocks for the answer; raises LogError."""

    def reader(self, topic: Topic, partition: int, start: int) -> Reader:
        """Open a reader, which the caller must close. Does not block; its reads report faults."""

    def write(self, topic: ReleaseTopic, messages: Iterable[bytes]) -> None:
        """Add messages, outside any transaction. Blocks until each has landed; raises LogError."""


class Listener(Protocol):
    """Hears of rebalances, inside `TransactionalConsumer.poll`, which passes on what it raises.

    Each rebalance takes all partitions away first.
    """

    def assigned(self, partitions: Sequence[int]) -> None:
        """Take these partitions, at the end of a rebalance. Must not block."""

    def revoked(self) -> None:
        """Give up all partitions, as a rebalance starts. May block, to commit and save them."""

    def lost(self) -> None:
        """Drop all partitions unsaved, as others may have them. May block on a commit."""


class Transactions(Protocol):
    """A worker's transactions. They may run on another thread than its consumer."""

    def send(self, topic: Topic, partition: int, messages: Sequence[Outgoing]) -> None:
        """Queue one or more messages in the transaction, beginning one if need be.

        Called before `commit`. Blocks only until the broker has the offsets; raises LogError.
        """

    def send_offsets(self, offsets: Mapping[int, Committed]) -> None:
        """Add the group's next offsets to the transaction, beginning one if need be.

        Called once a transaction. Does not block. If the group has moved on since the assignment
        under which we read, this or a later call in the transaction raises LogError.
        """

    def commit(self) -> dict[tuple[Topic, int], int]:
        """Commit, and return where our next messages can start in each partition written to.

        Called after `send_offsets`. Blocks; raises LogError, and may then have committed or not.
        """


class TransactionalConsumer(Transactions, Protocol):
    """One worker's place in the group.

    After a LogError, call `reset` before the next transaction. Neither it nor `close` may run
    beside one.
    """

    def join(self, listener: Listener) -> None:
        """Ask to join the group. Called first; does not block; `poll` reports faults."""

    def follow(self, offsets: Mapping[int, int]) -> None:
        """Deliver just these partitions from these offsets, until a rebalance stops them all.

        Called as each recovery ends. May block to check the partition count, and raises
        PaynopayError if that has changed; otherwise raises LogError.
        """

    def poll(self, limit: int, wait_seconds: float) -> dict[int, list[Message]]:
        """Return messages by partition, or none if the listener was told something.

        Called at every step. Waits for the first message only, but after a rebalance or a long
        silence it also blocks to ask the broker. Raises as `follow` does.
        """

    def progress(self, partition: int) -> tuple[int, int] | None:
        """Return the next offset to deliver, past any markers, and the partition's end, if known.

        Called once a second. Does not block; raises LogError.
        """

    def reset(self) -> None:
        """Settle our last transaction, however it ended, and get ready for new ones.

        Called at the start and after each fault. Blocks; raises LogError.
        """

    def publish(self, topic: Topic, partition: int, messages: Sequence[Outgoing]) -> Receipt:
        """Write one or more messages at once, outside any transaction.

        Called as events are decided. Blocks only while its queue is full. Raises LogError, also if
        we have lately been silent for so long that another worker may have our partitions.
        """

    def reply(self, replies: Sequence[bytes]) -> None:
        """Write to the API at once. Does not block or raise: a caller who gets none asks again."""

    def close(self) -> None:
        """Leave the group. Called last; blocks while it leaves; does not raise."""


def settled_offset(log: Log, partition: int) -> int | None:
    for _ in range(300):
        if (committed := log.committed(partition)) != "pending":
            return committed
        time.sleep(0.1)
    raise LogError(f"partition {partition}: the group's offset is held by an open transaction")


def has_been_served(log: Log, partition: int) -> bool:
    """Say whether workers have taken any event of a partition, so that it must have state."""
    spans = log.spans(partition)
    return bool(settled_offset(log, partition)) or any(spans[topic].stop for topic in OUTPUTS)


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
    """Yield the committed messages at these offsets, waiting out any open transaction."""
    if span:
        with closing(log.reader(topic, partition, span.start)) as reader:
            yield from read_until(reader, span.stop, f"partition {partition} of the {topic}")


def read_until(reader: Reader, stop: int, place: str, deadline: float = inf) -> Iterator[Message]:
    """Raises TimeoutError if the monotonic clock passes the deadline first."""
    patience = Patience(place)
    while (position := reader.position) < stop:
        if time.monotonic() > deadline:
            raise TimeoutError
        yield from (one for one in reader.read(min(2_000, stop - position)) if one[0] < stop)
        patience.check(reader.position > position)


def stretches_back(span: range, length: int) -> Iterator[range]:
    """Cut a span into ever longer stretches, the last first, to search a topic from its end."""
    while span:
        yield span[-length:]
        span, length = span[:-length], min(8 * length, _LONGEST_STRETCH)


def messages_of(log: Log, topic: Topic) -> Iterator[tuple[int, Message]]:
    """Yield all that a topic holds now, each message with its partition."""
    spans = [log.span(topic, partition) for partition in range(log.partitions)]
    for partition, span in enumerate(spans):
        yield from ((partition, message) for message in read_span(log, topic, partition, span))

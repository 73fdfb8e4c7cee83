"""The join of a partition's events to their outputs: the decisions, charges and rejects
that they caused.

Each output names its event's offset, and workers write them in the events' order. So an event has
all its outputs once each output topic has shown a later event's, or has been read to its end.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Self, TypeVar

import msgspec

from paynopay_contracts.charges import parse_charge
from paynopay_contracts.decisions import Reject, parse_decision, parse_reject
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core import Output
from paynopay_engine.servers.log import TOPICS, Log, Message, Patience, Reader, Topic

Parsed = TypeVar("Parsed")

_CHUNK = 2_000
_PARSERS: dict[Topic, Callable[[bytes], Output]]
_PARSERS = {"decisions": parse_decision, "charges": parse_charge, "rejects": parse_reject}


class UnreadableOutputError(PaynopayError):
    """An output topic holds a message that is not ours."""


def parse_output(
    parse: Callable[[bytes], Parsed], topic: Topic, partition: int, message: Message
) -> Parsed:
    try:
        return parse(message[2])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise UnreadableOutputError(
            f"partition {partition}: offset {message[0]} of the {topic} topic was not written by"
            f" this release ({error}). Only workers may write there; if a newer one did, upgrade."
        ) from None


class Joined(msgspec.Struct, gc=False):
    """One offset of the events topic, with its decisions, its charges and then its rejects."""

    offset: int
    event: Message | None = None  # None if it has expired, or was taken before these outputs came
    outputs: list[tuple[float, Output]] = []  # each after when the broker took it

    @property
    def rejected(self) -> bool:
        return any(isinstance(output, Reject) for _, output in self.outputs)


@dataclass
class _Backlog:
    """One topic's messages that were read and not yet taken, each after its event's offset."""

    position: int
    end: int = 0
    reader: Reader | None = None
    waiting: deque[tuple[int, Message, Output | None]] = field(default_factory=deque)
    latest: int = -1  # the highest of those offsets so far

    @property
    def complete_before(self) -> int:
        return sys.maxsize if self.position >= self.end else self.latest


class Join:
    """Reads the events in step with some output topics, each from its offset in `starts`.

    Say how far with `up_to`. Then iterate, or call `read` and `take` in turn, which never block.
    """

    def __init__(self, log: Log, partition: int, starts: Mapping[Topic, int]) -> None:
        self._log, self._partition = log, partition
        self._backlogs = {topic: _Backlog(starts[topic]) for topic in TOPICS if topic in starts}
        self.reached = self.end = 0  # offsets of the events: all before `reached` are taken

    def up_to(self, end: int, spans: Mapping[Topic, range]) -> Self:
        """Stop at this offset of the events, whose outputs all lie within these spans."""
        for topic, backlog in self._backlogs.items():
            backlog.end = end if topic == "events" else spans[topic].stop
        self.end = end
        return self

    @property
    def done(self) -> bool:
        return all(backlog.complete_before >= self.end for backlog in self._backlogs.values())

    @property
    def offsets(self) -> dict[Topic, int]:
        """Where to resume each topic: at its first message that is still to be taken."""
        backlogs = self._backlogs.items()
        return {topic: b.waiting[0][1][0] if b.waiting else b.position for topic, b in backlogs}

    @property
    def published_before(self) -> int:
        """The offset after the latest event that any output read so far names."""
        return 1 + max(b.latest for topic, b in self._backlogs.items() if topic != "events")

    def read(self, on_unreadable: Callable[[UnreadableOutputError], None] | None = None) -> bool:
        """Read a chunk of each topic that holds the join up, and say whether any moved on.

        An output that is not ours raises its error, unless there is an `on_unreadable` to take it.
        """
        moved, number = False, self._partition
        for topic, backlog in self._backlogs.items():
            if backlog.complete_before > self.reached:
                continue
            backlog.reader = backlog.reader or self._log.reader(topic, number, backlog.position)
            parse = _PARSERS.get(topic)
            for message in backlog.reader.read(_CHUNK):
                try:
                    output = parse_output(parse, topic, number, message) if parse else None
                except UnreadableOutputError as error:
                    if not on_unreadable:
                        raise
                    on_unreadable(error)
                else:
                    offset = output.source_offset if output else message[0]
                    backlog.waiting.append((offset, message, output))
                    if offset > backlog.latest:
                        backlog.latest = offset
            moved |= backlog.reader.position > backlog.position
            backlog.position = backlog.reader.position
        return moved

    def take(self) -> list[Joined]:
        """Take the events whose outputs have all been read, in order of offset."""
        complete = min(backlog.complete_before for backlog in self._backlogs.values())
        self.reached = max(self.reached, min(complete, self.end))
        rows: dict[int, Joined] = {}
        for backlog in self._backlogs.values():
            while backlog.waiting and backlog.waiting[0][0] < self.reached:
                offset, message, output = backlog.waiting.popleft()
                if output is None:
                    rows[offset] = Joined(offset, message)
                else:
                    rows.setdefault(offset, Joined(offset)).outputs.append((message[1], output))
        return [rows[offset] for offset in sorted(rows)]

    def __iter__(self) -> Iterator[Joined]:
        """Take everything before `end`, waiting out any open transaction."""
        patience = Patience(f"partition {self._partition}")
        yield from self.take()
        while not self.done:
            moved = self.read()
            yield from self.take()
            patience.check(moved)

    def rest(self) -> Iterator[Joined]:
        """Go on past `end`, and take the remaining outputs without reading more events."""
        self.end = sys.maxsize
        return iter(self)

    def close(self) -> None:
        for backlog in self._backlogs.values():
            if backlog.reader:
                backlog.reader.close()

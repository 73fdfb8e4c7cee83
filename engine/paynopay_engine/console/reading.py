"""Reads one partition of the three topics in step, so that each event meets its outcome.

An event is taken only once a worker has judged it: until then it may yet be rejected.
"""

import logging
from collections import defaultdict, deque
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from paynopay_contracts.decisions import Decision, Reject, parse_decision, parse_reject
from paynopay_contracts.events import Event, InvalidEventError, ItemClosed, Posting, parse_event
from paynopay_engine.console.index import Index
from paynopay_engine.console.recording import record
from paynopay_engine.stream.log import OUTPUTS, Log, Message, Reader, Topic

logger = logging.getLogger(__name__)

_CHUNK = 2_000
Content = TypeVar("Content")


class _Read(NamedTuple, Generic[Content]):
    offset: int
    source_offset: int
    taken_at: float
    content: Content


class _Backlog(Generic[Content]):
    """Messages that were read and not yet taken."""

    def __init__(self, log: Log, topic: Topic, partition: int, start: int) -> None:
        self._log, self.topic, self._partition = log, topic, partition
        self._reader: Reader | None = None
        self._position = self.end = start
        self.waiting: deque[_Read[Content]] = deque()

    @property
    def offset(self) -> int:
        return self.waiting[0].offset if self.waiting else self._position

    def read(self) -> list[Message]:
        # One event may have ended any number of reviews, and is taken with all of them.
        enough = len(self.waiting) >= _CHUNK and self.waiting[0].source_offset < self.seen - 1
        if self._position >= self.end or enough:
            return []
        self._reader = self._reader or self._log.reader(self.topic, self._partition, self._position)
        messages = self._reader.read(_CHUNK)
        self._position = self._reader.position
        return messages

    def complete_before(self, judged: int) -> int:
        """Nothing about the events before this offset is still to be read."""
        return judged if self._position >= self.end else min(judged, self.seen - 1)

    @property
    def seen(self) -> int:
        return self.waiting[-1].source_offset + 1 if self.waiting else 0

    def take(self, before: int) -> list[_Read[Content]]:
        taken = []
        while self.waiting and self.waiting[0].source_offset < before:
            taken.append(self.waiting.popleft())
        return taken

    def close(self) -> None:
        if self._reader:
            self._reader.close()


class PartitionReading:
    def __init__(self, log: Log, number: int, index: Index, account_id: str | None = None) -> None:
        """With an account, only that one is recorded."""
        self._log, self._number, self._index, self._account_id = log, number, index, account_id
        spans, stored = log.spans(number), index.offsets(number)
        starts = {topic: stored.get(topic, span.start) for topic, span in spans.items()}
        self._events: _Backlog[Event | None] = _Backlog(log, "events", number, starts["events"])
        self._outputs: list[_Backlog[Decision | Reject]] = [
            _Backlog(log, topic, number, starts[topic]) for topic in OUTPUTS
        ]
        self._backlogs: list[_Backlog[Any]] = [self._events, *self._outputs]
        for output in self._outputs:
            output.end = spans[output.topic].stop
        self._first_ends = [output.end for output in self._outputs]
        self._first_judged: int | None = None
        self._reached = self._judged = 0
        self.unreadable = 0

    @property
    def offsets(self) -> dict[Topic, int]:
        return {backlog.topic: backlog.offset for backlog in self._backlogs}

    @property
    def behind(self) -> int:
        return max(0, self._judged - self._events.offset)

    @property
    def caught_up(self) -> bool:
        """Whether all that was decided when this began has been recorded."""
        ends = zip(self._outputs, self._first_ends, strict=True)
        return (
            self._first_judged is not None
            and self._reached >= self._first_judged
            and all(output.offset >= end for output, end in ends)
        )

    def step(self) -> bool:
        """Record one batch. Say whether there was anything to do."""
        if self._reached == self._judged:
            self._look_ahead()
        busy = self._read()
        upto = min(b.complete_before(self._judged) for b in self._backlogs)
        if upto <= self._reached:
            return busy
        events = {read.offset: read for read in self._events.take(upto)}
        outputs = defaultdict[int, list[_Read[Decision | Reject]]](list)
        for read in (read for output in self._outputs for read in output.take(upto)):
            outputs[read.source_offset].append(read)
        with self._index.advancing(self._number, self.offsets):
            for offset in sorted(events.keys() | outputs.keys()):
                self._record(events.get(offset), outputs[offset])
        self._reached = upto
        return True

    def close(self) -> None:
        for backlog in self._backlogs:
            backlog.close()

    def _record(
        self, read: _Read[Event | None] | None, outputs: list[_Read[Decision | Reject]]
    ) -> None:
        """The reviews that an event ended come first, and then its own answer, if it has one."""
        event = read.content if read else None
        steps: list[tuple[float, Decision | Reject | None]]
        steps = [(output.taken_at, output.content) for output in outputs]
        rejected = any(isinstance(output, Reject) for _, output in steps)
        if read and isinstance(event, (Posting, ItemClosed)) and not rejected:
            steps.append((read.taken_at, None))
        for taken_at, output in steps:
            subject = output if isinstance(output, Decision) else event
            if self._account_id in (None, getattr(subject, "account_id", None)):
                record(self._index, taken_at, event, output)

    def _look_ahead(self) -> None:
        """In this order: the outputs of every event judged lie before the ends that follow."""
        committed = self._log.committed(self._number)
        # An output also shows that its event was judged, should the group's offset have expired.
        judged = max(
            committed if isinstance(committed, int) else 0, *(o.seen for o in self._outputs)
        )
        if judged > self._judged:
            spans = self._log.spans(self._number)
            self._judged = self._events.end = max(self._judged, min(judged, spans["events"].stop))
            for output in self._outputs:
                output.end = spans[output.topic].stop
        if self._first_judged is None and committed != "pending":
            self._first_judged = self._judged

    def _read(self) -> bool:
        busy = False
        for offset, taken_at, data in self._events.read():
            self._events.waiting.append(_Read(offset, offset, taken_at, _event_or_none(data)))
            busy = True
        for backlog in self._outputs:
            parse = parse_decision if backlog.topic == "decisions" else parse_reject
            for offset, taken_at, data in backlog.read():
                busy = True
                try:
                    output = parse(data)
                except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    place = backlog.topic, self._number, offset
                    logger.warning("cannot read the %s at partition %d, offset %d", *place)
                    self.unreadable += 1
                else:
                    backlog.waiting.append(_Read(offset, output.source_offset, taken_at, output))
        return busy


def _event_or_none(data: bytes) -> Event | None:
    try:
        return parse_event(data)
    except InvalidEventError:
        return None

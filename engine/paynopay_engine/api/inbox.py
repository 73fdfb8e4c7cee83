"""What the workers have lately said, and the calls that are waiting to hear it."""

import asyncio
import time
from collections import OrderedDict, deque
from contextlib import suppress
from typing import TypeVar

import msgspec

from paynopay_contracts.answers import Answer, parse_answer
from paynopay_contracts.replies import Reply, parse_reply
from paynopay_engine.api.decisions import Item, Wanted, item_of
from paynopay_engine.servers.log import Topic

Heard = Answer | Reply
Result = TypeVar("Result")

_KEPT = 20_000  # so that retries after a stall need not read the decisions topic
_MAX_UNANSWERED = 10_000  # that are timed, on a partition
_LOST_SECONDS = 60  # after which an event is timed no more: its reply may have been lost


class Inbox:
    """One thread hears, and one event loop waits.

    Each writes its own table and then reads the other's, so neither can miss the other.
    """

    def __init__(self, partitions: int) -> None:
        self._heard = OrderedDict[tuple[object, ...], Heard]()  # by partition and subject
        self._decided = OrderedDict[tuple[object, ...], None]()  # the items of those answers
        self._waiting: dict[tuple[object, ...], asyncio.Future[Heard]] = {}
        self._reached = [-1] * partitions  # the last event that each partition's worker spoke of
        self._unanswered = [deque[tuple[int, float]]() for _ in range(partitions)]

    def hear(self, topic: Topic, data: bytes) -> None:
        try:
            said = parse_answer(data) if topic == "answers" else parse_reply(data)
            reached = self._reached[said.source_partition]
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError, IndexError):
            return
        self._reached[said.source_partition] = max(reached, said.source_offset)
        subject = said.subject if isinstance(said, Answer) else (said.source_offset,)
        said = self._heard.setdefault(key := (said.source_partition, *subject), said)  # first binds
        if future := self._waiting.get(key):
            resolve_from_thread(future, said)
        if isinstance(said, Answer) and said.decision_id:
            self._decided[item_of(said)] = None
        for table in (self._heard, self._decided):
            if len(table) > _KEPT:
                table.popitem(last=False)

    async def wait(self, partition: int, offset: int) -> Heard:
        """Wait for what the worker says of an event that this copy has just written."""
        self._drop_answered(partition)
        if len(self._unanswered[partition]) < _MAX_UNANSWERED:
            self._unanswered[partition].append((offset, time.monotonic()))
        future = self._waiting[partition, offset] = asyncio.get_running_loop().create_future()
        try:
            return self._heard.get((partition, offset)) or await future
        finally:
            del self._waiting[partition, offset]

    def recall(self, wanted: Wanted) -> Answer | None:
        """Give a decision's answer, if it is among the latest that were heard."""
        place = wanted.partition, wanted.decided_at
        for said in (self._heard.get((*place, *wanted.item[:3])), self._heard.get(place)):
            if not (isinstance(said, Answer) and said.decision_id):
                continue
            if item_of(said) == wanted.item:
                return said
        return None

    def has_decided(self, item: Item) -> bool:
        return item in self._decided

    def delay_seconds(self, partition: int) -> float:
        """Say for how long the oldest of this copy's events on a partition has had no word."""
        self._drop_answered(partition)
        unanswered = self._unanswered[partition]
        return time.monotonic() - unanswered[0][1] if unanswered else 0

    def _drop_answered(self, partition: int) -> None:
        unanswered, now = self._unanswered[partition], time.monotonic()
        while unanswered:
            offset, written_at = unanswered[0]
            if offset > self._reached[partition] and now - written_at < _LOST_SECONDS:
                return
            unanswered.popleft()


def resolve_from_thread(future: asyncio.Future[Result], result: Result) -> None:
    with suppress(RuntimeError):  # the server has stopped
        future.get_loop().call_soon_threadsafe(_resolve, future, result)


def _resolve(future: asyncio.Future[Result], result: Result) -> None:
    if not future.done():  # or its call has run out of time
        future.set_result(result)

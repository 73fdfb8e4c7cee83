"""Finds on their topic the decisions that the workers' replies point to."""

import time
from typing import NamedTuple

import msgspec

from paynopay_contracts.answers import Answer, answer_to_item
from paynopay_contracts.api import ItemQuery
from paynopay_contracts.decisions import parse_decision
from paynopay_contracts.events import DebitRequest
from paynopay_engine.servers.gateway import Gateway
from paynopay_engine.servers.join import parse_output
from paynopay_engine.servers.log import Message

Item = tuple[str, str, int, int]  # its account, its id, its presentment and its increment

_WINDOW = 32  # offsets that are read at once
_GUESSES = 4  # after which every other step halves what is left, however uneven the traffic was
_SCAN = 2_000
_COMMIT_SECONDS = 0.01


class Wanted(NamedTuple):
    partition: int
    item: Item
    first: bool  # or else its latest
    decided_at: int | None  # its source offset, if the account kept that
    asked_at: int  # the offset of the repeat or the inquiry


class _Brief(msgspec.Struct, gc=False):
    account_id: str
    item_id: str
    presentment: int
    source_offset: int
    revision: int = 1
    increment: int = 0


def item_of(named: DebitRequest | ItemQuery | Answer | _Brief) -> Item:
    return named.account_id or "", named.item_id or "", named.presentment, named.increment or 0


class _Point(NamedTuple):
    offset: int  # in the decisions topic
    source_offset: int


Read = list[tuple[_Brief, Message]]

_parse_brief = msgspec.json.Decoder(_Brief).decode


class Search:
    """One search. It blocks, and raises LogError, or TimeoutError at the monotonic deadline."""

    def __init__(self, gateway: Gateway, wanted: Wanted, deadline: float) -> None:
        self._gateway, self._wanted, self._deadline = gateway, wanted, deadline

    def answer(self) -> Answer | None:
        """Give None if the decision has expired, or was made on other topics before a move."""
        log, wanted, is_committed = self._gateway.log, self._wanted, False
        while True:
            span = log.span("decisions", wanted.partition)
            if wanted.decided_at is None:
                found = self._scan_back(span)
            else:
                found = self._find(span, wanted.decided_at)
            if found:
                decision = parse_output(parse_decision, "decisions", wanted.partition, found)
                return answer_to_item(decision)
            if is_committed:
                return None
            # A worker replies before it commits, so the decision may still be on its way.
            while log.last_committed(wanted.partition).offset <= wanted.asked_at:
                if time.monotonic() > self._deadline:
                    raise TimeoutError
                time.sleep(_COMMIT_SECONDS)
            is_committed = True

    def _find(self, span: range, source_offset: int) -> Message | None:
        """Decisions lie in their events' order, so two known points say where to read next."""
        last, before = _Point(span.stop, self._wanted.asked_at), _Point(span.start, 0)
        left, steps = span, 0
        while left:
            steps += 1
            middle = _interpolate(last, before, source_offset)
            if middle is None or (steps > _GUESSES and steps % 2):
                middle = left[len(left) // 2]
            start = max(left.start, min(middle - _WINDOW // 2, left.stop - _WINDOW))
            read, stop = self._read_some(range(start, left.stop))
            if found := self._wanted_in(read):
                return found
            if not read or read[0][0].source_offset > source_offset:
                left = range(left.start, start)
            elif read[-1][0].source_offset < source_offset:
                left = range(stop, left.stop)
            else:  # one event may end any number of reviews
                return self._find_around(span, start, source_offset)
            if read:
                last, before = _Point(read[0][1][0], read[0][0].source_offset), last
        return None

    def _find_around(self, span: range, start: int, source_offset: int) -> Message | None:
        """Look through all the decisions of one event, of which some lie just after `start`."""
        for starts in (range(start, span.stop, _SCAN), range(start - _SCAN, -_SCAN, -_SCAN)):
            for first in starts:
                read = self._read(range(max(first, span.start), min(first + _SCAN, span.stop)))
                if found := self._wanted_in(read):
                    return found
                if read and read[-1 if starts.step > 0 else 0][0].source_offset != source_offset:
                    break
        return None

    def _scan_back(self, span: range) -> Message | None:
        """Find the decision of an item that was stored by a release before 0.11."""
        while span:
            if found := self._wanted_in(self._read(span[-_SCAN:])[::-1]):
                return found
            span = span[:-_SCAN]
        return None

    def _wanted_in(self, read: Read) -> Message | None:
        return next((message for brief, message in read if self._is_wanted(brief)), None)

    def _is_wanted(self, brief: _Brief) -> bool:
        wanted = self._wanted
        return (
            wanted.decided_at in (None, brief.source_offset)
            and item_of(brief) == wanted.item
            and brief.source_offset < wanted.asked_at
            and (brief.revision == 1 or not wanted.first)
        )

    def _read_some(self, span: range) -> tuple[Read, int]:
        """Read the first decisions of a span, past any aborted ones, and say where they end."""
        length = _WINDOW
        while not (read := self._read(span[:length])) and length < len(span):
            span, length = span[length:], min(2 * length, _SCAN)
        return read, span[:length].stop

    def _read(self, span: range) -> Read:
        number = self._wanted.partition
        messages = self._gateway.fetch("decisions", number, span, self._deadline) if span else []
        return [(parse_output(_parse_brief, "decisions", number, one), one) for one in messages]


def _interpolate(one: _Point, other: _Point, source_offset: int) -> int | None:
    if not (events := one.source_offset - other.source_offset):
        return None
    return one.offset + (source_offset - one.source_offset) * (one.offset - other.offset) // events

"""What one of the bank's messages becomes: events, nothing, or a record of why it is of no use."""

from contextlib import suppress
from datetime import datetime
from functools import cache, lru_cache, partial
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from paynopay_contracts.decisions import encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import BankEvent
from paynopay_contracts.unmapped import MAX_KEPT_BYTES, MAX_RECORD_BYTES, Unmapped, UnmappedCause
from paynopay_engine.connect.ambiguities import Ambiguities
from paynopay_engine.connect.columns import columns_in, paths_in
from paynopay_engine.connect.debezium import (
    UNSAID,
    UNSAID_KINDS,
    Change,
    read_change,
)
from paynopay_engine.connect.fields import MONEY, EventBuilder
from paynopay_engine.connect.formats import Formats
from paynopay_engine.connect.formats.decoded import FLATTENING_MARKS, Described
from paynopay_engine.connect.repeats import Repeats, says_the_same
from paynopay_engine.connect.shortcuts import Scope
from paynopay_engine.connect.sources import Source, Sources
from paynopay_engine.connect.times import TimeReader
from paynopay_engine.connect.unavailable import fields_without, unavailable_columns
from paynopay_engine.connect.values import shown
from paynopay_engine.diagnostics.mistakes import shortened
from paynopay_engine.servers.source_messages import SourceMessage

PassedOver = Literal["filtered", "tombstone", "change_not_taken", "unchanged", "history"]
Result = Literal["mapped", "unmapped", PassedOver]
Built = tuple[BankEvent, bytes]


class Mapped(Struct, gc=False):
    result: Result
    events: list[Built] = []
    unmapped: Unmapped | None = None


class _CutOff(NamedTuple):
    """Which requests are history: all of them, or those before a time."""

    every: bool = False
    before: datetime | None = None


class Mapper:
    def __init__(self, sources: Sources, formats: Formats, *, history: bool = False) -> None:
        """With `history`, every request is passed over."""
        self.topics = sources.topics
        cut_off = _CutOff(history, sources.decide_from)
        self._readers = {
            topic: _Topic([one for one in sources.source if one.topic == topic], formats, cut_off)
            for topic in sources.topics
        }

    def map(self, message: SourceMessage) -> Mapped:
        """Give all of a message's events or none. Raises RegistryDownError."""
        if message.value is None:
            return Mapped("tombstone")
        topic = self._readers[message.topic]
        cause: UnmappedCause = "unreadable"
        events: list[Built] = []
        passed_over: PassedOver = "filtered"
        try:
            scope, change, described = topic.read(message)
            cause = "unmappable"
            for source in topic.sources:
                outcome = source.map(scope, change, described, message.written_at)
                if not isinstance(outcome, str):
                    events.append(outcome)
                elif passed_over == "filtered":
                    passed_over = outcome
        except (PaynopayError, OSError):
            raise
        except Exception as error:  # no one message may stop every topic for good
            detail = str(error) if isinstance(error, ValueError) else repr(error)
            return Mapped("unmapped", unmapped=_unmapped(message, cause, detail))
        return Mapped("mapped" if events else passed_over, events)


class _Topic:
    def __init__(self, sources: list[Source], formats: Formats, cut_off: _CutOff) -> None:
        first, variables = sources[0], {name for one in sources for name in one.variables}
        self.sources = [_Source(source, cut_off) for source in sources]
        self._debezium, self._needs_headers = first.debezium, "headers" in variables
        self._needs_change = "change" in variables
        self._read_value = formats.reader(first.format, f"{first.topic}-value")
        key_reader = partial(formats.reader, subject=f"{first.topic}-key")
        self._read_key = key_reader(first.keys_as) if "key" in variables else None
        self._debeziums_key_reader = cache(partial(key_reader, first.key_format or first.format))

    def read(self, message: SourceMessage) -> tuple[dict[str, Any], Change | None, Described]:
        """Give the variables, the change if Debezium sent it, and what its schema says."""
        if message.headers_lost:
            raise ValueError("the name of one of its headers is not UTF-8: correct its producer")
        value, change, described = read_change(message, self._read_value, self._debezium)
        scope = {"value": value}
        if self._read_key:
            try:
                framed = None if message.key is None else message.framed("key")
                scope["key"] = None if framed is None else self._read_key(framed, bool(change))[0]
            except ValueError as error:
                raise ValueError(f"its key: {error}. Is its `key_format` right?") from None
        if self._needs_headers:
            scope["headers"] = {name: _header(content) for name, content in message.headers}
        if self._debezium and value is not None:
            if not change:
                raise ValueError(f"{shown(value)} is neither a change record nor a flattened row")
            if self._needs_change and not change.record:
                raise ValueError(
                    "it is a flattened row, which has no `change`: have ExtractNewRecordState add"
                    " what you need with add.fields, and read that from `value`"
                )
            scope |= {"value": change.row, "change": change.record}
        if change and change.kind == "update" and not change.record:
            change.key_columns = self._key_columns(message)
        return scope, change, described

    def _key_columns(self, message: SourceMessage) -> frozenset[str]:
        with suppress(ValueError):  # a key may have a converter of its own
            key, _ = self._debeziums_key_reader()(message.framed("key"), True)
            if isinstance(key, dict):
                return frozenset(key)
        return frozenset()


class _Source:
    def __init__(self, source: Source, cut_off: _CutOff) -> None:
        self._when, self._debezium = source.when, source.debezium
        self._cut_off = cut_off if source.type == "debit_request" else _CutOff()
        self._considered = _kinds_to_consider(source)
        self._ambiguities, self._repeats = Ambiguities(source), Repeats(source)
        times = TimeReader(source.time_zone, source.time_format, source.type == "account")
        self._builder = EventBuilder(source.type, source.fields, times)
        self._builder_without = lru_cache(64)(
            lambda columns: EventBuilder(source.type, fields_without(source, columns), times)
        )
        self._when_reads = paths_in(source.when.source) if source.when else set()

    def map(
        self, scope: dict[str, Any], change: Change | None, described: Described, written_at: float
    ) -> Built | PassedOver:
        if change:
            return self._map_change(scope, change, described, written_at)
        if scope["value"] is None:
            return "tombstone"
        if self._when and not self._matches(scope):
            return "filtered"
        if self._cut_off.every:
            return "history"
        if described.null_reads_as:
            self._ambiguities.check_message(scope["value"], described.null_reads_as)
        built = self._builder.build(scope, written_at)
        return "history" if self._is_history(built[0]) else built

    def _map_change(
        self, scope: dict[str, Any], change: Change, described: Described, written_at: float
    ) -> Built | PassedOver:
        # A source without `debezium` may take a whole record apart, and choose its kinds, itself.
        is_unwrapped = self._debezium or not change.record
        if is_unwrapped and change.kind not in self._considered:
            return "change_not_taken"
        row = change.row if isinstance(change.row, dict) else {}
        unavailable = unavailable_columns(row)
        # A `when` that needs an unavailable column has no answer: it is refused below.
        is_unanswered = unavailable and any(
            not path or path[0] in unavailable for path in self._when_reads
        )
        if not (is_unanswered or self._matches(scope)):
            return "filtered"
        if self._cut_off.every:
            return "history"
        builder = self._builder_without(unavailable) if unavailable else self._builder
        if unavailable and is_unwrapped:
            scope = scope | {"value": {name: row[name] for name in row if name not in unavailable}}
        self._repeats.check(change)
        self._ambiguities.check_row(row, scope, described)
        event, data = builder.build(scope, written_at)
        if self._is_history(event):
            return "history"
        before = self._debezium and change.record and change.record.get("before")
        if before and change.kind == "update":
            old = scope | {"value": before}
            with suppress(ValueError):  # the old row may have only its key
                was_taken, old_event = self._matches(old), builder.build(old, written_at)[0]
                if not was_taken:
                    return event, data
                if says_the_same(old_event, event):
                    return "unchanged"
            self._repeats.check_ids(old, scope)
        return event, data

    def _is_history(self, event: BankEvent) -> bool:
        return self._cut_off.before is not None and event.time < self._cut_off.before

    def _matches(self, scope: Scope) -> bool:
        try:
            matches = self._when.evaluate(scope) if self._when else True
        except ValueError as error:
            raise ValueError(f"when: {error}") from None
        if not isinstance(matches, bool):
            raise ValueError(f"when: {shown(matches)} is neither true nor false")
        return matches


def _kinds_to_consider(source: Source) -> set[str]:
    """Give the kinds of change that are taken or refused, and never passed over unseen."""
    kinds: set[str] = {*source.changes, "rekey"}
    if UNSAID_KINDS & kinds:
        kinds.add(UNSAID)
    # A source without `debezium` may tell flattened deletes apart itself, as to reverse an amount.
    codes = [
        expression.source
        for name, expression in source.expressions.items()
        if name == "when" or name in MONEY
    ]
    if not source.debezium and columns_in(codes) & FLATTENING_MARKS:
        kinds.add("delete")
    return kinds


def _header(content: bytes | None) -> str | None:
    return None if content is None else content.decode(errors="backslashreplace")


def _unmapped(message: SourceMessage, cause: UnmappedCause, detail: str) -> Unmapped:
    """Keep the message, or only its place if the broker might refuse a record that held it."""
    place_only = Unmapped(
        cause=cause,
        detail=shortened(detail).encode(errors="backslashreplace").decode(),
        source_topic=message.topic,
        source_partition=message.partition,
        source_offset=message.offset,
        written_at=message.written_at,
        truncated=True,
    )
    if message.size > MAX_KEPT_BYTES or message.headers_lost:
        return place_only
    whole = replace(
        place_only,
        key=message.key,
        value=message.value,
        headers=[*message.headers],
        truncated=False,
    )
    return whole if len(encode_output(whole)) <= MAX_RECORD_BYTES else place_only

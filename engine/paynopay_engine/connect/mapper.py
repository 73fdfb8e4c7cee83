"""What one of the bank's messages becomes: events, nothing, or a record of why it is of no use."""

from contextlib import suppress
from datetime import datetime
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import AccountUpdate, BankEvent
from paynopay_contracts.unmapped import MAX_KEPT_BYTES, Unmapped, UnmappedCause
from paynopay_engine.connect.debezium import UntypedRows, change_of
from paynopay_engine.connect.expressions import Scope
from paynopay_engine.connect.fields import EventBuilder
from paynopay_engine.connect.formats import Formats
from paynopay_engine.connect.sources import Source, Sources
from paynopay_engine.connect.times import TimeReader
from paynopay_engine.connect.values import shown
from paynopay_engine.diagnostics.mistakes import shortened
from paynopay_engine.stream.source_messages import SourceMessage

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
        try:
            scope, change, typed = topic.read(message)
            cause = "unmappable"
            outcomes = [
                source.map(scope, change, typed, message.written_at) for source in topic.sources
            ]
        except (PaynopayError, OSError):
            raise
        except Exception as error:  # no one message may stop every topic for good
            detail = str(error) if isinstance(error, ValueError) else repr(error)
            return Mapped("unmapped", unmapped=_unmapped(message, cause, detail))
        if events := [one for one in outcomes if not isinstance(one, str)]:
            return Mapped("mapped", events)
        reasons: list[Any] = outcomes
        return Mapped(next((reason for reason in reasons if reason != "filtered"), "filtered"))


class _Topic:
    def __init__(self, sources: list[Source], formats: Formats, cut_off: _CutOff) -> None:
        first, variables = sources[0], {name for one in sources for name in one.variables}
        self.sources = [_Source(source, cut_off) for source in sources]
        self._debezium, self._needs_headers = first.debezium, "headers" in variables
        self._read_value = formats.reader(first.format)
        self._read_key = formats.reader(first.keys_as) if "key" in variables else None

    def read(self, message: SourceMessage) -> tuple[dict[str, Any], str | None, bool]:
        """Give the variables, the kind of change if it is one, and whether it has a schema."""
        value, typed = self._read_value(message.framed("value"))
        scope, change = {"value": value}, None
        if self._read_key:
            try:
                key = None if message.key is None else self._read_key(message.framed("key"))[0]
            except ValueError as error:
                raise ValueError(f"its key: {error}. Is its `key_format` right?") from None
            scope["key"] = key
        if self._needs_headers:
            scope["headers"] = {name: _header(content) for name, content in message.headers}
        if self._debezium and value is not None:
            change, scope["value"] = change_of(value, (name for name, _ in message.headers))
            scope["change"] = value
        return scope, change, typed


class _Source:
    def __init__(self, source: Source, cut_off: _CutOff) -> None:
        self._when, self._changes = source.when, source.changes
        self._cut_off = cut_off if source.type == "debit_request" else _CutOff()
        self._untyped = UntypedRows(source)
        times = TimeReader(source.time_zone, source.time_format)
        self._builder = EventBuilder(source.type, source.fields, times)

    def map(
        self, scope: dict[str, Any], change: str | None, typed: bool, written_at: float
    ) -> Built | PassedOver:
        if change is None and scope["value"] is None:
            return "tombstone"
        if change and change not in self._changes and change != "rekey":
            return "change_not_taken"
        if not self._matches(scope):
            return "filtered"
        if self._cut_off.every:
            return "history"
        if change == "rekey" and change not in self._changes:
            raise ValueError(
                "its row's primary key changed, so it may be counted twice: if it cannot be, add"
                ' "rekey" to the source\'s `changes`'
            )
        if change and not typed and isinstance(scope["value"], dict):
            self._untyped.check(scope["value"])
        event, data = self._builder.build(scope, written_at)
        if self._cut_off.before and event.time < self._cut_off.before:
            return "history"
        if change == "update" and (before := scope["change"].get("before")):
            with suppress(ValueError):  # the old row may have only its key
                old = scope | {"value": before}
                if self._matches(old) and _says_the_same(
                    self._builder.build(old, written_at)[0], event
                ):
                    return "unchanged"
        return event, data

    def _matches(self, scope: Scope) -> bool:
        try:
            matches = self._when.evaluate(scope) if self._when else True
        except ValueError as error:
            raise ValueError(f"when: {error}") from None
        if not isinstance(matches, bool):
            raise ValueError(f"when: {shown(matches)} is neither true nor false")
        return matches


def _says_the_same(old: BankEvent, new: BankEvent) -> bool:
    """Attributes age, so a later time is news of them, though of nothing else."""
    return old == (new if isinstance(new, AccountUpdate) else replace(new, time=old.time))


def _header(content: bytes | None) -> str | None:
    return None if content is None else content.decode(errors="backslashreplace")


def _unmapped(message: SourceMessage, cause: UnmappedCause, detail: str) -> Unmapped:
    record = Unmapped(
        cause=cause,
        detail=shortened(detail),
        source_topic=message.topic,
        source_partition=message.partition,
        source_offset=message.offset,
        written_at=message.written_at,
        truncated=message.size > MAX_KEPT_BYTES,
    )
    if not record.truncated:
        record.key, record.value, record.headers = message.key, message.value, [*message.headers]
    return record

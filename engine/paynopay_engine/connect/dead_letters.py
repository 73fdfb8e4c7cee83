"""The messages that could not be mapped: which are still open, and mapping them again."""

import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import closing
from math import inf

import msgspec

from paynopay_contracts.decisions import encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.unmapped import Remapped, Unmapped, UnmappedRecord, parse_unmapped
from paynopay_engine.connect.entries import Entry, entry_for
from paynopay_engine.connect.mapper import Mapped, Mapper
from paynopay_engine.connect.merge import Merge
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.erasures import erased_since
from paynopay_engine.servers.kafka.connector_group import connector_group
from paynopay_engine.servers.kafka.event_writer import EventWriter
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.source_reader import SourceReader
from paynopay_engine.servers.source_messages import SourceMessage

_IN_A_TRANSACTION, _TIMEOUT_SECONDS = 5_000, 20


def open_unmapped(connection: Connection) -> Iterator[tuple[int, Unmapped]]:
    """Yield those not yet mapped again, each with its offset. Raises MissingTopicError."""
    with closing(SourceReader(connection)) as reader:
        spans = reader.spans(reader.places([connection.topic("unmapped")])[:1])
        records = map(_parsed, reader.read(spans))
        done = {record.offset for record in records if isinstance(record, Remapped)}
        for message in reader.read(spans):
            if message.offset not in done and isinstance(record := _parsed(message), Unmapped):
                yield message.offset, record


def remap(log: KafkaLog, mapper: Mapper) -> tuple[Counter[str], list[Unmapped]]:
    """Send the events of those that now map, once. Give the counts, and some that still fail.

    An event of an account that has since been erased is left out.
    """
    connection, now = log.connection, time.time()
    writer = EventWriter(log, f"{connector_group(connection)}.remap", _TIMEOUT_SECONDS)
    results, failing, entries = Counter[str](), deque[Unmapped](maxlen=20), list[Entry]()
    for offset, record in open_unmapped(connection):
        message = _original(connection, record) if record.source_topic in mapper.topics else None
        mapped = mapper.map(message) if message else Mapped("unmapped", unmapped=record)
        results[mapped.result] += 1
        if mapped.unmapped:
            failing.append(mapped.unmapped)
            continue
        place = record.source_topic, record.source_partition
        entries.append(entry_for(place, record.source_offset, mapped, record.written_at, now))
        entries[-1].dead_letter = encode_output(Remapped(offset=offset))
    accounts = {account_id for entry in entries for account_id, _ in entry.events}
    erased = erased_since(log, accounts, min((one.written_at for one in entries), default=now))
    merge = Merge({entry.place for entry in entries}, 0, 0, now)
    for entry in entries:
        kept = [one for one in entry.events if erased.get(one[0], 0) < entry.written_at]
        if entry.events and not kept:
            results.update(mapped=-1, erased=1)
            entry = Entry(entry.place, entry.next_offset, dead_letter=entry.dead_letter)
        entry.events = kept
        merge.add(entry, now)
    while taken := merge.take(_IN_A_TRANSACTION, lambda _: inf, now):
        done = [entry.dead_letter for entry in taken if entry.dead_letter]
        writer.commit((event for entry in taken for event in entry.events), done)
    return results, list(failing)


def _original(connection: Connection, record: Unmapped) -> SourceMessage | None:
    """Give the message as it came. One too large to keep is read again, if it is still there."""
    place, offset = (record.source_topic, record.source_partition), record.source_offset
    if not record.truncated:
        key, value, headers = record.key, record.value, record.headers
        return SourceMessage(place[0], place[1], offset, record.written_at, key, value, headers)
    with closing(SourceReader(connection)) as reader:
        if offset not in reader.spans([place])[place]:
            return None
        return next(reader.read({place: range(offset, offset + 1)}), None)


def _parsed(message: SourceMessage) -> UnmappedRecord:
    try:
        record: UnmappedRecord = parse_unmapped(message.value or b"")
    except msgspec.DecodeError as error:
        raise PaynopayError(
            f"offset {message.offset} of {message.topic} is not a record that this release reads:"
            f" {error}"
        ) from None
    return record

"""Samples of the bank's topics, and what they would become. This writes nothing."""

from collections.abc import Iterator, Mapping
from itertools import islice
from operator import attrgetter

from paynopay_engine.connect.mapper import Mapped, PassedOver
from paynopay_engine.servers.kafka.source_reader import SourceReader
from paynopay_engine.servers.log import stretches_back
from paynopay_engine.servers.source_messages import Place, SourceMessage

WHY_PASSED_OVER: dict[PassedOver, str] = {
    "filtered": "no `when` matches it",
    "tombstone": "it is a tombstone",
    "change_not_taken": "its kind of change is not among the source's `changes`",
    "unchanged": "the update leaves its event as it was",
    "history": "it is a request from the history",
}


def next_messages(reader: SourceReader, topic: str, count: int) -> list[SourceMessage]:
    """Give the earliest that the connector has yet to read."""
    places = reader.places([topic])
    committed, found = reader.committed(places), list[SourceMessage]()
    for place, span in reader.spans(places).items():
        unread = range(max(span.start, committed.get(place, 0)), span.stop)
        found += islice(reader.read({place: unread}), count)
    return sorted(found, key=attrgetter("written_at"))[:count]


def last_messages(reader: SourceReader, topic: str, count: int) -> list[SourceMessage]:
    spans = reader.spans(reader.places([topic]))
    found = [message for at in spans for message in _last_of(reader, at, spans, count)]
    return sorted(found, key=attrgetter("written_at"))[-count:]


def _last_of(
    reader: SourceReader, place: Place, spans: Mapping[Place, range], count: int
) -> list[SourceMessage]:
    found: list[SourceMessage] = []
    for stretch in stretches_back(spans[place], 2 * count):
        if len(found := [*reader.read({place: stretch}), *found]) >= count:
            break
    return found[-count:]


def described(mapped: Mapped) -> Iterator[str]:
    """Give a line for each event, or one that says why there is none."""
    yield from (data.decode() for _, data in mapped.events)
    if mapped.unmapped:
        yield f"{mapped.unmapped.cause}: {mapped.unmapped.detail}"
    elif mapped.result not in ("mapped", "unmapped"):
        yield f"passed over: {WHY_PASSED_OVER[mapped.result]}"

"""Finds in the log which accounts were erased, and when. The state keeps no trace of that."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from paynopay_contracts.decisions import parse_reject
from paynopay_contracts.events import Erase
from paynopay_engine.core import read_record
from paynopay_engine.servers.join import parse_output
from paynopay_engine.servers.log import Log, Message, partition_of, read_span, stretches_back

_FIRST_STRETCH = 2_000


class Erasure(NamedTuple):
    offset: int
    taken_at: float  # by the broker
    account_id: str


def may_hold_erasure(data: bytes) -> bool:
    """JSON may also spell a letter as an escape, such as \\u0065."""
    return b'"erase"' in data or (b"\\" in data and (b"\\u006" in data or b"\\u007" in data))


def erase_events(messages: Iterable[Message]) -> Iterator[Erasure]:
    for record in (read_record(*one) for one in messages if may_hold_erasure(one[2])):
        if isinstance(record.event, Erase):
            yield Erasure(record.offset, record.taken_at, record.event.account_id)


def accepted_erasures(log: Log, partition: int, messages: Iterable[Message]) -> list[Erasure]:
    """List those among a partition's events that no worker rejected, in the log's order."""
    found = {erasure.offset: erasure for erasure in erase_events(messages)}
    rejects = log.span("rejects", partition) if found else range(0)
    for message in read_span(log, "rejects", partition, rejects):
        found.pop(parse_output(parse_reject, "rejects", partition, message).source_offset, None)
    return sorted(found.values())


def erased_since(log: Log, account_ids: Collection[str], since: float) -> dict[str, float]:
    """Give the broker's time of accounts' last erasures, searching back to this time."""
    return {
        erasure.account_id: erasure.taken_at
        for number in {partition_of(account_id, log.partitions) for account_id in account_ids}
        for erasure in accepted_erasures(log, number, _events_since(log, number, since))
    }


def _events_since(log: Log, partition: int, since: float) -> Iterator[Message]:
    for stretch in stretches_back(log.span("events", partition), _FIRST_STRETCH):
        is_last = False
        for message in read_span(log, "events", partition, stretch):
            is_last |= message[1] < since
            yield message
        if is_last:
            return

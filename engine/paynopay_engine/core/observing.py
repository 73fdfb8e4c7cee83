"""The first pass alone, over past events. It is all that features depend on."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

import numpy as np
from msgspec.structs import replace

from paynopay_contracts.events import BankEvent, DebitRequest, Posting
from paynopay_engine.batching import in_batches
from paynopay_engine.core._kernels.events import EventRow, Status
from paynopay_engine.core.apply import LARGEST_BATCH, Admission, Batch, apply
from paynopay_engine.core.event_rows import event_rows, posting_digests
from paynopay_engine.core.records import LogRecord, Rejection
from paynopay_engine.core.requests import Request
from paynopay_engine.core.state.partition import PartitionState
from paynopay_engine.layouts import Floats, Integers, Table
from paynopay_engine.policy.calendar import BusinessCalendar

Seen = Request | BankEvent | Rejection

_REPEAT = Status.REPEAT.value


def observe(
    records: Iterable[LogRecord],
    calendar: BusinessCalendar,
    currencies: Iterable[str],
    state: PartitionState | None = None,
) -> Iterator[tuple[int, Seen]]:
    """Yield what the engine makes of each of the bank's events, with its offset.

    That is a Request for each first request, a Rejection for each reject, and any other event once
    it is applied. Repeats yield nothing. A posting that is no fee names an item just when it
    settles one. One that came out of its order within an instant has the balance after all of that
    instant, so that the last in the log is the newest.
    """
    state, admission = state or PartitionState(), Admission(calendar, frozenset(currencies))
    for some in in_batches(records):
        seen = {}
        if taken := [record for record in some if isinstance(record.event, BankEvent)]:
            seen = _observed(apply(state, taken, admission), range(len(taken))).seen
            state.keep_batch()
        rows = iter(range(len(taken)))
        for record in some:
            own = seen.get(next(rows)) if isinstance(record.event, BankEvent) else record.rejection
            if own:
                yield record.offset, own


class Bulk(NamedTuple):
    """Many of the bank's events, each account's together and in order, with a row for each.

    Most events are postings that name no item, and those need be no objects. Each has the record of
    a sample: any posting with its currency, category, presentment and sign.
    """

    records: Sequence[LogRecord]  # the samples, and then all other events
    samples: int
    record: Integers
    account_ids: Sequence[str]
    account: Integers
    offset: Integers
    taken_at: Floats
    time: Floats
    # Of those postings alone.
    posting_ids: Sequence[bytes]
    amount_minor: Integers
    available_minor: Integers
    balance_seq: Integers  # or NO_SEQ


class Observed(NamedTuple):
    """What `observe` would give, by row."""

    day: Integers
    repeats: list[int]
    seen: dict[int, Seen]  # every reject, and each applied event that has a record of its own
    settled: dict[int, tuple[str, int]]  # by a posting: the item's id and presentment
    reordered: dict[int, int]  # a posting's balance, after all of its instant


def observe_in_bulk(
    bulk: Bulk, calendar: BusinessCalendar, currencies: Iterable[str], state: PartitionState
) -> Observed:
    admission = Admission(calendar, frozenset(currencies))
    packed = event_rows(bulk.records).view(f"V{EventRow.size}")  # or numpy copies field by field
    days, digests = calendar.days_of(bulk.time), posting_digests(bulk.posting_ids)
    is_sampled, whole = bulk.record < bulk.samples, Observed(days, [], {}, {}, {})
    place = is_sampled.cumsum() - 1
    for start in range(0, len(bulk.record), LARGEST_BATCH):
        some = slice(start, start + LARGEST_BATCH)
        rows = cast("Table[EventRow]", packed[bulk.record[some]].view(EventRow.dtype))
        sampled = is_sampled[some]
        own = place[some][sampled]
        for name in ("amount_minor", "available_minor", "balance_seq"):
            rows[name][sampled] = getattr(bulk, name)[own]
        rows["posting_digest"][sampled] = digests[own]
        rows["offset"], rows["taken_at"] = bulk.offset[some], bulk.taken_at[some]
        rows["time"], rows["day"], accounts = bulk.time[some], days[some], bulk.account[some]
        slots = state.accounts.slots(bulk.account_ids[accounts[0] : accounts[-1] + 1])
        rows["slot"] = np.array(slots)[accounts - accounts[0]]

        records = list(map(bulk.records.__getitem__, bulk.record[some].tolist()))
        batch = apply(state, records, admission, packed=rows)
        found = _observed(batch, (~sampled).nonzero()[0].tolist())
        whole.repeats.extend(start + row for row in found.repeats)
        whole.seen.update((start + row, one) for row, one in found.seen.items())
        whole.settled.update((start + row, one) for row, one in found.settled.items())
        whole.reordered.update((start + row, one) for row, one in found.reordered.items())
        state.keep_batch()
    return whole


def _observed(batch: Batch, own_records: Iterable[int]) -> Observed:
    seen: dict[int, Seen] = dict(batch.rejections())
    requests, settled, reordered = (
        iter(batch.requests),
        batch.settled_items(),
        batch.reordered_balances(),
    )
    for row in own_records:
        event = batch.records[row].event
        assert isinstance(event, BankEvent)
        if row in seen or batch.statuses[row] == _REPEAT:
            continue
        if isinstance(event, Posting):
            if (event.item_id and event.category != "fee") or row in settled:
                item_id, presentment = settled.get(row, (None, None))
                event = replace(event, item_id=item_id, presentment=presentment)
            if row in reordered:
                event = replace(event, available_minor=reordered[row])
        seen[row] = next(requests) if isinstance(event, DebitRequest) else event
    repeats = (batch.rows["status"] == _REPEAT).nonzero()[0].tolist()
    return Observed(batch.rows["day"], repeats, seen, settled, reordered)

"""The first pass over a great many past events, whose postings are columns and never objects."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.core._kernels.events import EventRow, Status
from paynopay_engine.core.apply import LARGEST_BATCH, Admission, apply
from paynopay_engine.core.event_rows import event_rows, name_items, posting_digests
from paynopay_engine.core.records import LogRecord, Rejection
from paynopay_engine.core.requests import Request
from paynopay_engine.core.state.partition import PartitionState
from paynopay_engine.features.catalogue import COLUMN, Matrix
from paynopay_engine.layouts import Floats, Integers, Table
from paynopay_engine.policy.calendar import BusinessCalendar


class Bulk(NamedTuple):
    """The bank's events, each account's together and in order, with a row for each.

    A posting has the record of a sample: any posting with its currency, category, presentment,
    sign and `final`, that names an item if it does.
    """

    records: Sequence[LogRecord]  # the samples, and then the events that are not postings
    samples: int
    record: Integers
    account_ids: Sequence[str]
    account: Integers
    offset: Integers
    taken_at: Floats
    time: Floats
    # Of the postings alone.
    posting_ids: Sequence[bytes]
    item_ids: Sequence[str | None]
    amount_minor: Integers
    available_minor: Integers  # with what is held added
    held_minor: Integers
    balance_seq: Integers  # or NO_SEQ


class Observed(NamedTuple):
    """What `observe` would give, by row."""

    day: Integers
    applied: NDArray[np.bool_]  # it is neither a repeat nor rejected
    rejections: dict[int, Rejection]
    settled: dict[int, tuple[str, int]]  # by a posting: the item's id, or its sample's, and which
    reordered: dict[int, int]  # a posting's balance, after all of its instant
    # Of the applied requests, in order.
    requests: list[Request]  # with no histories
    features: Matrix


def observe_in_bulk(
    bulk: Bulk, calendar: BusinessCalendar, currencies: Iterable[str], state: PartitionState
) -> Observed:
    admission, rows = Admission(calendar, frozenset(currencies)), _rows_of(bulk, calendar)
    features = [np.empty((0, len(COLUMN)), np.float32)]
    whole = Observed(rows["day"].copy(), np.empty(len(rows), np.bool_), {}, {}, {}, [], features[0])
    records = np.fromiter(bulk.records, object, len(bulk.records))
    for start in range(0, len(rows), LARGEST_BATCH):
        some = slice(start, start + LARGEST_BATCH)
        own, accounts = rows[some], bulk.account[some]
        slots = state.accounts.slots(bulk.account_ids[accounts[0] : accounts[-1] + 1])
        own["slot"] = np.array(slots)[accounts - accounts[0]]
        batch = apply(state, records[bulk.record[some]].tolist(), admission, packed=own)
        whole.applied[some] = own["status"] < Status.REPEAT
        whole.rejections.update((start + row, one) for row, one in batch.rejections())
        whole.settled.update((start + row, one) for row, one in batch.settled_items().items())
        whole.reordered.update(
            (start + row, one) for row, one in batch.reordered_balances().items()
        )
        requests = batch.requests.take(np.arange(len(batch.requests)))
        whole.requests.extend(requests)
        features.append(requests.features)
        state.keep_batch()
    return whole._replace(features=np.concatenate(features))


def _rows_of(bulk: Bulk, calendar: BusinessCalendar) -> Table[EventRow]:
    rows = event_rows(bulk.records).take(bulk.record)
    rows["offset"], rows["taken_at"], rows["time"] = bulk.offset, bulk.taken_at, bulk.time
    rows["day"] = calendar.days_of(bulk.time)
    (postings,) = (bulk.record < bulk.samples).nonzero()
    for name in ("amount_minor", "available_minor", "held_minor", "balance_seq"):
        rows[name][postings] = getattr(bulk, name)
    rows["posting_digest"][postings] = posting_digests(bulk.posting_ids)
    (settling,) = rows["presentment"][postings].nonzero()
    item_ids = cast("list[str]", list(map(bulk.item_ids.__getitem__, settling.tolist())))
    owners = map(bulk.account_ids.__getitem__, bulk.account[postings[settling]].tolist())
    name_items(rows, postings[settling], owners, item_ids)
    return rows

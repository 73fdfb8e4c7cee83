"""Between an open account and its stored bytes, which are also what a failed batch is undone from.

Ids that have left the repeat window are dropped on the way out. So an account that has filled its
room is stored and opened again, and gets new rows only if it still needs them.
"""

import numpy as np

from paynopay_engine.core._kernels.account_tables import (
    ITEMS,
    NAMES,
    POSTINGS,
    TALLIES,
    AccountTables,
    AnyKnown,
    Index,
    Placement,
    chain_by_amount,
    enter,
    is_live,
    is_recent,
    name_start,
    own_items,
    own_tallies,
)
from paynopay_engine.core._kernels.compiler import kernel, routine
from paynopay_engine.core._kernels.events import NOWHERE, EventKind, EventRow
from paynopay_engine.core._kernels.memory import get, put
from paynopay_engine.core._kernels.reserved_totals import unposted_minor
from paynopay_engine.core.state.layout import Head, StoredItem, StoredPosting, Tally
from paynopay_engine.features.history import EMPTY_HISTORY, History
from paynopay_engine.layouts import Bytes, Integers, Table

ROW_BYTES = StoredPosting.size, StoredItem.size, Tally.size, 1  # by pool
_FIXED_BYTES = Head.size + History.size
_SPARE = 2, 2, 4, 24  # rows, by pool: enough for a request
_EMPTY_HISTORY = np.frombuffer(EMPTY_HISTORY, np.uint8)


@routine
def roomy(pool: int, rows: int) -> int:
    """Give the room that an account gets for this many rows."""
    return rows + rows // 8 + _SPARE[pool]


@kernel
def open_accounts(accounts: AccountTables, slots: Integers, stored: Bytes) -> None:
    """Open accounts into free slots, each in the rows of its last tenant if they fit."""
    at = 0
    for slot in slots:
        place = accounts.places[slot]
        place.changed = False
        for pool in range(len(ROW_BYTES)):
            place.wanted[pool] = 0
        get(accounts.heads, slot, 1, stored, at)
        _fit(accounts, slot)
        at = _unpack(accounts, slot, stored, at)


@kernel
def stored_size(accounts: AccountTables, slots: Integers) -> int:
    """Give the most bytes that these accounts can take."""
    size = 0
    for slot in slots:
        size += _most_bytes(accounts.heads[slot])
    return size


@kernel
def store_accounts(accounts: AccountTables, slots: Integers, out: Bytes, ends: Integers) -> None:
    at = 0
    for number, slot in enumerate(slots):
        at = ends[number] = _pack(accounts, slot, out, at)


@kernel
def plan_batch(
    accounts: AccountTables, events: Table[EventRow], most_fees: int
) -> tuple[int, int, bool]:
    """List a batch's accounts, and work out what it may add to each. This changes none of them.

    Gives the bytes for a copy of them, the rows of exposure, and whether the pools have room.
    """
    totals = accounts.totals[0]
    totals.batches += 1
    totals.touched = totals.exposure_changes = totals.lapsed = 0
    for event in events:
        place = accounts.places[event.slot]
        if place.batch != totals.batches:
            accounts.touched[totals.touched] = event.slot
            place.batch, totals.touched = totals.batches, totals.touched + 1
            for pool in range(len(ROW_BYTES)):
                place.wanted[pool] = 0
        is_decided = event.kind in (EventKind.REQUEST, EventKind.REVIEW)
        place.wanted[POSTINGS] += event.kind == EventKind.POSTING
        place.wanted[ITEMS] += event.presentment > 0
        place.wanted[TALLIES] += event.pending_fees + (2 + most_fees if is_decided else 1)
        place.wanted[NAMES] += event.name_bytes

    size, reservations, fits = 0, 0, True
    for pool in range(len(ROW_BYTES)):
        totals.wanted[pool] = 0
    for slot in accounts.touched[: totals.touched]:
        head, place = accounts.heads[slot], accounts.places[slot]
        size, reservations = size + _most_bytes(head), reservations + head.reservations
        if _is_cramped(head, place):
            for pool, used in enumerate(_rows_used(head)):
                totals.wanted[pool] += roomy(pool, used + place.wanted[pool])
    lengths = (
        len(accounts.postings),
        len(accounts.items),
        len(accounts.tallies),
        len(accounts.names),
    )
    for pool, length in enumerate(lengths):
        fits &= totals.ends[pool] + totals.wanted[pool] <= length
    return size, reservations + len(events), fits


@kernel
def begin_batch(accounts: AccountTables, copies: Bytes) -> None:
    """Copy the accounts of the batch that was planned, and give each the room that it may need."""
    at = 0
    for slot in accounts.touched[: accounts.totals[0].touched]:
        head, place = accounts.heads[slot], accounts.places[slot]
        start, at = at, _pack(accounts, slot, copies, at)
        if _is_cramped(head, place):
            get(accounts.heads, slot, 1, copies, start)
            _fit(accounts, slot)
            _unpack(accounts, slot, copies, start)
        place.earlier_items, place.asked, place.changed_before = head.items, False, place.changed


@kernel
def undo_batch(accounts: AccountTables, copies: Bytes) -> None:
    at = 0
    for slot in accounts.touched[: accounts.totals[0].touched]:
        get(accounts.heads, slot, 1, copies, at)
        at = _unpack(accounts, slot, copies, at)
        accounts.places[slot].changed = accounts.places[slot].changed_before


@routine
def _rows_used(head: Head) -> tuple[int, int, int, int]:
    return head.postings, head.items, head.tallies, head.name_bytes


@routine
def _most_bytes(head: Head) -> int:
    size = _FIXED_BYTES
    for pool, used in enumerate(_rows_used(head)):
        size += used * ROW_BYTES[pool]
    return size


@routine
def _is_cramped(head: Head, place: Placement) -> bool:
    cramped = False
    for pool, used in enumerate(_rows_used(head)):
        cramped |= used + place.wanted[pool] > place.room[pool]
    return cramped


@routine
def _fit(accounts: AccountTables, slot: int) -> None:
    """Give an account new rows where its own would soon be full, or are far too many."""
    totals, place = accounts.totals[0], accounts.places[slot]
    for pool, used in enumerate(_rows_used(accounts.heads[slot])):
        rows = used + place.wanted[pool]
        if not rows + rows // 16 < place.room[pool] <= 4 * roomy(pool, rows):
            place.first[pool], place.room[pool] = totals.ends[pool], roomy(pool, rows)
            totals.ends[pool] += place.room[pool]


@routine
def _unpack(accounts: AccountTables, slot: int, stored: Bytes, at: int) -> int:
    """Fill the rows of an account whose head is in place, and return where its bytes end."""
    head, place = accounts.heads[slot], accounts.places[slot]
    at += accounts.heads.itemsize
    if head.histories:
        at = get(accounts.histories, slot, 1, stored, at)
    else:
        get(accounts.histories, slot, 1, _EMPTY_HISTORY, 0)
    at = get(accounts.postings, place.first[POSTINGS], head.postings, stored, at)
    at = get(accounts.items, place.first[ITEMS], head.items, stored, at)
    at = get(accounts.tallies, place.first[TALLIES], head.tallies, stored, at)
    at = get(accounts.names, place.first[NAMES], head.name_bytes, stored, at)

    _index(accounts.postings, accounts.posting_index, place, POSTINGS, head.postings)
    _index(accounts.items, accounts.item_index, place, ITEMS, head.items)
    for row in range(place.first[ITEMS], place.first[ITEMS] + place.room[ITEMS]):
        accounts.links[row].oldest = NOWHERE
    name_at, place.presented_again, place.none_lapse_until = 0, False, 0
    place.has_holds = place.has_increments = False
    place.unposted_minor = 0
    for row in own_items(accounts, slot):
        item = accounts.items[row]
        accounts.links[row].name_at, name_at = name_at, name_at + item.name_bytes
        place.presented_again |= item.presentment > 1
        place.has_holds |= item.hold
        place.has_increments |= item.increment > 0
        place.unposted_minor += unposted_minor(item)
        if is_live(item):
            chain_by_amount(accounts, slot, row)
    return at


@routine
def _index(table: Table[AnyKnown], index: Index, place: Placement, pool: int, count: int) -> None:
    first = place.first[pool]
    for at in range(2 * first, 2 * (first + place.room[pool])):
        index[at] = NOWHERE
    for row in range(first, first + count):
        enter(table, index, place, pool, row)


@routine
def _pack(accounts: AccountTables, slot: int, out: Bytes, start: int) -> int:
    """Leave out what is forgotten, and return where the bytes end."""
    accounts.spare_head[0] = accounts.heads[slot]
    head = accounts.spare_head[0]
    head.histories = accounts.histories[slot].day > 0
    at = put(out, start + accounts.heads.itemsize, accounts.histories, slot, head.histories)

    oldest = accounts.places[slot].first[POSTINGS]
    while head.postings and not is_recent(head.newest_day, accounts.postings[oldest].seen_day):
        oldest, head.postings = oldest + 1, head.postings - 1
    at = put(out, at, accounts.postings, oldest, head.postings)

    for row in own_items(accounts, slot):
        item = accounts.items[row]
        if not is_live(item):
            item.name_bytes = 0
        if item.reservation or is_recent(head.newest_day, item.seen_day):
            at = put(out, at, accounts.items, row, 1)
        else:
            head.items -= 1
    tallies = accounts.tallies[own_tallies(accounts, slot)]
    for row in range(len(tallies)):
        if tallies[row].count:
            at = put(out, at, tallies, row, 1)
        else:
            head.tallies -= 1

    names_start = at
    for row in own_items(accounts, slot):
        size = accounts.items[row].name_bytes
        if size:
            at = put(out, at, accounts.names, name_start(accounts, slot, row), size)
    head.name_bytes = at - names_start
    put(out, start, accounts.spare_head, 0, 1)
    return at

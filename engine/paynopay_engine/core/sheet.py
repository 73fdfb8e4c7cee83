"""A run's accounts, opened into shared tables with room for what its events may add."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from paynopay_engine.compiled import Bytes, Record, Table, cut, get, joined, kernel, put, routine
from paynopay_engine.core.account import HEAD, ITEM, OPEN, POSTING, TALLY, is_recent
from paynopay_engine.core.history import EMPTY_HISTORY, HISTORY

NOWHERE = -1

# Where an account's rows begin in each table, and how many they may grow to.
_PLACE = np.dtype(
    [
        *((f"first_{row}", "i8") for row in ("posting", "item", "tally")),
        *((f"{row}_room", "i8") for row in ("posting", "item", "tally")),
        ("changed", "?"),
        ("asked", "?"),  # the run holds a request of its
        ("presented_again", "?"),  # it may have an item of a later presentment
        ("none_lapse_until", "i8"),  # none of its reservations ends before this day does
        ("lapsed", "i8"),
    ]
)
# How the number and sum of reservations changed. The rows in use have a currency.
_EXPOSURE = np.dtype(
    [(name, "i8") for name in ("partition", "currency", "day", "count", "total_minor")]
)
_HEAD_BYTES = HEAD.itemsize


class Sheet(NamedTuple):
    # A row for each account: its slot.
    heads: Table
    histories: Table
    places: Table
    # An index is each account's hash table of its rows, with two places for each row.
    postings: Table
    posting_index: Table
    items: Table
    item_index: Table
    tallies: Table
    names_at: Table  # where each item's id is in `data`
    data: Bytes
    exposure: Table


def open_sheet(stored: Sequence[bytes], slots: Table, fees: int, new_names: bytes = b"") -> Sheet:
    """`slots` gives each event's account, and `fees` the most that one event may be charged."""
    data, accounts, events = joined([EMPTY_HISTORY, *stored, new_names]), len(stored), len(slots)
    postings, items = (len(data) // kind.itemsize + events for kind in (POSTING, ITEM))
    sheet = Sheet(
        heads=np.empty(accounts, HEAD),
        histories=np.empty(accounts, HISTORY),
        places=np.zeros(accounts, _PLACE),
        postings=np.empty(postings, POSTING),
        posting_index=np.empty(2 * postings, np.int32),
        items=np.empty(items, ITEM),
        item_index=np.empty(2 * items, np.int32),
        tallies=np.empty(len(data) // TALLY.itemsize + events * (1 + fees), TALLY),
        names_at=np.empty(items, np.int64),
        data=data,
        exposure=np.empty(0, _EXPOSURE),
    )
    reservations = _open(sheet, np.bincount(slots), fees)
    return sheet._replace(exposure=np.zeros(events + reservations + 1, _EXPOSURE))


def close_sheet(sheet: Sheet) -> Iterator[bytes]:
    """Each account as it is now stored, or nothing if it has not changed."""
    events = len(sheet.exposure)
    most = len(sheet.data) + sheet.histories.nbytes + sheet.tallies.nbytes
    out = np.empty(most + events * (POSTING.itemsize + ITEM.itemsize), np.uint8)
    ends = np.empty(len(sheet.heads), np.int64)
    _close(sheet, out, ends)
    return cut(out, ends.tolist())


@routine
def _find(table: Table, index: Table, first: int, room: int, key: int, check: int) -> int:
    """The place in the index that holds this id's row, or else the free one that would."""
    at = check * 2 * room >> 32
    while True:
        row = index[2 * first + at]
        if row == NOWHERE or (table[row].key == key and table[row].check == check):
            return 2 * first + at
        at = (at + 1) % (2 * room)


@routine
def posting_place(sheet: Sheet, step: Record) -> int:
    place, key, check = sheet.places[step.slot], step.posting_key, step.posting_check
    return _find(
        sheet.postings, sheet.posting_index, place.first_posting, place.posting_room, key, check
    )


@routine
def item_place(sheet: Sheet, step: Record) -> int:
    place, key, check = sheet.places[step.slot], step.item_key, step.item_check
    return _find(sheet.items, sheet.item_index, place.first_item, place.item_room, key, check)


@routine
def _index(table: Table, index: Table, first: int, count: int, room: int) -> None:
    for at in range(2 * first, 2 * (first + room)):
        index[at] = NOWHERE
    for row in range(first, first + count):
        index[_find(table, index, first, room, table[row].key, table[row].check)] = row


@routine
def own_postings(sheet: Sheet, slot: int) -> range:
    first = sheet.places[slot].first_posting
    return range(first, first + sheet.heads[slot].postings)


@routine
def own_items(sheet: Sheet, slot: int) -> range:
    """Oldest first."""
    first = sheet.places[slot].first_item
    return range(first, first + sheet.heads[slot].items)


@routine
def own_tallies(sheet: Sheet, slot: int) -> slice:
    first = sheet.places[slot]["first_tally"]
    return slice(first, first + sheet.heads[slot]["tallies"])


@routine
def tally(sheet: Sheet, slot: int, day: int, name: int) -> Record:
    """It is made if the account has none."""
    head, place, tallies = sheet.heads[slot], sheet.places[slot], sheet.tallies
    row = end = place.first_tally + head.tallies
    while row > place.first_tally:
        before = tallies[row - 1]
        if before.day == day and before.name == name:
            return before
        if before.day < day or (before.day == day and before.name < name):
            break
        row -= 1
    if head.tallies == place.tally_room:
        raise IndexError("the sheet has no room for a tally")
    head.tallies += 1
    for later in range(end, row, -1):
        tallies[later] = tallies[later - 1]
    made = tallies[row]
    made.day, made.name, made.count, made.total_minor = day, name, 0, 0
    return made


@kernel
def _open(sheet: Sheet, events: Table, fees: int) -> int:
    """Return the number of reservations that the accounts hold."""
    data, at, posting, item, tally = sheet.data, sheet.histories.itemsize, 0, 0, 0
    reservations = 0
    for slot in range(len(sheet.heads)):
        at = get(sheet.heads, slot, 1, data, at)
        head, place = sheet.heads[slot], sheet.places[slot]
        if head.histories:
            at = get(sheet.histories, slot, 1, data, at)
        else:
            get(sheet.histories, slot, 1, data, 0)
        at = get(sheet.postings, posting, head.postings, data, at)
        at = get(sheet.items, item, head.items, data, at)
        at = get(sheet.tallies, tally, head.tallies, data, at)
        name_at, at = at, at + head.name_bytes
        for row in range(item, item + head.items):
            sheet.names_at[row] = name_at
            name_at += sheet.items[row].name_bytes
            place.presented_again |= sheet.items[row].presentment > 1
        reservations += head.reservations

        place.first_posting, place.posting_room = posting, head.postings + events[slot]
        place.first_item, place.item_room = item, head.items + events[slot]
        place.first_tally, place.tally_room = tally, head.tallies + events[slot] * (1 + fees)
        _index(sheet.postings, sheet.posting_index, posting, head.postings, place.posting_room)
        _index(sheet.items, sheet.item_index, item, head.items, place.item_room)
        posting += place.posting_room
        item += place.item_room
        tally += place.tally_room
    return reservations


@kernel
def _close(sheet: Sheet, out: Bytes, ends: Table) -> None:
    end = 0
    for slot in range(len(sheet.heads)):
        if sheet.places[slot].changed:
            start, end = end, _write_tables(sheet, slot, out, end + _HEAD_BYTES)
            put(out, start, sheet.heads, slot, 1)
        ends[slot] = end


@routine
def _write_tables(sheet: Sheet, slot: int, out: Bytes, at: int) -> int:
    """Leave out what is forgotten, and count the rest in the head."""
    head, place = sheet.heads[slot], sheet.places[slot]
    head.histories = sheet.histories[slot].day > 0
    at = put(out, at, sheet.histories, slot, head.histories)

    oldest = place.first_posting
    while head.postings and not is_recent(head.newest_day, sheet.postings[oldest].seen_day):
        oldest, head.postings = oldest + 1, head.postings - 1
    at = put(out, at, sheet.postings, oldest, head.postings)

    items = own_items(sheet, slot)
    for row in items:
        item = sheet.items[row]
        if item.outcome != OPEN and not item.reservation:
            item.name_bytes = 0
        if item.reservation or is_recent(head.newest_day, item.seen_day):
            at = put(out, at, sheet.items, row, 1)
        else:
            head.items -= 1
    for row in range(place.first_tally, place.first_tally + head.tallies):
        if sheet.tallies[row].count:
            at = put(out, at, sheet.tallies, row, 1)
        else:
            head.tallies -= 1

    names_start = at
    for row in items:
        if sheet.items[row].name_bytes:
            at = put(out, at, sheet.data, sheet.names_at[row], sheet.items[row].name_bytes)
    head.name_bytes = at - names_start
    return at

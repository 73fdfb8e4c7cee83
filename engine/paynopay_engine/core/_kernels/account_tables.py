"""A partition's open accounts, side by side in tables, and how their rows are found."""

from typing import Annotated, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.core._kernels.events import NOWHERE, EventRow
from paynopay_engine.core.state.layout import (
    REMEMBERED_DAYS,
    Digest,
    Head,
    Known,
    Outcome,
    StoredItem,
    StoredPosting,
    Tally,
)
from paynopay_engine.features.history import History
from paynopay_engine.layouts import Bytes, Int32, Integers, Row, Table

Index = NDArray[np.int32]
AnyKnown = TypeVar("AnyKnown", bound=Known)

# The pools, of which each account has a run of rows.
POSTINGS, ITEMS, TALLIES, NAMES = POOLS = range(4)
ByPool = Annotated[Integers, ("<i8", len(POOLS))]


class Placement(Row):
    """Where an account's rows are, and what is known of it only while it is open."""

    first: ByPool
    room: ByPool
    wanted: ByPool  # the most rows that its latest batch may add
    batch: int  # the number of that batch
    earlier_items: int  # which it had before that batch
    asked: bool  # that batch holds a request of its
    changed: bool  # since the last checkpoint
    changed_before: bool  # that batch
    presented_again: bool  # it may have an item of a later presentment
    has_holds: bool  # if false, none of its items is a card hold
    has_increments: bool  # if false, none is an increment of one
    unposted_minor: int  # of its paid items, but for holds and any that its balance may have
    held_up_in: int  # the last sweep in which one of its items had to wait
    none_lapse_until: int  # none of its reservations ends before this day does


class ItemLink(Row):
    """Stands beside an item. Like an index, it counts rows from its account's first."""

    name_at: Int32
    # Items whose amounts hash alike form a chain. Each row also holds the ends of one chain.
    later: Int32
    oldest: Int32
    newest: Int32


class Totals(Row):
    ends: ByPool  # of the rows that have been given out
    wanted: ByPool  # the most that the batch in hand may need beyond those
    batches: int
    sweeps: int
    # Of the batch in hand.
    touched: int  # accounts
    exposure_changes: int
    lapsed: int  # reservations


class ExposureChange(Row):
    """How the number and sum of a day's reservations changed."""

    currency: int
    day: int
    count: int
    total_minor: int


class AccountTables(NamedTuple):
    totals: Table[Totals]  # one row
    # A row for each account: its slot.
    heads: Table[Head]
    histories: Table[History]
    places: Table[Placement]
    touched: Integers  # the slots of the batch in hand
    # The pools. An index is each account's hash table of its rows, with two cells for each row.
    postings: Table[StoredPosting]
    posting_index: Index
    items: Table[StoredItem]
    item_index: Index
    links: Table[ItemLink]
    tallies: Table[Tally]
    names: Bytes
    # Room to work in, as compiled code cannot allocate.
    exposure: Table[ExposureChange]
    spare_rows: Index  # as many as there are of postings
    spare_head: Table[Head]


@routine
def is_recent(today: int, seen_day: int) -> bool:
    return seen_day >= today - REMEMBERED_DAYS


@routine
def posting_day(posting: StoredPosting) -> int:
    return posting.seen_day - posting.days_late


@routine
def own_postings(accounts: AccountTables, slot: int) -> range:
    first = accounts.places[slot].first[POSTINGS]
    return range(first, first + accounts.heads[slot].postings)


@routine
def own_items(accounts: AccountTables, slot: int) -> range:
    """Give the rows of an account's items, oldest first."""
    first = accounts.places[slot].first[ITEMS]
    return range(first, first + accounts.heads[slot].items)


@routine
def own_tallies(accounts: AccountTables, slot: int) -> slice:
    first = accounts.places[slot].first[TALLIES]
    return slice(first, first + accounts.heads[slot].tallies)


@routine
def name_start(accounts: AccountTables, slot: int, item_row: int) -> int:
    return int(accounts.places[slot].first[NAMES] + accounts.links[item_row].name_at)


@routine
def _cell(table: Table[AnyKnown], index: Index, first: int, room: int, digest: Digest) -> int:
    """Find the cell of the index that holds this id's row, or else the free one that would."""
    at = digest.check * 2 * room >> 32
    while index[2 * first + at] != NOWHERE:
        found = table[first + index[2 * first + at]].digest
        if found.key == digest.key and found.check == digest.check:
            break
        at = (at + 1) % (2 * room)
    return 2 * first + at


@routine
def _find(table: Table[AnyKnown], index: Index, first: int, room: int, digest: Digest) -> int:
    row: int = index[_cell(table, index, first, room, digest)]
    return NOWHERE if row == NOWHERE else first + row


@routine
def find_posting(accounts: AccountTables, event: EventRow) -> int:
    place = accounts.places[event.slot]
    first, room = place.first[POSTINGS], place.room[POSTINGS]
    return _find(accounts.postings, accounts.posting_index, first, room, event.posting_digest)


@routine
def find_item(accounts: AccountTables, event: EventRow) -> int:
    first, room = accounts.places[event.slot].first[ITEMS], accounts.places[event.slot].room[ITEMS]
    return _find(accounts.items, accounts.item_index, first, room, event.item_digest)


@routine
def enter(table: Table[AnyKnown], index: Index, place: Placement, pool: int, row: int) -> None:
    """Make a row the one that its id finds."""
    first, room = place.first[pool], place.room[pool]
    if row >= first + room:
        raise IndexError("an account has outgrown its room")
    index[_cell(table, index, first, room, table[row].digest)] = row - first


@routine
def _chain_of(accounts: AccountTables, slot: int, amount_minor: int) -> ItemLink:
    place, scattered = accounts.places[slot], amount_minor * 0x9E3779B1 & 0xFFFFFFFF
    row: int = place.first[ITEMS] + (scattered * place.room[ITEMS] >> 32)
    return accounts.links[row]


@routine
def chain_by_amount(accounts: AccountTables, slot: int, row: int) -> None:
    """Let a posting that names no item find this one."""
    first = accounts.places[slot].first[ITEMS]
    chain = _chain_of(accounts, slot, accounts.items[row].amount_minor)
    if chain.oldest == NOWHERE:
        chain.oldest = row - first
    else:
        accounts.links[first + chain.newest].later = row - first
    chain.newest, accounts.links[row].later = row - first, NOWHERE


@routine
def oldest_alike(accounts: AccountTables, slot: int, amount_minor: int) -> int:
    """Begin on the open or reserved items of an amount. Some others come with them."""
    place, chain = accounts.places[slot], _chain_of(accounts, slot, amount_minor)
    # An item of the batch in hand may be settled already, and have yet to be reserved.
    while NOWHERE < chain.oldest < place.earlier_items:
        row = place.first[ITEMS] + chain.oldest
        if is_live(accounts.items[row]):
            break
        chain.oldest = accounts.links[row].later
    return NOWHERE if chain.oldest == NOWHERE else int(place.first[ITEMS] + chain.oldest)


@routine
def next_alike(accounts: AccountTables, slot: int, row: int) -> int:
    later = accounts.links[row].later
    return NOWHERE if later == NOWHERE else int(accounts.places[slot].first[ITEMS] + later)


@routine
def hold_key(accounts: AccountTables, event: EventRow, row: int) -> int:
    """Give the `digest.key` that a hold and its increments share: this row's, or the event's."""
    return event.item_digest.key if row == NOWHERE else accounts.items[row].digest.key


@routine
def is_live(item: StoredItem) -> bool:
    return item.outcome == Outcome.OPEN or item.reservation != 0


@routine
def tally(accounts: AccountTables, slot: int, day: int, name: int) -> Tally:
    """Find an account's tally, or make it."""
    head, place, tallies = accounts.heads[slot], accounts.places[slot], accounts.tallies
    end: int = place.first[TALLIES] + head.tallies
    row = end
    while row > place.first[TALLIES]:
        before = tallies[row - 1]
        if before.day == day and before.name == name:
            return before
        if before.day < day or (before.day == day and before.name < name):
            break
        row -= 1
    if head.tallies == place.room[TALLIES]:
        raise IndexError("an account has outgrown its room")
    head.tallies += 1
    for later in range(end, row, -1):
        tallies[later] = tallies[later - 1]
    made = tallies[row]
    made.day, made.name, made.count, made.total_minor = day, name, 0, 0
    return made

"""A partition's accounts in memory. They stay open from one batch to the next."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, filterfalse
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.batching import in_batches
from paynopay_engine.core._kernels import stored_form
from paynopay_engine.core._kernels.account_tables import (
    ITEMS,
    NAMES,
    POOLS,
    POSTINGS,
    TALLIES,
    AccountTables,
    ExposureChange,
    ItemLink,
    Placement,
    Totals,
)
from paynopay_engine.core._kernels.events import EventRow
from paynopay_engine.core.state.layout import NEW_ACCOUNT, Head, StoredItem, StoredPosting, Tally
from paynopay_engine.features.history import History
from paynopay_engine.layouts import Bytes, Integers, Table, join_bytes, split_bytes

# The tables of each pool, with the cells that they have for each of its rows.
_TABLES = {
    POSTINGS: {"postings": 1, "posting_index": 2},
    ITEMS: {"items": 1, "item_index": 2, "links": 1},
    TALLIES: {"tallies": 1},
    NAMES: {"names": 1},
}
_BY_SLOT = "heads", "histories", "places", "touched"


class Accounts(Mapping[str, bytes]):
    """As a mapping, it gives each account's stored bytes.

    One that is loaded is opened only when a batch needs it, so to read it takes no compiled code.
    """

    def __init__(self) -> None:
        self.tables = _no_tables()
        self._slots: dict[str, int] = {}
        self._ids: list[str] = []  # by slot
        self._free: list[int] = []
        self._unopened: dict[str, bytes] = {}
        self._erased = set[str]()  # since the last checkpoint
        # Of the batch in hand.
        self._new: list[str] = []
        self._copies: Bytes | None = None

    def __len__(self) -> int:
        return len(self._slots) + len(self._unopened)

    def __iter__(self) -> Iterator[str]:
        return chain(self._slots, self._unopened)

    def __contains__(self, account_id: object) -> bool:
        return account_id in self._slots or account_id in self._unopened

    def __getitem__(self, account_id: str) -> bytes:
        if account_id in self._unopened:
            return self._unopened[account_id]
        return next(self._stored([self._slots[account_id]]))

    def lacking(self, account_ids: Iterable[str]) -> Iterator[str]:
        closed = filterfalse(self._slots.__contains__, account_ids)
        return filterfalse(self._unopened.__contains__, closed)

    def load(self, account_id: str, stored: bytes) -> None:
        """Take an account in the current format, with no notes after its tables."""
        self.forget(account_id)
        self._unopened[account_id] = stored

    def forget(self, account_id: str) -> None:
        self._unopened.pop(account_id, None)
        if (slot := self._slots.pop(account_id, None)) is not None:
            self._ids[slot] = ""
            self._free.append(slot)

    def erase(self, account_id: str) -> None:
        # It stays in memory as a new account, or the stored one would be loaded again.
        self.load(account_id, NEW_ACCOUNT)
        self._erased.add(account_id)

    def take_changes(self) -> dict[str, bytes]:
        """Give the accounts that have changed since the last call. An erased one is empty."""
        changed = self.tables.places["changed"][: len(self._ids)]
        changed[self._free] = False
        slots = changed.nonzero()[0].tolist()
        changes = dict.fromkeys(self._erased, b"")
        changes.update(zip(map(self._ids.__getitem__, slots), self._stored(slots), strict=True))
        changed[:], self._erased = False, set()
        return changes

    def unchanged(self) -> Iterator[str]:
        """Give the accounts that the last checkpoint has, those idle longest first."""
        places = self.tables.places[: len(self._ids)]
        (slots,) = (~places["changed"]).nonzero()
        in_order = slots[places["batch"][slots].argsort(kind="stable")].tolist()
        opened = filter(None, map(self._ids.__getitem__, in_order))
        return filterfalse(self._erased.__contains__, chain(self._unopened, opened))

    def slots(self, account_ids: Sequence[str]) -> list[int]:
        """Give each account's slot, opening it if need be. One that is not here is new."""
        try:
            return list(map(self._slots.__getitem__, account_ids))
        except KeyError:
            self._open(list(filterfalse(self._slots.__contains__, dict.fromkeys(account_ids))))
            return list(map(self._slots.__getitem__, account_ids))

    def begin_batch(self, events: Table[EventRow], most_fees: int) -> AccountTables:
        """Make ready for these events to change their accounts in place, or to be undone."""
        size, changes, fits = stored_form.plan_batch(self.tables, events, most_fees)
        if not fits:
            self._make_room(self.tables.totals["wanted"][0].tolist())
        if changes > len(self.tables.exposure):
            self.tables = self.tables._replace(exposure=ExposureChange.empty(2 * changes))
        copies = np.empty(size, np.uint8)
        stored_form.begin_batch(self.tables, copies)
        self._copies = copies
        return self.tables

    def end_batch(self) -> None:
        """Keep its changes. An account that it would have made, and did not, is let go."""
        self._copies = None
        while self._new:
            account_id = self._new.pop()
            if not self.tables.places["changed"][self._slots[account_id]]:
                self.forget(account_id)

    def undo_batch(self) -> None:
        if self._copies is not None:
            stored_form.undo_batch(self.tables, self._copies)
        self.end_batch()

    def _open(self, account_ids: list[str]) -> None:
        stored = join_bytes(self._unopened.get(key, NEW_ACCOUNT) for key in account_ids)
        self._add_slots(len(account_ids) - len(self._free))
        # As if all of their bytes were rows of each pool.
        self._make_room(
            [
                stored_form.roomy(pool, len(stored) // size)
                + len(account_ids) * stored_form.roomy(pool, 0)
                for pool, size in enumerate(stored_form.ROW_BYTES)
            ]
        )
        slots = [self._free.pop() for _ in account_ids]
        stored_form.open_accounts(self.tables, np.array(slots), stored)
        for account_id, slot in zip(account_ids, slots, strict=True):
            self._slots[account_id], self._ids[slot] = slot, account_id
            if self._unopened.pop(account_id, None) is None:
                self._new.append(account_id)

    def _stored(self, slots: list[int]) -> Iterator[bytes]:
        for some in map(np.array, in_batches(slots, 64)):  # so that `out` stays in the cache
            out = np.empty(stored_form.stored_size(self.tables, some), np.uint8)
            ends = np.empty(len(some), np.int64)
            stored_form.store_accounts(self.tables, some, out, ends)
            yield from split_bytes(out, ends.tolist())

    def _add_slots(self, count: int) -> None:
        used, wanted = len(self._ids), len(self._ids) + count
        if wanted > len(self.tables.heads):
            rows = np.arange(used)
            larger = {
                name: _gathered(getattr(self.tables, name), 1, rows, 2 * wanted)
                for name in _BY_SLOT
            }
            self.tables = self.tables._replace(**larger)
        if count > 0:
            self.tables.places[used:wanted] = Placement.zeros(count)
            self._free += reversed(range(used, wanted))
            self._ids += [""] * count

    def _make_room(self, wanted: Sequence[int]) -> None:
        """Lay each pool out afresh that lacks these rows, without the rows that accounts left."""
        ends = self.tables.totals["ends"][0]
        for pool in POOLS:
            if ends[pool] + wanted[pool] <= len(getattr(self.tables, next(iter(_TABLES[pool])))):
                continue
            places = self.tables.places[: len(self._ids)]
            first, room = places["first"][:, pool], places["room"][:, pool]
            room[self._free] = 0
            moved, used = room.cumsum() - room, int(room.sum())
            rows, length = np.repeat(first - moved, room) + np.arange(used), used + wanted[pool]
            tables = {
                name: _gathered(getattr(self.tables, name), cells, rows, length + length // 4)
                for name, cells in _TABLES[pool].items()
            }
            if pool == POSTINGS:
                tables["spare_rows"] = np.empty(len(tables["postings"]), np.int32)
            self.tables, first[:], ends[pool] = self.tables._replace(**tables), moved, used


def _gathered(table: NDArray[Any], cells: int, rows: Integers, length: int) -> Any:
    """Make a table of this length, which begins with these rows of another."""
    made = np.empty(length * cells, table.dtype)
    # Unless it may clip, `take` goes through a buffer as large as its result.
    table.reshape(-1, cells).take(rows, 0, made.reshape(-1, cells)[: len(rows)], mode="clip")
    return made


def _no_tables() -> AccountTables:
    return AccountTables(
        totals=Totals.zeros(1),
        heads=Head.empty(0),
        histories=History.empty(0),
        places=Placement.empty(0),
        touched=np.empty(0, np.int64),
        postings=StoredPosting.empty(0),
        posting_index=np.empty(0, np.int32),
        items=StoredItem.empty(0),
        item_index=np.empty(0, np.int32),
        links=ItemLink.empty(0),
        tallies=Tally.empty(0),
        names=np.empty(0, np.uint8),
        exposure=ExposureChange.empty(0),
        spare_rows=np.empty(0, np.int32),
        spare_head=Head.empty(1),
    )

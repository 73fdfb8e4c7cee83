"""A stored account, opened for reading."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import NamedTuple, Self

import numpy as np

from paynopay_contracts.decisions import Decision, Fee, item_digest, part_digest
from paynopay_contracts.events import Inquiry
from paynopay_engine.core.state.layout import (
    STATE_FORMAT,
    Digest,
    Head,
    Reservation,
    StoredItem,
    StoredPosting,
    Tally,
    account_size,
    currency_code,
    fee_name,
)
from paynopay_engine.core.state.migration import migrated
from paynopay_engine.features.history import EMPTY_HISTORY, History
from paynopay_engine.layouts import Table
from paynopay_engine.policy.calendar import date_of

_read_latest_time = Head.packer("latest_time").unpack_from


class OpenItem(NamedTuple):
    """An item that the bank has not settled, or that still holds a reservation."""

    item_id: str
    presentment: int
    requested_on: date
    amount_minor: int
    reserved_minor: int
    reserved_until: date | None
    in_review: bool
    in_doubt: bool
    taken_as_posted: bool
    hold: bool
    increment: int


@dataclass(frozen=True)
class Account:
    """The properties and `open_items` are for anyone. The tables are the core's own."""

    head: Head
    history: bytes
    postings: Table[StoredPosting]
    items: Table[StoredItem]
    tallies: Table[Tally]
    names: bytes

    @classmethod
    def read(cls, stored: bytes) -> Self:
        """Open an account of any format. Raises PaynopayError if it is damaged."""
        stored = migrated(stored)
        end, head = account_size(stored), Head.unpack(stored)
        start = Head.size + head.histories * History.size
        postings = StoredPosting.read(stored, head.postings, start)
        items = StoredItem.read(stored, head.items, start + postings.nbytes)
        tallies = Tally.read(stored, head.tallies, start + postings.nbytes + items.nbytes)
        history = stored[Head.size : start] or EMPTY_HISTORY
        return cls(head, history, postings, items, tallies, stored[end - head.name_bytes : end])

    @property
    def currency(self) -> str | None:
        return currency_code(self.head.currency) if self.head.currency else None

    @property
    def available_minor(self) -> int | None:
        """The balance after the newest posting, if there was one."""
        return self.head.available_minor if self.head.balance_time else None

    @property
    def newest_balance(self) -> tuple[int, datetime] | None:
        """The newest balance of any posting or request, and its time."""
        time = self.head.latest_time
        return (self.head.latest_minor, datetime.fromtimestamp(time, UTC)) if time else None

    @property
    def reserved_minor(self) -> int:
        return self.head.reserved_minor

    @property
    def newest_day(self) -> int:
        return self.head.newest_day

    @property
    def newest_time(self) -> datetime:
        return datetime.fromtimestamp(self.head.newest_time, UTC)

    def open_items(self) -> list[OpenItem]:
        ends = self.items["name_bytes"].cumsum(dtype=np.int64)
        return [
            _open_item(self.names[end - item.name_bytes : end].decode(), item)
            for item, end in zip(self.items, ends, strict=True)
            if item.name_bytes
        ]

    def items_held_on(self, day: date) -> list[OpenItem]:
        """List those in review, or paid and not posted, that an event of this day would find."""
        return [
            i for i in self.open_items() if i.in_review or (i.reserved_until or date.min) >= day
        ]

    def amounts_posted(self, days: range) -> list[int]:
        """List the amounts of the postings of these days, as far as it remembers them."""
        posted = self.postings["seen_day"] - self.postings["days_late"]
        return list(self.postings["amount_minor"][np.isin(posted, days)].tolist())

    def exposure(self) -> list[tuple[int, int]]:
        """Give the request's day and the amount of each reservation in the partition's totals."""
        uncounted = Reservation.RELEASED, Reservation.TAKEN_AS_POSTED
        held = self.items[~np.isin(self.items["reservation"], uncounted)]
        return list(zip(held["request_day"].tolist(), held["reserved_minor"].tolist(), strict=True))

    def item(self, named: Decision | Inquiry) -> StoredItem | None:
        """Find the latest item under these ids, if the account remembers one."""
        digest = item_digest(named.account_id, named.item_id or "", named.presentment)
        digest = part_digest(digest, named.increment or 0)
        found = self.items[self.items["digest"] == Digest.read(digest)]
        return found[-1] if len(found) else None

    def before_fee(self, day: int, fee: Fee) -> Self:
        tallies = self.tallies.copy()
        charged = (tallies["day"] == day) & (tallies["name"] == fee_name(fee.id))
        tallies["count"] -= charged
        tallies["total_minor"] -= charged * fee.amount_minor
        return replace(self, tallies=tallies)

    def tallies_alone(self) -> bytes:
        """Store the tallies again, as an account that holds nothing else."""
        return Head.pack(format=STATE_FORMAT, tallies=len(self.tallies)) + self.tallies.tobytes()


def has_balance(stored: bytes | None) -> bool:
    """Say whether any event has given an account's balance. None is one that was never stored."""
    return bool(stored and _read_latest_time(migrated(stored))[0])


def _open_item(item_id: str, item: StoredItem) -> OpenItem:
    reservation = Reservation(item.reservation)
    return OpenItem(
        item_id=item_id,
        presentment=int(item.presentment),
        requested_on=date_of(int(item.request_day)),
        amount_minor=int(item.amount_minor),
        reserved_minor=0
        if reservation == Reservation.TAKEN_AS_POSTED
        else int(item.reserved_minor),
        reserved_until=date_of(int(item.reserved_until))
        if reservation >= Reservation.HELD
        else None,
        in_review=reservation == Reservation.IN_REVIEW,
        in_doubt=reservation == Reservation.IN_DOUBT,
        taken_as_posted=reservation == Reservation.TAKEN_AS_POSTED,
        hold=bool(item.hold),
        increment=int(item.increment),
    )

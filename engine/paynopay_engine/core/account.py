"""All that the engine holds about one account, in the bytes that memory and Redis both keep.

They are a HEAD, then the tables that it counts, in its order. Changing any of these layouts needs a
new state format, and a step in `migration`.
"""

import struct
from dataclasses import dataclass, replace
from hashlib import blake2s
from types import SimpleNamespace
from typing import Self
from zlib import crc32

import numpy as np
from msgspec import Struct

from paynopay_contracts.decisions import Decision, Fee, item_digest
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.compiled import Record, Table, routine
from paynopay_engine.core.attributes import Timeline, Value
from paynopay_engine.core.history import EMPTY_HISTORY, HISTORY

STATE_FORMAT = 2
REPEAT_WINDOW_DAYS = 35

# What became of an item, or is to become of it. It is EXPIRED if the bank never said.
ACTIONS = (None, "pay", "return", "review")
OPEN, PAY, RETURN, REVIEW, EXPIRED = range(5)
# An item's reservation. From HELD on, we paid the item and have not seen its posting: the bank's
# balance may include it when it is IN_DOUBT, and does when it is TAKEN_AS_POSTED.
RELEASED, IN_REVIEW, HELD, IN_DOUBT, TAKEN_AS_POSTED = range(5)

HEAD = np.dtype(
    [
        ("format", "<u4"),
        ("histories", "<u4"),  # 0 until there is something to record, then 1
        ("postings", "<u4"),
        ("items", "<u4"),
        ("tallies", "<u4"),
        ("name_bytes", "<u4"),  # the ids of the items that are open or reserved, one after another
        # What the bank said.
        ("currency", "<u4"),
        ("newest_day", "<i4"),
        ("newest_time", "<f8"),
        ("available_minor", "<i8"),  # the newest posting's
        ("balance_time", "<f8"),  # 0 until the first posting
        ("balance_seq", "<i8"),
        ("recent_ids", "<i4"),
        ("open_items", "<i4"),
        ("open_minor", "<i8"),
        # The newest balance of all, and how much of its movement no posting has yet explained.
        ("latest_minor", "<i8"),
        ("latest_time", "<f8"),  # 0 until there is one
        ("latest_seq", "<i8"),
        ("unexplained_minor", "<i8"),
        # What we promised.
        ("reserved_minor", "<i8"),
        ("in_doubt_minor", "<i8"),
        ("reservations", "<i4"),  # of every kind
        ("reviews", "<i4"),
        ("taken_as_posted", "<i4"),
        ("decided_by_0_1", "?"),  # its last item was, and that version took more for repeats
    ]
)
# An id is known by 96 bits of a cryptographic hash. `seen_day` is the account's newest day when we
# last heard of it.
_KNOWN = [("key", "<i8"), ("check", "<u4"), ("seen_day", "<i4")]
POSTING = np.dtype(
    [
        *_KNOWN,
        ("amount_minor", "<i8"),
        ("days_late", "u1"),  # its own day, counted back from `seen_day`
        ("kind", "u1"),
        ("overdrew", "?"),
        ("unclaimed", "?"),  # a debit that found no open item, and may be one that is yet to come
    ]
)
NEVER = 2**31 - 1  # the day on which a review's reservation lapses
NOT_RECORDED = -(2**63)  # an amount that format 1 did not keep
ITEM = np.dtype(
    [
        *_KNOWN,
        ("request_day", "<i4"),  # 0 until it is requested
        ("presentment", "<i4"),
        ("amount_minor", "<i8"),  # as requested, or else as posted, or else 0
        ("name_bytes", "<u2"),
        ("name_check", "<u4"),  # the same for each presentment
        ("outcome", "u1"),
        ("outcome_day", "<i4"),
        ("closed", "?"),
        ("reservation", "u1"),
        ("reserved_minor", "<i8"),
        ("reserved_until", "<i4"),  # the last day
    ]
)
# The number and sum of one day's open requests, or of one fee charged on that day's requests.
# They are kept in order of day and name.
TALLY = np.dtype([("day", "<i4"), ("name", "<i8"), ("count", "<i4"), ("total_minor", "<i8")])
OPEN_REQUESTS = 0


class Waiting(Struct, array_like=True, gc=False):
    """An open review."""

    decision: bytes  # as published, less its features
    attributes: dict[str, Value | None]  # the request's own
    fees: int  # the most lines that it was quoted
    deadline: float


# An account that has attributes or open reviews is stored with them after its tables.
Notes = tuple[Timeline, dict[str, Waiting]]

DAMAGED = "a stored account is damaged: run `paynopay state restore` or `paynopay state rebuild`"
NEW_ACCOUNT = STATE_FORMAT.to_bytes(HEAD.itemsize, "little")
_TABLES = (HISTORY, POSTING, ITEM, TALLY, np.dtype(np.uint8))
_read_counts = struct.Struct("<4x5I").unpack_from


def fee_name(fee_id: str) -> int:
    """A fee's name among the tallies. It holds from one tariff to the next."""
    return int.from_bytes(blake2s(fee_id.encode()).digest()[:7], "little") + 1


def name_check(item_id: str) -> int:
    return crc32(item_id.encode())


def currency_number(code: str) -> int:
    return int.from_bytes(code.encode(), "little")


def currency_code(number: int) -> str:
    return number.to_bytes(3, "little").decode()


def item_key(item_id: str, presentment: int) -> str:
    return f"{presentment}:{item_id}"


def split_item_key(key: str) -> tuple[str, int]:
    presentment, _, item_id = key.partition(":")
    return item_id, int(presentment)


@routine
def is_recent(today: int, seen_day: int) -> bool:
    return seen_day >= today - REPEAT_WINDOW_DAYS - 1


@routine
def posting_day(posting: Record) -> int:
    return int(posting.seen_day - posting.days_late)


def account_size(stored: bytes) -> int:
    """Where the tables end. Compiled code trusts the head, so this comes before it sees them."""
    if len(stored) >= HEAD.itemsize:
        histories, postings, items, tallies, name_bytes = _read_counts(stored)
        size = HEAD.itemsize + histories * HISTORY.itemsize + name_bytes
        size += postings * POSTING.itemsize + items * ITEM.itemsize + tallies * TALLY.itemsize
        if stored[0] == STATE_FORMAT and histories <= 1 and size <= len(stored):
            return int(size)
    raise PaynopayError(DAMAGED)


@dataclass(frozen=True)
class Account:
    """A stored account, opened for reading."""

    head: Record
    history: bytes
    postings: Table
    items: Table
    tallies: Table
    names: bytes

    @classmethod
    def read(cls, stored: bytes) -> Self:
        account_size(stored)
        tables, at = [], HEAD.itemsize
        for kind, count in zip(_TABLES, _read_counts(stored), strict=True):
            tables.append(np.frombuffer(stored, kind, count, at))
            at += count * kind.itemsize
        history = stored[HEAD.itemsize :][: tables[0].nbytes] or EMPTY_HISTORY
        fields = zip(HEAD.names or (), np.frombuffer(stored, HEAD, 1).item(), strict=True)
        head = SimpleNamespace(**dict(fields))
        return cls(head, history, tables[1], tables[2], tables[3], tables[4].tobytes())

    @property
    def currency(self) -> str | None:
        return currency_code(self.head.currency) if self.head.currency else None

    @property
    def available_minor(self) -> int | None:
        return int(self.head.available_minor) if self.head.balance_time else None

    def open_items(self) -> list[tuple[str, Record]]:
        """Those that are open or reserved, each with its id."""
        ends = self.items["name_bytes"].cumsum(dtype=np.int64)
        return [
            (self.names[end - item["name_bytes"] : end].decode(), item)
            for item, end in zip(self.items, ends, strict=True)
            if item["name_bytes"]
        ]

    def request_day(self, decision: Decision) -> int | None:
        digest = item_digest(decision.account_id, decision.item_id, decision.presentment)
        key, check = struct.unpack_from("<qI", digest)
        found = self.items[(self.items["key"] == key) & (self.items["check"] == check)]
        return int(found["request_day"][0]) if len(found) else None

    def uncharged(self, day: int, fee: Fee) -> Self:
        """As it was before this fee."""
        tallies = self.tallies.copy()
        charged = (tallies["day"] == day) & (tallies["name"] == fee_name(fee.id))
        tallies["count"] -= charged
        tallies["total_minor"] -= charged * fee.amount_minor
        return replace(self, tallies=tallies)

    def tallies_alone(self) -> bytes:
        """Stored again, as an account that holds nothing else."""
        head = np.zeros(1, HEAD)
        head["format"], head["tallies"] = STATE_FORMAT, len(self.tallies)
        return head.tobytes() + self.tallies.tobytes()

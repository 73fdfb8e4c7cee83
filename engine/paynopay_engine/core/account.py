"""All that the engine holds about one account, in the bytes that memory and Redis both keep.

They are a HEAD, then the tables that it counts, in its order. Changing any of these layouts needs a
new state format.
"""

import struct
from dataclasses import dataclass, replace
from hashlib import blake2s
from types import SimpleNamespace
from typing import Self

import numpy as np

from paynopay_contracts.decisions import Decision, Fee, decision_digest
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.compiled import Record, Table, routine
from paynopay_engine.core.history import EMPTY_HISTORY, HISTORY

REPEAT_WINDOW_DAYS = 35

NO_SEQ = -1
# What became of an item, or is to become of it.
ACTIONS = (None, "pay", "return", "review")
OPEN, PAY, RETURN, REVIEW = range(4)

HEAD = np.dtype(
    [
        ("histories", "<u4"),  # 0 until there is something to record, then 1
        ("postings", "<u4"),
        ("items", "<u4"),
        ("tallies", "<u4"),
        ("name_bytes", "<u4"),  # the open items' ids, one after another
        # What the bank said.
        ("currency", "<u4"),
        ("newest_day", "<i4"),
        ("newest_time", "<f8"),
        ("available_minor", "<i8"),
        ("balance_time", "<f8"),  # 0 until the first posting
        ("balance_seq", "<i8"),
        ("recent_ids", "<i4"),
        ("open_items", "<i4"),
        ("open_minor", "<i8"),
        # What we promised.
        ("reserved_minor", "<i8"),
        ("reviews", "<i4"),
    ]
)
# An id is known by 96 bits of a cryptographic hash. `seen_day` is the account's newest day when we
# last heard of it.
_KNOWN = [("key", "<i8"), ("check", "<u4"), ("seen_day", "<i4")]
POSTING = np.dtype(_KNOWN)
ITEM = np.dtype(
    [
        *_KNOWN,
        ("request_day", "<i4"),
        ("presentment", "<i4"),
        ("amount_minor", "<i8"),  # 0 until it is requested
        ("name_bytes", "<u2"),
        ("outcome", "u1"),
        ("closed", "?"),
        ("reserved_minor", "<i8"),
        ("in_review", "?"),
    ]
)
# The number and sum of one day's open requests, or of one fee charged on that day's requests.
# They are kept in order of day and name.
TALLY = np.dtype([("day", "<i4"), ("name", "<i8"), ("count", "<i4"), ("total_minor", "<i8")])
OPEN_REQUESTS = 0

DAMAGED = "a stored account is damaged: run `paynopay state restore` or `paynopay state rebuild`"
NEW_ACCOUNT = bytes(HEAD.itemsize)
_TABLES = (HISTORY, POSTING, ITEM, TALLY, np.dtype(np.uint8))
_read_counts = struct.Struct("<5I").unpack_from


def fee_name(fee_id: str) -> int:
    """A fee's name among the tallies. It holds from one tariff to the next."""
    return int.from_bytes(blake2s(fee_id.encode()).digest()[:7], "little") + 1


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
def supersedes(time: float, seq: int, earlier_time: float, earlier_seq: int) -> bool:
    """Whether a balance that comes later in the log is the newer one."""
    if seq != NO_SEQ and earlier_seq != NO_SEQ:
        return seq >= earlier_seq
    return time >= earlier_time


@routine
def is_recent(head: Record, seen_day: int) -> bool:
    recent: bool = seen_day >= head.newest_day - REPEAT_WINDOW_DAYS - 1
    return recent


@routine
def is_remembered(head: Record, item: Record) -> bool:
    return item.outcome == OPEN or is_recent(head, item.seen_day)


def account_size(stored: bytes) -> int:
    """Where the tables end. Compiled code trusts the head, so this comes before it sees them."""
    if len(stored) >= HEAD.itemsize:
        histories, postings, items, tallies, name_bytes = _read_counts(stored)
        size = HEAD.itemsize + histories * HISTORY.itemsize + name_bytes
        size += postings * POSTING.itemsize + items * ITEM.itemsize + tallies * TALLY.itemsize
        if histories <= 1 and size <= len(stored):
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
        """Each with its id."""
        ends = self.items["name_bytes"].cumsum(dtype=np.int64)
        return [
            (self.names[end - item["name_bytes"] : end].decode(), item)
            for item, end in zip(self.items, ends, strict=True)
            if item["outcome"] == OPEN
        ]

    def request_day(self, decision: Decision) -> int | None:
        digest = decision_digest(decision.account_id, decision.item_id, decision.presentment, 1)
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
        head["tallies"] = len(self.tallies)
        return head.tobytes() + self.tallies.tobytes()

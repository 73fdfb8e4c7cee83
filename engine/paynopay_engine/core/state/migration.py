"""Brings an account of an earlier format up to date as it is read."""

from math import inf
from typing import Annotated

import numpy as np
from msgspec import DecodeError, msgpack
from numpy.typing import NDArray

from paynopay_contracts.decisions import item_key, parse_decision
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.policy import RESERVATION_DAYS
from paynopay_engine.core.state.layout import (
    DAMAGED,
    NEVER,
    NEW_ACCOUNT,
    NOT_RECORDED,
    OPEN_REQUESTS,
    REMEMBERED_DAYS,
    STATE_FORMAT,
    Head,
    Known,
    Outcome,
    PostingKind,
    Reservation,
    StoredItem,
    StoredPosting,
    StoredReview,
    Tally,
    name_check,
)
from paynopay_engine.features.attributes import Timeline, Value, without_removed
from paynopay_engine.features.history import History
from paynopay_engine.layouts import AnyRow, Int32, Row, Table, UInt8, UInt16, UInt32


class _Head1(Row):
    histories: UInt32
    postings: UInt32
    items: UInt32
    tallies: UInt32
    name_bytes: UInt32
    currency: UInt32
    newest_day: Int32
    newest_time: float
    available_minor: int
    balance_time: float
    balance_seq: int
    recent_ids: Int32
    open_items: Int32
    open_minor: int
    reserved_minor: int
    reviews: Int32


class _Item1(Known):
    request_day: Int32
    presentment: Int32
    amount_minor: int
    name_bytes: UInt16
    outcome: Annotated[Outcome, "u1"]
    closed: bool
    reserved_minor: int
    in_review: bool


class _Posting2(Known):
    amount_minor: int
    days_late: UInt8
    kind: UInt8
    overdrew: bool
    unclaimed: bool


# Format 3 added fields at the end of the head and of each posting.
_HEAD_SIZE_2 = Head.dtype.fields["opening_minor"][1]  # type: ignore[index]
# Format 4 added fields at the end of the head and of each item.
_HEAD_SIZE_3 = Head.dtype.fields["held_minor"][1]  # type: ignore[index]
_ITEM_3 = np.dtype(StoredItem.dtype.descr[: (StoredItem.dtype.names or ()).index("cancelled")])
# Format 5 added a field at the end of the head, and parts of the notes that may be absent.
_HEAD_SIZE_4 = Head.dtype.fields["incoming_minor"][1]  # type: ignore[index]
_ROW_SIZES_1 = (History.size, Known.size, _Item1.size, Tally.size, 1)
_Notes1 = tuple[Timeline, dict[str, tuple[bytes, dict[str, Value | None], int]]]


def migrated(stored: bytes) -> bytes:
    """Give an account in the current format."""
    # Format 1 began with 0 or 1, its number of histories. Later ones begin with their format.
    if not (migrate := _MIGRATIONS.get(stored[:1])):
        return stored
    try:
        return migrate(stored)
    except (ValueError, DecodeError):
        raise PaynopayError(DAMAGED) from None


def _from_format_4(stored: bytes) -> bytes:
    head = NEW_ACCOUNT[:1] + stored[1:_HEAD_SIZE_4] + NEW_ACCOUNT[_HEAD_SIZE_4:]
    return head + stored[_HEAD_SIZE_4:]


def _from_format_3(stored: bytes) -> bytes:
    head = Head.read(bytearray(stored[:_HEAD_SIZE_3] + NEW_ACCOUNT[_HEAD_SIZE_3:]), 1)
    head["format"] = STATE_FORMAT
    start = _HEAD_SIZE_3 + int(head[0].histories) * History.size
    start += int(head[0].postings) * StoredPosting.size
    old = np.frombuffer(stored, _ITEM_3, head[0].items, start)
    items, rest = _widened_items(old).tobytes(), stored[start + old.nbytes :]
    return b"".join([head.tobytes(), stored[_HEAD_SIZE_3:start], items, rest])


def _from_format_2(stored: bytes) -> bytes:
    head = Head.read(bytearray(stored[:_HEAD_SIZE_2] + NEW_ACCOUNT[_HEAD_SIZE_2:]), 1)
    head["opening_minor"] = NOT_RECORDED
    start = _HEAD_SIZE_2 + int(head[0].histories) * History.size
    old = _Posting2.read(stored, head[0].postings, start)
    postings = _widened(old, StoredPosting)
    postings["available_minor"] = NOT_RECORDED
    history, rest = stored[_HEAD_SIZE_2:start], stored[start + old.nbytes :]
    parts = head.tobytes()[:_HEAD_SIZE_3], history, postings.tobytes(), rest
    return _from_format_3(b"".join(parts))


def _from_format_1(stored: bytes) -> bytes:
    old_head, parts, at = _Head1.read(stored, 1), [], _Head1.size
    for size, count in zip(_ROW_SIZES_1, old_head.item(), strict=False):
        parts.append(np.frombuffer(stored, np.uint8, count * size, at).tobytes())
        at += count * size
    history, old_postings, old_items, tallies, names = parts

    # No reversal can find a posting whose amount was not kept.
    postings = _widened(Known.read(old_postings), StoredPosting)
    postings["amount_minor"], postings["kind"] = NOT_RECORDED, PostingKind.REVERSAL
    head = _widened(old_head, Head)
    head["opening_minor"] = postings["available_minor"] = NOT_RECORDED
    items, item_ids = _items(_Item1.read(old_items), names)
    kept = _expire(head[0], items, Tally.read(bytearray(tallies)))
    head["format"], head["decided_by_0_1"] = STATE_FORMAT, True
    head["reservations"] = np.count_nonzero(items["reservation"])
    head["latest_minor"], head["latest_seq"] = head["available_minor"], head["balance_seq"]
    head["latest_time"] = head["balance_time"]

    notes = b""
    if at < len(stored):
        timeline, old_reviews = msgpack.decode(stored[at:], type=_Notes1)
        keys = list(map(item_key, item_ids, items["presentment"].tolist()))
        reviews = {}
        for key, (decision, attributes, fees) in old_reviews.items():
            first = parse_decision(decision)
            assert first.review
            reviews[key] = StoredReview(
                decision, attributes, fees, first.review.deadline.timestamp()
            )
            # A review ends on the newest balance, which may be one that only its request gave.
            if (time := first.time.timestamp()) > head["latest_time"][0]:
                earlier_minor = items["reserved_minor"][: keys.index(key)].sum()
                head["latest_minor"] = first.balance_used_minor + earlier_minor
                head["latest_time"] = time
        notes = msgpack.encode((without_removed(timeline, head["newest_time"][0] or inf), reviews))
    rows = postings.tobytes(), items.tobytes(), kept.tobytes()
    return b"".join([head.tobytes(), history, *rows, names, notes])


def _items(old: Table[_Item1], names: bytes) -> tuple[Table[StoredItem], list[str]]:
    """Widen the items, and list their ids, which only the open ones have."""
    items, ends = _widened_items(old), old["name_bytes"].cumsum(dtype=np.int64).tolist()
    item_ids = [names[start:end].decode() for start, end in zip([0, *ends], ends, strict=False)]
    items["name_check"] = [name_check(item_id.encode()) for item_id in item_ids]
    is_open, paid = old["outcome"] == Outcome.OPEN, (old["reserved_minor"] > 0) & ~old["in_review"]
    items["outcome_day"][~is_open] = old["seen_day"][~is_open]
    items["reservation"][paid] = Reservation.HELD
    items["reservation"][old["in_review"]] = Reservation.IN_REVIEW
    items["reserved_until"][paid] = old["request_day"][paid] + RESERVATION_DAYS
    items["reserved_until"][old["in_review"]] = NEVER
    return items, item_ids


def _expire(head: Head, items: Table[StoredItem], tallies: Table[Tally]) -> Table[Tally]:
    """End the items past the repeat window, which format 1 left open, and untally them."""
    for item in items:
        if item.outcome == Outcome.OPEN and item.seen_day < head.newest_day - REMEMBERED_DAYS:
            item.outcome, item.outcome_day = Outcome.EXPIRED, head.newest_day
            head.open_items -= 1
            head.open_minor -= item.amount_minor
            own = (tallies["day"] == item.request_day) & (tallies["name"] == OPEN_REQUESTS)
            tallies["count"] -= own
            tallies["total_minor"] -= own * item.amount_minor
    return tallies


def _widened_items(old: NDArray[np.void]) -> Table[StoredItem]:
    items = _widened(old, StoredItem)
    items["first_offset"] = items["latest_offset"] = NOT_RECORDED
    items["reserved_fees_minor"] = (items["reserved_minor"] - items["amount_minor"]).clip(0)
    return items


def _widened(old: NDArray[np.void], row: type[AnyRow]) -> Table[AnyRow]:
    """Copy the fields that two layouts share, and leave the rest zero."""
    new = row.zeros(len(old))
    shared = [name for name in old.dtype.names or () if name in (row.dtype.names or ())]
    new[shared] = old[shared]
    return new


_MIGRATIONS = {
    b"\0": _from_format_1,
    b"\1": _from_format_1,
    b"\2": _from_format_2,
    b"\3": _from_format_3,
    b"\4": _from_format_4,
}

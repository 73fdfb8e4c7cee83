"""Brings an account of an earlier format up to date as it is read."""

from math import inf

import numpy as np
from msgspec import DecodeError, msgpack

from paynopay_contracts.decisions import parse_decision
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.policy import RESERVATION_DAYS
from paynopay_engine.compiled import Record, Table
from paynopay_engine.core import account as ac
from paynopay_engine.core.attributes import Timeline, Value, without_removed
from paynopay_engine.core.history import HISTORY, REVERSAL

_HEAD_1 = np.dtype(
    [
        *((name, "<u4") for name in ("histories", "postings", "items", "tallies", "name_bytes")),
        *(("currency", "<u4"), ("newest_day", "<i4"), ("newest_time", "<f8")),
        *(("available_minor", "<i8"), ("balance_time", "<f8"), ("balance_seq", "<i8")),
        *(("recent_ids", "<i4"), ("open_items", "<i4"), ("open_minor", "<i8")),
        *(("reserved_minor", "<i8"), ("reviews", "<i4")),
    ]
)
_KNOWN_1 = [("key", "<i8"), ("check", "<u4"), ("seen_day", "<i4")]
_ITEM_1 = np.dtype(
    [
        *_KNOWN_1,
        *(("request_day", "<i4"), ("presentment", "<i4"), ("amount_minor", "<i8")),
        *(("name_bytes", "<u2"), ("outcome", "u1"), ("closed", "?")),
        *(("reserved_minor", "<i8"), ("in_review", "?")),
    ]
)
_TABLES_1 = (HISTORY, np.dtype(_KNOWN_1), _ITEM_1, ac.TALLY, np.dtype(np.uint8))
_Notes1 = tuple[Timeline, dict[str, tuple[bytes, dict[str, Value | None], int]]]


def migrated(stored: bytes) -> bytes:
    """Format 1 began with 0 or 1, its number of histories. Later ones begin with their format."""
    if stored[:1] not in (b"\0", b"\1"):
        return stored
    try:
        return _from_format_1(stored)
    except (ValueError, DecodeError):
        raise PaynopayError(ac.DAMAGED) from None


def _from_format_1(stored: bytes) -> bytes:
    old_head, parts, at = np.frombuffer(stored, _HEAD_1, 1), [], _HEAD_1.itemsize
    for kind, count in zip(_TABLES_1, old_head.item(), strict=False):
        parts.append(np.frombuffer(stored, np.uint8, count * kind.itemsize, at))
        at += count * kind.itemsize
    history, old_postings, old_items, tallies, names = parts

    # No reversal can find a posting whose amount was not kept.
    postings = _widened(old_postings.view(_TABLES_1[1]), ac.POSTING)
    postings["amount_minor"], postings["kind"] = ac.NOT_RECORDED, REVERSAL
    head = _widened(old_head, ac.HEAD)
    items, item_ids = _items(old_items.view(_ITEM_1), names.tobytes())
    tallies = _expire(head[0], items, tallies.view(ac.TALLY).copy())
    head["format"], head["decided_by_0_1"] = ac.STATE_FORMAT, True
    head["reservations"] = np.count_nonzero(items["reservation"])
    head["latest_minor"], head["latest_seq"] = head["available_minor"], head["balance_seq"]
    head["latest_time"] = head["balance_time"]

    notes = b""
    if at < len(stored):
        timeline, old_reviews = msgpack.decode(stored[at:], type=_Notes1)
        keys = list(map(ac.item_key, item_ids, items["presentment"].tolist()))
        reviews = {}
        for key, (decision, attributes, fees) in old_reviews.items():
            first = parse_decision(decision)
            assert first.review
            reviews[key] = ac.Waiting(decision, attributes, fees, first.review.deadline.timestamp())
            # A review ends on the newest balance, which may be one that only its request gave.
            if (time := first.time.timestamp()) > head["latest_time"][0]:
                earlier_minor = items["reserved_minor"][: keys.index(key)].sum()
                head["latest_minor"] = first.balance_used_minor + earlier_minor
                head["latest_time"] = time
        notes = msgpack.encode((without_removed(timeline, head["newest_time"][0] or inf), reviews))
    return (
        b"".join(part.tobytes() for part in (head, history, postings, items, tallies, names))
        + notes
    )


def _items(old: Table, names: bytes) -> tuple[Table, list[str]]:
    """With their ids, which only the open ones have."""
    items, ends = _widened(old, ac.ITEM), old["name_bytes"].cumsum(dtype=np.int64).tolist()
    item_ids = [names[start:end].decode() for start, end in zip([0, *ends], ends, strict=False)]
    items["name_check"] = list(map(ac.name_check, item_ids))
    is_open, paid = old["outcome"] == ac.OPEN, (old["reserved_minor"] > 0) & ~old["in_review"]
    items["outcome_day"][~is_open] = old["seen_day"][~is_open]
    items["reservation"][paid], items["reservation"][old["in_review"]] = ac.HELD, ac.IN_REVIEW
    items["reserved_until"][paid] = old["request_day"][paid] + RESERVATION_DAYS
    items["reserved_until"][old["in_review"]] = ac.NEVER
    return items, item_ids


def _expire(head: Record, items: Table, tallies: Table) -> Table:
    """An item stayed open however old it was. Return the tallies without those past the window."""
    for item in items:
        if item["outcome"] == ac.OPEN and not ac.is_recent(head["newest_day"], item["seen_day"]):
            item["outcome"], item["outcome_day"] = ac.EXPIRED, head["newest_day"]
            head["open_items"] -= 1
            head["open_minor"] -= item["amount_minor"]
            own = (tallies["day"] == item["request_day"]) & (tallies["name"] == ac.OPEN_REQUESTS)
            tallies["count"] -= own
            tallies["total_minor"] -= own * item["amount_minor"]
    return tallies


def _widened(old: Table, kind: np.dtype[np.void]) -> Table:
    """The fields that the two layouts share are copied, and the rest are zero."""
    new = np.zeros(len(old), kind)
    shared = [name for name in old.dtype.names or () if name in (kind.names or ())]
    new[shared] = old[shared]
    return new

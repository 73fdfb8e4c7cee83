"""Packs each event into a row for compiled code, and words the rejections that come back."""

from collections.abc import Callable, Iterable, Sequence
from hashlib import blake2s
from typing import Any, get_args

import numpy as np

from paynopay_contracts.decisions import item_digest, part_digest
from paynopay_contracts.events import (
    MAX_ATTRIBUTES,
    REPEAT_WINDOW_DAYS,
    AccountUpdate,
    DebitRequest,
    HoldReleased,
    ItemClosed,
    Posting,
    ReviewEvent,
)
from paynopay_contracts.spellings import CATEGORIES
from paynopay_engine.core._kernels import validate
from paynopay_engine.core._kernels.events import NOT_GIVEN, EventKind, EventRow, Status
from paynopay_engine.core.records import LogRecord, Rejection
from paynopay_engine.core.state.layout import (
    NO_SEQ,
    Digest,
    Outcome,
    PostingKind,
    currency_code,
    currency_number,
    name_check,
)
from paynopay_engine.layouts import Integers, Table
from paynopay_engine.policy.calendar import date_of

_EVERY = "offset", "taken_at", "time", "kind"
_ITEM = *_EVERY, "item_digest", "presentment"
_MONEY = *_ITEM, "amount_minor", "available_minor", "balance_seq", "currency", "name_check"
_ABOUT_REQUEST = "name_bytes", "force_pay", "no_review", "hold", "increment"
_ABOUT_POSTING = "outcome", "bounced", "posting_kind", "posting_digest", "any_presentment"

_pack_update = EventRow.packer(*_EVERY).pack
_pack_about_item = EventRow.packer(*_ITEM, "outcome", "bounced", "increment").pack
_pack_release = EventRow.packer(*_ITEM, "amount_minor", "in_part").pack
_pack_request = EventRow.packer(
    *_MONEY, *_ABOUT_REQUEST, "held_minor", "linked_minor", "incoming_minor"
).pack
_pack_posting = EventRow.packer(*_MONEY, *_ABOUT_POSTING, "in_part", "held_minor").pack

# Looking a member up on its enum is slow, and these are needed for every event.
_REQUEST, _POSTING, _ORDINARY = EventKind.REQUEST, EventKind.POSTING, PostingKind.ORDINARY
_OUTCOMES = {None: Outcome.OPEN, "posted": Outcome.POSTED, "returned": Outcome.RETURNED}
_POSTING_KINDS: dict[str | None, PostingKind] = {
    name: PostingKind[name.upper()] for name in CATEGORIES
}

_OWN_ID = "give each item an id of its own, or a higher presentment"


def event_rows(records: Sequence[LogRecord]) -> Table[EventRow]:
    """Pack records that each hold an account's event."""
    return EventRow.join([_ROW_OF[type(one.event)](one, one.event) for one in records])


def posting_digests(posting_ids: Sequence[bytes]) -> Table[Digest]:
    digests = np.frombuffer(b"".join([blake2s(one).digest() for one in posting_ids]), np.uint8)
    return Digest.read(digests.reshape(-1, blake2s.MAX_DIGEST_SIZE)[:, : Digest.size].tobytes())


def name_items(
    rows: Table[EventRow], postings: Integers, account_ids: Iterable[str], item_ids: Sequence[str]
) -> None:
    """Have these postings settle other items than those that they were packed with."""
    presentments = rows["presentment"][postings].tolist()
    rows["item_digest"][postings] = Digest.join(
        map(item_digest, account_ids, item_ids, presentments)
    )
    rows["name_check"][postings] = list(map(name_check, map(str.encode, item_ids)))


def _request(record: LogRecord, event: DebitRequest) -> bytes:
    name, balance_minor = event.item_id.encode(), event.available_minor
    digest = item_digest(event.account_id, event.item_id, event.presentment)
    return _pack_request(
        record.offset,
        record.taken_at,
        event.time.timestamp(),
        _REQUEST,
        part_digest(digest, event.increment) if event.increment else digest,
        event.presentment,
        event.amount_minor,
        NOT_GIVEN if balance_minor is None else balance_minor + event.held_minor,
        NO_SEQ if event.balance_seq is None or balance_minor is None else event.balance_seq,
        currency_number(event.currency),
        name_check(name),
        len(name),
        event.force_pay,
        event.no_review,
        event.hold,
        event.increment,
        event.held_minor,
        event.linked_minor,
        event.incoming_minor,
    )


def _posting(record: LogRecord, event: Posting) -> bytes:
    outcome, presentment = event.outcome, event.presentment or 1
    item_id = outcome and event.item_id
    in_part = not event.final and outcome == "posted" and bool(item_id)
    return _pack_posting(
        record.offset,
        record.taken_at,
        event.time.timestamp(),
        _POSTING,
        item_digest(event.account_id, item_id, presentment) if item_id else b"",
        presentment if item_id else 0,
        event.amount_minor,
        event.available_minor + event.held_minor,
        NO_SEQ if event.balance_seq is None else event.balance_seq,
        currency_number(event.currency),
        name_check(item_id.encode()) if item_id else 0,
        _OUTCOMES[None if in_part else outcome],
        outcome == "returned",
        _POSTING_KINDS.get(event.category, _ORDINARY),
        blake2s(event.posting_id.encode()).digest(),
        event.presentment is None,
        in_part,
        event.held_minor,
    )


def _about_item(record: LogRecord, event: ItemClosed | ReviewEvent) -> bytes:
    closes = isinstance(event, ItemClosed)
    increment = event.increment if isinstance(event, ItemClosed) else 0
    return _pack_about_item(
        record.offset,
        record.taken_at,
        event.time.timestamp(),
        EventKind.CLOSURE if closes else EventKind.REVIEW,
        part_digest(item_digest(event.account_id, event.item_id, event.presentment), increment),
        event.presentment,
        Outcome.RETURNED if closes else Outcome.OPEN,
        isinstance(event, ItemClosed) and event.outcome == "returned",
        increment,
    )


def _release(record: LogRecord, event: HoldReleased) -> bytes:
    hold = item_digest(event.account_id, event.item_id, event.presentment)
    return _pack_release(
        record.offset,
        record.taken_at,
        event.time.timestamp(),
        EventKind.RELEASE,
        part_digest(hold, event.release_id),
        event.presentment,
        event.amount_minor,
        True,
    )


def _update(record: LogRecord, event: AccountUpdate) -> bytes:
    return _pack_update(record.offset, record.taken_at, event.time.timestamp(), EventKind.UPDATE)


_ROW_OF: dict[type, Callable[[LogRecord, Any], bytes]] = {
    DebitRequest: _request,
    Posting: _posting,
    HoldReleased: _release,
    AccountUpdate: _update,
    **dict.fromkeys(get_args(ItemClosed | ReviewEvent), _about_item),
}


def rejection_of(row: EventRow, currency: str) -> Rejection:
    """Say why the first pass rejected an event in this currency."""
    known = int(row.contradicted)
    match status := Status(row.status):
        case Status.FUTURE:
            return Rejection("future", "its time is more than a day after it reached the log")
        case Status.ANCIENT:
            return Rejection("invalid", "its time is before 1972")
        case Status.NO_TERMS:
            return Rejection("currency", f"the policy has no terms for {currency}")
        case Status.OTHER_CURRENCY:
            detail = f"it is in {currency}, and the account is in {currency_code(known)}"
            return Rejection("currency", detail)
        case Status.AMOUNT_CHANGED:
            detail = f"the item was first requested with the amount {known}"
            return Rejection("amount_changed", detail)
        case Status.OTHER_AMOUNT_POSTED:
            return Rejection("amount_changed", f"the item was posted with the amount {known}")
        case Status.POSTING_CHANGED:
            return Rejection("amount_changed", f"its posting_id first came with the amount {known}")
        case Status.RELEASE_CHANGED:
            return Rejection("amount_changed", f"its release_id first came with the amount {known}")
        case Status.ID_SETTLED:
            detail = f"an item with its id was posted or closed on {date_of(known)}: {_OWN_ID}"
            return Rejection("id_reused", detail)
        case Status.ID_LAPSED:
            detail = f"an item with its id was decided on {date_of(known)}: {_OWN_ID}"
            return Rejection("id_reused", detail)
        case Status.TOO_LATE:
            detail = f"its time is over {REPEAT_WINDOW_DAYS} days before the account's newest"
            return Rejection("too_late", detail)
    most = {
        Status.TOO_MUCH_OPEN: f"{validate.MAX_OPEN_ITEMS:,} open items, of"
        f" {validate.MAX_OPEN_MINOR:,} minor units in all: post or close some first",
        Status.TOO_MANY_IDS: f"{validate.MAX_RECENT_IDS:,} postings and items in the repeat window",
        Status.TOO_MANY_ATTRIBUTES: f"{MAX_ATTRIBUTES:,} attributes",
    }
    return Rejection("account_full", f"an account holds up to {most[status]}")

"""What enters the core: the log's entries, and each event as a row for compiled code."""

import struct
from collections.abc import Callable, Sequence
from hashlib import blake2s
from typing import Any

import numpy as np
from msgspec import Struct

from paynopay_contracts.decisions import Reject, RejectCause, item_digest
from paynopay_contracts.events import (
    MAX_EVENT_BYTES,
    AccountUpdate,
    Clock,
    DebitRequest,
    Event,
    InvalidEventError,
    ItemClosed,
    Override,
    Posting,
    parse_event,
    parse_plain_events,
)
from paynopay_engine.compiled import Table, joined
from paynopay_engine.core.account import OPEN, PAY, RETURN, name_check
from paynopay_engine.core.balances import NO_SEQ
from paynopay_engine.core.history import KIND_OF_CATEGORY, ORDINARY


class Refusal(Struct, gc=False):
    cause: RejectCause
    detail: str


class Entry(Struct, gc=False):
    """One message of the log."""

    offset: int
    taken_at: float  # when the broker took it; for a file, when the run began
    data: bytes
    event: Event | Refusal
    implied: bool = False  # a clock that the message stands for, by coming after a deadline

    def implying(self, clock: Clock) -> "Entry":
        return Entry(self.offset, self.taken_at, self.data, clock, implied=True)

    def reject(self, refusal: Refusal, partition: int) -> Reject:
        reject = Reject(
            cause=refusal.cause,
            detail=refusal.detail,
            source_partition=partition,
            source_offset=self.offset,
            truncated=len(self.data) > MAX_EVENT_BYTES,
        )
        try:
            reject.event = self.data[:MAX_EVENT_BYTES].decode()
        except UnicodeDecodeError:
            reject.event_base64 = self.data[:MAX_EVENT_BYTES]
        return reject


def read_entry(offset: int, taken_at: float, data: bytes) -> Entry:
    try:
        return Entry(offset, taken_at, data, parse_event(data))
    except InvalidEventError as error:
        return Entry(offset, taken_at, data, Refusal("invalid", str(error)))


def read_messages(messages: Sequence[tuple[int, float, bytes]]) -> list[Entry]:
    """The same as `read_entry` on each."""
    if messages:
        offsets, times, data = zip(*messages, strict=True)
        if events := parse_plain_events(data):
            return list(map(Entry, offsets, times, data, events))
    return [read_entry(*message) for message in messages]


REQUEST, POSTING, CLOSURE, UPDATE, ANSWER = range(5)
# What the first pass makes of an event. From FUTURE on it is refused.
APPLIED, CASE, ANSWERED, REPEAT = range(4)
FUTURE, ANCIENT, NO_TERMS, OTHER_CURRENCY, AMOUNT_CHANGED, TOO_LATE = range(4, 10)
TOO_MUCH_OPEN, TOO_MANY_IDS, TOO_MANY_ATTRIBUTES = range(10, 13)
OTHER_AMOUNT_POSTED, POSTING_CHANGED, ID_SETTLED, ID_LAPSED = range(13, 17)
# What was published for an event that is being replayed.
NOT_REPLAYED, NO_DECISION, DECIDED, DECIDED_BY_0_1 = range(4)

STEP = np.dtype(
    [
        # From the event.
        ("offset", "<i8"),
        ("taken_at", "<f8"),
        ("time", "<f8"),
        ("kind", "u1"),
        ("item_key", "<i8"),  # these two are the item's digest
        ("item_check", "<u4"),
        ("presentment", "<i4"),  # 0 if the event names no item that it settles or asks about
        ("mark", "u1"),  # a request is forced; a posting's kind; a closure is a return
        ("outcome", "u1"),  # that it gives an item, if any
        ("amount_minor", "<i8"),
        ("available_minor", "<i8"),
        ("balance_seq", "<i8"),
        ("currency", "<u4"),
        ("name_check", "<u4"),
        ("name_bytes", "<u2"),
        ("posting_key", "<i8"),
        ("posting_check", "<u4"),
        ("any_presentment", "?"),
        # From the run.
        ("partition", "<i8"),
        ("slot", "<i8"),
        ("day", "<i8"),
        ("published", "u1"),
        # From the first pass.
        ("fate", "u1"),
        ("today", "<i8"),  # the account's newest day, with this event
        ("new_day", "?"),
        ("known_balance", "?"),  # a request's is one that the postings have since left behind
        ("may_be_posted", "?"),  # its item, by a posting that did not name it
        ("item", "<i8"),
        ("last_item", "<i8"),  # under its id: one that is forgotten may still be reserved
        ("case", "<i8"),
        ("known", "<i8"),  # the currency, amount or day that a refused event contradicts
        # From the second.
        ("followed", "?"),
        ("stale", "?"),  # its balance is not the newest
        ("done", "?"),
        ("ended_review", "<i4"),  # the presentment
    ]
)
_DIGEST_AT = struct.calcsize("<qddB")
_OUTCOMES = {None: OPEN, "posted": PAY, "returned": RETURN}


def _packer(fields: str) -> Callable[..., bytes]:
    """For a row's first fields, leaving the rest zero."""
    return struct.Struct(f"{fields}{STEP.itemsize - struct.calcsize(fields)}x").pack


_pack_plain, _pack_item = _packer("<qddB"), _packer("<qddB12siBB")
_pack_request, _pack_posting = _packer("<qddB12siBxqqq4sIH"), _packer("<qddB12siBBqqq4sI2x12s?")


def _request(entry: Entry, event: DebitRequest) -> bytes:
    return _pack_request(
        entry.offset,
        entry.taken_at,
        event.time.timestamp(),
        REQUEST,
        item_digest(event.account_id, event.item_id, event.presentment),
        event.presentment,
        event.force_pay,
        event.amount_minor,
        event.available_minor,
        NO_SEQ if event.balance_seq is None else event.balance_seq,
        event.currency.encode(),
        name_check(event.item_id),
        len(event.item_id.encode()),
    )


def _posting(entry: Entry, event: Posting) -> bytes:
    outcome, presentment = event.outcome, event.presentment or 1
    item_id = outcome and event.item_id
    return _pack_posting(
        entry.offset,
        entry.taken_at,
        event.time.timestamp(),
        POSTING,
        item_digest(event.account_id, item_id, presentment) if item_id else b"",
        presentment if item_id else 0,
        KIND_OF_CATEGORY.get(event.category, ORDINARY),
        _OUTCOMES[outcome],
        event.amount_minor,
        event.available_minor,
        NO_SEQ if event.balance_seq is None else event.balance_seq,
        event.currency.encode(),
        name_check(item_id) if item_id else 0,
        blake2s(event.posting_id.encode()).digest(),
        event.presentment is None,
    )


def _about_item(entry: Entry, event: ItemClosed | Override | Clock) -> bytes:
    closes = isinstance(event, ItemClosed)
    return _pack_item(
        entry.offset,
        entry.taken_at,
        event.time.timestamp(),
        CLOSURE if closes else ANSWER,
        item_digest(event.account_id, event.item_id, event.presentment),
        event.presentment,
        isinstance(event, ItemClosed) and event.outcome == "returned",
        RETURN if closes else OPEN,
    )


def _update(entry: Entry, event: AccountUpdate) -> bytes:
    return _pack_plain(entry.offset, entry.taken_at, event.time.timestamp(), UPDATE)


_ROW_OF: dict[type, Callable[[Entry, Any], bytes]] = {
    DebitRequest: _request,
    Posting: _posting,
    AccountUpdate: _update,
    **dict.fromkeys((ItemClosed, Override, Clock), _about_item),
}


def steps_of(entries: Sequence[Entry]) -> Table:
    """Each entry holds an account's event."""
    return joined([_ROW_OF[type(entry.event)](entry, entry.event) for entry in entries], STEP)


def item_digests(steps: Table, chosen: Table) -> list[bytes]:
    rows = steps.view(np.uint8).reshape(len(steps), -1)
    digests: list[bytes] = rows[chosen, _DIGEST_AT : _DIGEST_AT + 12].view("V12")[:, 0].tolist()
    return digests

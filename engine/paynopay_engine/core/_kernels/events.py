"""An event as a row, with what each pass finds out about it."""

from enum import IntEnum
from typing import Annotated

from paynopay_engine.core.state.layout import Digest, Outcome, PostingKind
from paynopay_engine.layouts import Int32, Row, UInt16, UInt32

NOWHERE = -1  # in place of a row's number
NOT_GIVEN = -(2**63)  # in place of a request's balance


class EventKind(IntEnum):
    REQUEST = 0
    POSTING = 1
    CLOSURE = 2
    UPDATE = 3
    REVIEW = 4  # an override, a recommendation or a clock
    RELEASE = 5


class Status(IntEnum):
    """What the first pass makes of an event. From FUTURE on, it is rejected."""

    APPLIED = 0
    TO_DECIDE = 1
    FOR_REVIEW = 2
    REPEAT = 3
    FUTURE = 4
    ANCIENT = 5
    NO_TERMS = 6
    OTHER_CURRENCY = 7
    AMOUNT_CHANGED = 8
    OTHER_AMOUNT_POSTED = 9
    POSTING_CHANGED = 10
    ID_SETTLED = 11
    ID_LAPSED = 12
    TOO_LATE = 13
    TOO_MUCH_OPEN = 14
    TOO_MANY_IDS = 15
    TOO_MANY_ATTRIBUTES = 16
    RELEASE_CHANGED = 17


class Replayed(IntEnum):
    """What the topics hold for an event that is being replayed."""

    NO = 0
    WITHOUT_DECISION = 1
    DECIDED = 2
    DECIDED_BY_0_1 = 3


class EventRow(Row):
    # From the event.
    offset: int
    taken_at: float
    time: float
    kind: EventKind
    item_digest: Digest
    presentment: Int32  # 0 if the event names no item that it settles or asks about
    amount_minor: int
    available_minor: int
    balance_seq: int
    currency: UInt32
    name_check: UInt32
    name_bytes: UInt16
    force_pay: bool
    no_review: bool
    outcome: Outcome  # that it gives an item, if any
    bounced: bool  # the item was returned, and not just cancelled
    posting_kind: Annotated[PostingKind, "u1"]
    posting_digest: Digest
    any_presentment: bool
    hold: bool
    increment: Int32
    in_part: bool  # a release or a partial clearing, which lowers its item by its own amount
    held_minor: int  # that has been added to its balance
    linked_minor: int
    incoming_minor: int

    # From the batch.
    slot: int  # its account's row in the account tables
    day: int
    replayed: Replayed
    pending_fees: Int32  # that its account had before the batch. On one of its rows alone

    # From the first pass.
    status: Status
    today: int  # the account's newest day, with this event
    new_day: bool
    chained_minor: int  # a posting's balance, or if it is backdated the one as of its time
    reordered: bool  # a posting that another of its instant, earlier in the log, really followed
    known_balance: bool  # a request's is one that the postings have since left behind
    newest: bool  # its balance is, of all the account's, by its time and number
    stale: bool  # it is not, and does not follow on from the newest either
    no_news: bool  # it is stale, or the newest again
    gap_minor: int  # how far it moved the account's, beyond a posting's own amount
    latest_minor: int  # the account's newest, with this event
    balance_unknown: bool  # no event has given one
    uses_own_balance: bool  # a request's is no older than the postings'
    may_be_posted: bool  # its item, by a posting that did not name it
    item_row: int
    last_item_row: int  # under its id: one that is forgotten may still be reserved
    ended_hold_row: int  # of an increment: its hold, if the bank has posted or closed that
    request_row: int
    contradicted: int  # the currency, amount or day for which it is rejected

    # From the second.
    followed: bool
    done: bool
    ended_review: Int32  # the presentment
    settled_row: int  # the item whose reservation it would release
    met_reserved_minor: int  # on a replay: what was reserved ahead of its item
    # For pending fees, as the event leaves its account.
    holds_in_balance_minor: int  # where the bank's balance counts holds without saying so
    funds_minor: int  # the newest balance, with no hold off it, less the other paid items
    empties_hold: bool  # nothing is reserved for it any longer

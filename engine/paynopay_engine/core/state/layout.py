"""The layout of a stored account, in the bytes that Redis and backups keep.

They are a `Head`, then the tables that it counts, in its order. Any change to these layouts needs
a new state format, and a step in `migration`.
"""

from enum import IntEnum
from functools import lru_cache
from hashlib import blake2s
from typing import Annotated
from zlib import crc32

from msgspec import Struct

from paynopay_contracts.charges import ChargeCause
from paynopay_contracts.decisions import PendingFee
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import REPEAT_WINDOW_DAYS
from paynopay_engine.features.attributes import Timeline, Value
from paynopay_engine.features.history import History
from paynopay_engine.layouts import Int32, Row, UInt8, UInt16, UInt32

STATE_FORMAT = 5
DAMAGED = "a stored account is damaged: run `paynopay state restore` or `paynopay state rebuild`"

REMEMBERED_DAYS = REPEAT_WINDOW_DAYS + 1  # for which an id is kept after we last heard of it
NO_SEQ = -1  # a balance that came without a `balance_seq`
NEVER = 2**31 - 1  # the day on which a review's reservation lapses
NOT_RECORDED = -(2**63)  # a figure that is not known, or that an earlier format did not keep
OPEN_REQUESTS = 0  # the name of the tally that counts requests and not a fee


class Outcome(IntEnum):
    """What the bank did with an item. Posting or closing an item settles it."""

    OPEN = 0
    POSTED = 1
    RETURNED = 2
    EXPIRED = 4  # it never said


class Reservation(IntEnum):
    """What is held for an item. From HELD on, we paid it and have not seen its posting."""

    RELEASED = 0
    IN_REVIEW = 1
    HELD = 2
    IN_DOUBT = 3  # the bank's balance may include it
    TAKEN_AS_POSTED = 4  # the bank's balance does, as a posting or as a hold


class PostingKind(IntEnum):
    ORDINARY = 0
    FEE = 1
    WRITE_OFF = 2
    REVERSAL = 3  # or a posting that one has undone
    REFUND = 4
    OWN_TRANSFER = 5


class Head(Row):
    format: UInt32
    histories: UInt32  # 0 until there is something to record, then 1
    postings: UInt32
    items: UInt32
    tallies: UInt32
    name_bytes: UInt32  # the ids of the items that are open or reserved, one after another

    # What the bank said.
    currency: UInt32
    newest_day: Int32
    newest_time: float
    available_minor: int  # after all its postings
    balance_time: float  # 0 until the first posting
    balance_seq: int
    recent_ids: Int32
    open_items: Int32
    open_minor: int

    # The newest balance of all, and how much of its movement no posting has yet explained.
    latest_minor: int
    latest_time: float  # 0 until there is one
    latest_seq: int
    unexplained_minor: int

    # What we reserved.
    reserved_minor: int
    in_doubt_minor: int
    reservations: Int32  # of every kind
    reviews: Int32
    taken_as_posted: Int32
    decided_by_0_1: bool  # its last item was, and that version took more for repeats

    # For putting in order the postings that share the instant `balance_time`.
    opening_minor: int  # the balance before that instant, or NOT_RECORDED
    in_step: bool  # so far they have come in the order that their balances show

    # For a bank whose balances count holds. If it says by how much, those above are without them.
    held_minor: int  # as it last said, less what has since been freed of the holds that we paid
    marks_holds: bool  # it has sent a request as a hold
    counts_holds: bool  # it does not say, and a clearing has left the balance where it was
    freed_minor: int  # of reservations that were in the balance, and have ended since it last moved

    incoming_minor: int  # as a request last said, less the credits since, while any is reserved


class Digest(Row):
    """96 bits of a cryptographic hash, which stand for an id."""

    key: int
    check: UInt32


class Known(Row):
    """An id that the account remembers, so that it can tell a repeat."""

    digest: Digest
    seen_day: Int32  # the account's newest day when we last heard of it


class StoredPosting(Known):
    amount_minor: int
    days_late: UInt8  # its own day, counted back from `seen_day`
    kind: Annotated[PostingKind, "u1"]
    overdrew: bool
    unclaimed: bool  # a debit that found no open item, and may be one that is yet to come
    time: float  # 0 if an earlier format did not keep it
    available_minor: int  # after it, with any that were since backdated; or NOT_RECORDED


class StoredItem(Known):
    """An item, an increment of a hold, or the id of a release."""

    request_day: Int32  # 0 until it is requested
    presentment: Int32
    amount_minor: int  # as requested, or else as posted, or else 0
    name_bytes: UInt16
    name_check: UInt32  # the same for each presentment
    outcome: Annotated[Outcome, "u1"]
    outcome_day: Int32
    closed: bool
    reservation: Annotated[Reservation, "u1"]
    reserved_minor: int
    reserved_until: Int32  # the last day
    cancelled: bool  # it was closed without being returned
    # The offsets of the events that led to its first and its latest decision, or NOT_RECORDED.
    first_offset: int
    latest_offset: int
    hold: bool
    increment: Int32
    lowered_minor: int  # of its amount, by releases and partial clearings
    reserved_fees_minor: int  # within `reserved_minor`


class Tally(Row):
    """The number and sum of one day's open requests, or of one fee charged on that day's requests.

    An account's tallies are in order of day and name.
    """

    day: Int32
    name: int
    count: Int32
    total_minor: int


class StoredReview(Struct, array_like=True, gc=False):
    """An open review."""

    decision: bytes  # as published, less its features
    attributes: dict[str, Value | None]  # the request's own
    fees: int  # the most lines that it was quoted
    deadline: float
    without_balance: bool = False  # its request carried none
    linked_minor: int = 0
    incoming_minor: int = 0


class StoredQuote(Struct, array_like=True, frozen=True, kw_only=True, gc=False):
    """Those pending fees of a decision that will end together, and what has happened since."""

    fees: list[PendingFee]
    # From the decision and its request.
    decision_id: str
    increment: int
    item_type: str
    currency: str
    paid: bool
    time: float
    day: int  # toward whose caps the fees count
    attributes: dict[str, Value | None]  # the request's own
    traceparent: str | None
    reference: str | None

    until: float  # of the wait that it is in
    due: float  # when postings from before that have had their time to arrive
    short_minor: int  # what the balance used lacked, less doubt and the credits that came late
    uncleared: bool  # it is a hold, and its last clearing has yet to come
    # What the fees are priced on. For a hold, these count its clearings.
    amount_minor: int
    overdraft_minor: int
    overdraft_after_minor: int
    closing_funds_minor: int | None = None  # at `until`, once a later event has come
    bounced: bool = False  # the bank has returned it
    cause: ChargeCause | None = None  # to waive them, that an event has given


class Pending(Struct, array_like=True, gc=False):
    """An account's pending fees."""

    quotes: dict[str, tuple[StoredQuote, ...]]  # by `item_key`
    funds_minor: int  # as its latest event left them


class Notes(Struct, array_like=True, gc=False):
    """An account that has any of these is stored with them after its tables."""

    attributes: Timeline
    reviews: dict[str, StoredReview]
    pending: Pending | None = None


NEW_ACCOUNT = Head.pack(format=STATE_FORMAT)
_read_counts = Head.packer("histories", "postings", "items", "tallies", "name_bytes").unpack_from


def account_size(stored: bytes) -> int:
    """Find where an account's tables end. Compiled code trusts the head, so this checks it."""
    if len(stored) >= Head.size:
        histories, postings, items, tallies, name_bytes = _read_counts(stored)
        size = Head.size + histories * History.size + name_bytes + tallies * Tally.size
        size += postings * StoredPosting.size + items * StoredItem.size
        if stored[0] == STATE_FORMAT and histories <= 1 and size <= len(stored):
            return int(size)
    raise PaynopayError(DAMAGED)


def fee_name(fee_id: str) -> int:
    """Give a fee's name among the tallies, which holds from one policy to the next."""
    return int.from_bytes(blake2s(fee_id.encode()).digest()[:7], "little") + 1


name_check = crc32  # of an item's id, in UTF-8


@lru_cache(maxsize=256)
def currency_number(code: str) -> int:
    return int.from_bytes(code.encode()[:4], "little")


def currency_code(number: int) -> str:
    return int(number).to_bytes(3, "little").decode()

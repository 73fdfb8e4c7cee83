"""What enters the core, and what its first pass hands to its second."""

from typing import Literal

from msgspec import Struct

from paynopay_contracts.decisions import Reject, RejectCause
from paynopay_contracts.events import (
    MAX_EVENT_BYTES,
    Clock,
    DebitRequest,
    Event,
    InvalidEventError,
    Override,
    parse_event,
)
from paynopay_engine.core.account import Account, Item
from paynopay_engine.core.attributes import Attributes


class Refusal(Struct, gc=False):
    cause: RejectCause
    detail: str


class Entry(Struct, gc=False):
    """One message of the log."""

    offset: int
    taken_at: float  # when the broker took it; for a file, when the run began
    data: bytes
    event: Event | Refusal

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


class Case(Struct, gc=False):
    """A first request, with what the bank had said up to it. None of it depends on a decision."""

    offset: int
    request: DebitRequest
    day: int
    balance_minor: int  # the newest among the request and the postings; no reservations
    open_items_today: int
    open_today_minor: int
    others_open: bool  # whether any other item is open, and so may hold a reservation
    settled: Literal["pay", "return"] | None  # the bank had already posted or closed the item
    attributes: Attributes
    history: bytes
    # These two go on changing through the batch.
    account: Account
    item: Item

    @property
    def uncovered(self) -> bool:
        """By the bank's events alone: the balance, less the day's earlier open requests."""
        short = self.request.amount_minor > self.balance_minor - self.open_today_minor
        return short and self.settled is None


class Release(Struct, gc=False):
    """The bank has posted or closed an item that we were asked about."""

    account_id: str
    account: Account
    item: Item
    key: str


class Answer(Struct, gc=False):
    """An override or a deadline. Only the second pass knows whether its review is open."""

    entry: Entry
    event: Override | Clock
    account: Account | None
    item: Item | None


Step = Case | Release | Answer

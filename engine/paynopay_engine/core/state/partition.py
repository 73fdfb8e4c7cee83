"""One partition's state: its accounts, and the totals that must be known without loading them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from operator import attrgetter
from typing import TypeVar

from msgspec import DecodeError, msgpack
from msgspec.structs import replace

from paynopay_contracts.decisions import NO_FEATURES, Decision, encode_output, item_key, split_key
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Clock, DebitRequest, ReviewEvent
from paynopay_engine.core.state.account import Account
from paynopay_engine.core.state.accounts import Accounts
from paynopay_engine.core.state.layout import (
    DAMAGED,
    NEW_ACCOUNT,
    Notes,
    Pending,
    StoredReview,
    account_size,
    currency_code,
)
from paynopay_engine.core.state.migration import migrated
from paynopay_engine.features.attributes import Timeline
from paynopay_engine.governance.releases import Releases

# The number and sum of open reservations, by currency and by the day of their request.
Exposure = dict[str, dict[int, tuple[int, int]]]
# When each open review or pending fee is due, by account and by item.
Deadlines = dict[str, dict[str, float]]

Note = TypeVar("Note")

_NO_NOTES = Notes({}, {})
_decode_notes = msgpack.Decoder(Notes).decode


def _parse_notes(data: bytes) -> Notes:
    try:
        return _decode_notes(data)
    except DecodeError:
        raise PaynopayError(DAMAGED) from None


@dataclass(slots=True)
class PartitionState:
    partition: int = 0
    # An account that is not here is taken for new: whoever drives the core loads it first.
    accounts: Accounts = field(default_factory=Accounts)
    attributes: dict[str, Timeline] = field(default_factory=dict)
    reviews: dict[str, dict[str, StoredReview]] = field(default_factory=dict)
    pending: dict[str, Pending] = field(default_factory=dict)
    exposure: Exposure = field(default_factory=dict)
    deadlines: Deadlines = field(default_factory=dict)  # of reviews
    fee_deadlines: Deadlines = field(default_factory=dict)
    releases: Releases = field(default_factory=Releases)
    # What the batch in hand found, on the accounts whose notes it has changed.
    _before_batch: dict[str, Notes] = field(default_factory=dict)

    def load(self, stored: Iterable[tuple[str, bytes | None]]) -> None:
        """Bring stored accounts of any format into memory. None is one that was never stored."""
        for account_id, data in stored:
            if data is None:
                continue
            data = migrated(data)
            size = account_size(data)
            self.accounts.load(account_id, data[:size])
            if size < len(data):
                self._set_notes(account_id, _parse_notes(data[size:]))

    def stored(self, accounts: Mapping[str, bytes]) -> dict[str, bytes]:
        """Give some of these accounts as they are stored, with their notes."""
        stored = dict(accounts)
        ids = stored.keys()
        noted = (ids & notes.keys() for notes in (self.attributes, self.reviews, self.pending))
        for account_id in set[str]().union(*noted):
            stored[account_id] += msgpack.encode(self._notes(account_id))
        return stored

    def copy_of(self, account_ids: Iterable[str]) -> "PartitionState":
        """Copy some accounts with the partition's totals, to try events on."""
        held = {key: self.accounts[key] for key in account_ids if key in self.accounts}
        copy = PartitionState(self.partition, releases=self.releases)
        copy.load(self.stored(held).items())
        copy.exposure = {currency: {**days} for currency, days in self.exposure.items()}
        for account_id in {*copy.reviews, *copy.pending}:
            copy.note_deadlines(account_id, copy)
        return copy

    def take_changes(self) -> dict[str, bytes]:
        """Give the stored form of each account changed since the last call: empty if erased."""
        return self.stored(self.accounts.take_changes())

    def shrink_to(self, count: int) -> None:
        """Forget the accounts that are idle longest, of those whose changes have been taken."""
        excess = len(self.accounts) - count
        for account_id in list(islice(self.accounts.unchanged(), excess)) if excess > 0 else ():
            self.accounts.forget(account_id)
            self._set_notes(account_id, _NO_NOTES)

    def erase(self, account_id: str) -> None:
        self.count_exposure(self.accounts.get(account_id, NEW_ACCOUNT), -1)
        self._set_notes(account_id, _NO_NOTES)
        self.note_deadlines(account_id, self)
        self.accounts.erase(account_id)

    def count_exposure(self, stored: bytes, sign: int) -> None:
        """Add a whole account's reservations to the totals, or take them away."""
        account = Account.read(stored)
        for day, minor in account.exposure():
            self.expose(account.currency or "", day, sign, sign * minor)

    def set_attributes(self, account_id: str, timeline: Timeline) -> None:
        self._before_changing(account_id)
        _put(self.attributes, account_id, timeline)

    def open_review(self, decision: Decision, request: DebitRequest) -> None:
        review = decision.review
        assert review
        account_id, key = decision.account_id, item_key(decision.item_id, decision.presentment)
        brief = replace(decision, features=NO_FEATURES, source_partition=0, source_offset=0)
        fees = max(len(review.fees_if_paid), len(review.fees_if_returned))
        kept = StoredReview(
            encode_output(brief),
            {**(request.attributes or {})},
            fees,
            review.deadline.timestamp(),
            request.available_minor is None,
            request.linked_minor,
            request.incoming_minor,
        )
        self._before_changing(account_id)
        self.reviews.setdefault(account_id, {})[key] = kept
        self.deadlines.setdefault(account_id, {})[key] = kept.deadline

    def review_for(self, answer: ReviewEvent) -> StoredReview | None:
        reviews = self.reviews.get(answer.account_id, {})
        return reviews.get(item_key(answer.item_id, answer.presentment))

    def end_review(self, account_id: str, key: str) -> StoredReview | None:
        self._before_changing(account_id)
        review = self.reviews.get(account_id, {}).get(key)
        for by_account in (self.reviews, self.deadlines):
            by_account.get(account_id, {}).pop(key, None)
            if not by_account.get(account_id):
                by_account.pop(account_id, None)
        return review

    def set_pending(self, account_id: str, pending: Pending) -> None:
        self._before_changing(account_id)
        _put(self.pending, account_id, pending if pending.quotes else None)
        _put(self.fee_deadlines, account_id, _fee_deadlines(pending))

    def note_deadlines(self, account_id: str, holder: "PartitionState") -> None:
        """Put among the totals those of an account that `holder` has in memory."""
        notes = holder._notes(account_id)
        _put(self.deadlines, account_id, {key: one.deadline for key, one in notes.reviews.items()})
        _put(self.fee_deadlines, account_id, _fee_deadlines(notes.pending))

    def keep_batch(self) -> None:
        tables = self.accounts.tables
        changes = tables.exposure[: tables.totals["exposure_changes"].item()]
        for currency, day, count, total_minor in changes.tolist():
            self.expose(currency_code(currency), day, count, total_minor)
        self.accounts.end_batch()
        self._before_batch.clear()

    def undo_batch(self) -> None:
        self.accounts.undo_batch()
        while self._before_batch:
            account_id, notes = self._before_batch.popitem()
            self._set_notes(account_id, notes)
            self.note_deadlines(account_id, self)

    def _before_changing(self, account_id: str) -> None:
        if account_id not in self._before_batch:
            notes = self._before_batch[account_id] = self._notes(account_id)
            notes.reviews = notes.reviews.copy()  # the others are replaced, and never changed

    def _notes(self, account_id: str) -> Notes:
        attributes, reviews = self.attributes.get(account_id, {}), self.reviews.get(account_id, {})
        return Notes(attributes, reviews, self.pending.get(account_id))

    def _set_notes(self, account_id: str, notes: Notes) -> None:
        _put(self.attributes, account_id, notes.attributes)
        _put(self.reviews, account_id, notes.reviews)
        _put(self.pending, account_id, notes.pending)

    def expose(self, currency: str, day: int, count: int, total_minor: int) -> None:
        """Add to a day's reservations, or take from them."""
        days = self.exposure.setdefault(currency, {})
        count_before, total_before = days.pop(day, (0, 0))
        if count_before + count:
            days[day] = (count_before + count, total_before + total_minor)


def _fee_deadlines(pending: Pending | None) -> dict[str, float]:
    by_item = pending.quotes if pending else {}
    return {key: min(map(attrgetter("due"), quotes)) for key, quotes in by_item.items()}


def overdue(deadlines: Deadlines, now: float) -> Iterator[tuple[str, str, float]]:
    """Give the account, the item and the time of each deadline that has passed."""
    for account_id, own in deadlines.items():
        for key, due in own.items():
            if due <= now:
                yield account_id, key, due


def deadline_clock(account_id: str, key: str, deadline: float) -> Clock:
    """Date a clock at its deadline, so that what it ends is the same whenever it is made."""
    item_id, presentment = split_key(key)
    time = datetime.fromtimestamp(deadline, UTC)
    return Clock(account_id=account_id, time=time, item_id=item_id, presentment=presentment)


def _put(by_account: dict[str, Note], account_id: str, notes: Note | None) -> None:
    if notes:
        by_account[account_id] = notes
    else:
        by_account.pop(account_id, None)

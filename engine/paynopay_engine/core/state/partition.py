"""One partition's state: its accounts, and the totals that must be known without loading them."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import islice
from typing import TypeVar

from msgspec import DecodeError, msgpack
from msgspec.structs import replace

from paynopay_contracts.decisions import NO_FEATURES, Decision, encode_output, item_key
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, Clock, ReviewEvent, Started
from paynopay_engine.core.state.account import Account
from paynopay_engine.core.state.accounts import Accounts
from paynopay_engine.core.state.layout import (
    DAMAGED,
    NEW_ACCOUNT,
    Notes,
    StoredReview,
    account_size,
    currency_code,
)
from paynopay_engine.core.state.migration import migrated
from paynopay_engine.features.attributes import Changes, Timeline

# The number and sum of open reservations, by currency and by the day of their request.
Exposure = dict[str, dict[int, tuple[int, int]]]
# The deadline of each open review, by account and by item.
Deadlines = dict[str, dict[str, float]]

Note = TypeVar("Note")

_ACTIVATIONS_KEPT = 20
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
    exposure: Exposure = field(default_factory=dict)
    deadlines: Deadlines = field(default_factory=dict)
    activations: list[Activate] = field(default_factory=list)  # the last stands
    started: Started | None = None  # the latest, which stands until the first activation
    # What the batch in hand found, on the accounts whose attributes or reviews it has changed.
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
                attributes, reviews = _parse_notes(data[size:])
                if attributes:
                    self.attributes[account_id] = attributes
                if reviews:
                    self.reviews[account_id] = reviews

    def stored(self, accounts: Mapping[str, bytes]) -> dict[str, bytes]:
        """Give some of these accounts as they are stored, with their attributes and reviews."""
        stored = dict(accounts)
        ids = stored.keys()
        for account_id in (ids & self.attributes.keys()) | (ids & self.reviews.keys()):
            notes = self.attributes.get(account_id, {}), self.reviews.get(account_id, {})
            stored[account_id] += msgpack.encode(notes)
        return stored

    def copy_of(self, account_ids: Iterable[str]) -> "PartitionState":
        """Copy some accounts with the partition's totals, to try events on."""
        held = {key: self.accounts[key] for key in account_ids if key in self.accounts}
        copy = PartitionState(self.partition, activations=self.activations, started=self.started)
        copy.load(self.stored(held).items())
        copy.exposure = {currency: {**days} for currency, days in self.exposure.items()}
        copy.deadlines = {key: {**self.deadlines[key]} for key in copy.reviews}
        return copy

    def take_changes(self) -> dict[str, bytes]:
        """Give the stored form of each account changed since the last call: empty if erased."""
        return self.stored(self.accounts.take_changes())

    def shrink_to(self, count: int) -> None:
        """Forget the accounts that are idle longest, of those whose changes have been taken."""
        excess = len(self.accounts) - count
        for account_id in list(islice(self.accounts.unchanged(), excess)) if excess > 0 else ():
            self.accounts.forget(account_id)
            self.attributes.pop(account_id, None)
            self.reviews.pop(account_id, None)

    def activate(self, event: Activate) -> None:
        self.activations = [*self.activations[1 - _ACTIVATIONS_KEPT :], event]

    def erase(self, account_id: str) -> None:
        self.count_exposure(self.accounts.get(account_id, NEW_ACCOUNT), -1)
        for by_account in (self.attributes, self.reviews, self.deadlines):
            by_account.pop(account_id, None)
        self.accounts.erase(account_id)

    def count_exposure(self, stored: bytes, sign: int) -> None:
        """Add a whole account's reservations to the totals, or take them away."""
        account = Account.read(stored)
        for day, minor in account.exposure():
            self.expose(account.currency or "", day, sign, sign * minor)

    def set_attributes(self, account_id: str, timeline: Timeline) -> None:
        self._before_changing(account_id)
        _put(self.attributes, account_id, timeline)

    def open_review(self, decision: Decision, own_attributes: Changes) -> None:
        review = decision.review
        assert review
        account_id, key = decision.account_id, item_key(decision.item_id, decision.presentment)
        brief = replace(decision, features=NO_FEATURES, source_partition=0, source_offset=0)
        fees = max(len(review.fees_if_paid), len(review.fees_if_returned))
        kept = StoredReview(
            encode_output(brief), {**own_attributes}, fees, review.deadline.timestamp()
        )
        self._before_changing(account_id)
        self.reviews.setdefault(account_id, {})[key] = kept
        self.deadlines.setdefault(account_id, {})[key] = kept.deadline

    def review_for(self, answer: ReviewEvent) -> StoredReview | None:
        reviews = self.reviews.get(answer.account_id, {})
        return reviews.get(item_key(answer.item_id, answer.presentment))

    def end_review(self, account_id: str, key: str) -> None:
        self._before_changing(account_id)
        for by_account in (self.reviews, self.deadlines):
            by_account.get(account_id, {}).pop(key, None)
            if not by_account.get(account_id):
                by_account.pop(account_id, None)

    def clocks_due(self, now: float) -> Iterator[Clock]:
        """Make a clock for each review that is past its deadline."""
        for account_id, reviews in self.deadlines.items():
            for key, due in reviews.items():
                if due <= now:
                    yield deadline_clock(account_id, key, due)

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
            account_id, (timeline, reviews) = self._before_batch.popitem()
            _put(self.attributes, account_id, timeline)
            _put(self.reviews, account_id, reviews)
            _put(self.deadlines, account_id, {key: one.deadline for key, one in reviews.items()})

    def _before_changing(self, account_id: str) -> None:
        if account_id not in self._before_batch:
            reviews = self.reviews.get(account_id, {}).copy()
            self._before_batch[account_id] = self.attributes.get(account_id, {}), reviews

    def expose(self, currency: str, day: int, count: int, total_minor: int) -> None:
        """Add to a day's reservations, or take from them."""
        days = self.exposure.setdefault(currency, {})
        count_before, total_before = days.pop(day, (0, 0))
        if count_before + count:
            days[day] = (count_before + count, total_before + total_minor)


def latest_start(starts: Iterable[Started | None]) -> Started | None:
    """Choose by time, so that partitions agree whatever the order in which they were written to."""
    return max(filter(None, starts), key=lambda start: (start.time, start.bundle_id), default=None)


def deadline_clock(account_id: str, key: str, deadline: float) -> Clock:
    """Date a clock at its review's deadline, so the decision is the same whenever it is made."""
    presentment, _, item_id = key.partition(":")
    time = datetime.fromtimestamp(deadline, UTC)
    return Clock(account_id=account_id, time=time, item_id=item_id, presentment=int(presentment))


def _put(by_account: dict[str, dict[str, Note]], account_id: str, notes: dict[str, Note]) -> None:
    if notes:
        by_account[account_id] = notes
    else:
        by_account.pop(account_id, None)

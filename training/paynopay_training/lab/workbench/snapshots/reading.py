"""One pass through the engine's first pass, stopping each account at each month's end."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime, time
from operator import itemgetter
from pathlib import Path

import numpy as np

from paynopay_contracts.events import AccountUpdate, BankEvent, DebitRequest, Posting
from paynopay_engine.batching import BATCH_SIZE
from paynopay_engine.core import (
    Account,
    LogRecord,
    PartitionState,
    Rejection,
    Request,
    RequestBatch,
    observe,
)
from paynopay_engine.features import attributes
from paynopay_engine.features.attributes import Attributes, Timeline
from paynopay_engine.policy.calendar import date_of, days_of_month
from paynopay_engine.servers.file import read_log
from paynopay_training.items.erasures import Terms, erasures_in_file
from paynopay_training.items.unread import Rejects
from paynopay_training.models.arrays import BoolArray, Matrix

_INSTANT = 1e-6


@dataclass
class Followed:
    """What an account's outcomes are read from."""

    next_month: int | None = None  # the day on whose first moment its next snapshot falls
    first_day: int = 0  # of the month of its first snapshot
    overdrawn: list[BoolArray] = field(default_factory=list)  # each month's closes, day by day
    first_postings: dict[str, int] = field(default_factory=dict)  # the day, by category
    write_offs: list[int] = field(default_factory=list)
    # Every value: the engine keeps three, which an idle account's later ones would push out.
    timeline: Timeline = field(default_factory=dict)


@dataclass(frozen=True)
class MonthEnd:
    account_id: str
    day: int
    currency: str
    attributes: Attributes


class Snapshots:
    """A row's features are those of a request at the first moment of the next month."""

    def __init__(self, log: Path, terms: Terms) -> None:
        calendar, currencies = terms.calendar, terms.currencies
        self.rows: list[MonthEnd] = []
        self.followed: defaultdict[str, Followed] = defaultdict(Followed)
        self.rejects = Rejects()
        self._calendar, self._state, self._last_day = calendar, PartitionState(), 0
        self._waiting: list[Request] = []
        self._batches: list[Matrix] = []
        self._stored: Mapping[str, bytes] = {}  # the accounts before the stretch in hand
        kept = erasures_in_file(log, terms).kept(read_log(log, "Reading the log"))
        for records in self._stretches(kept):
            named = {getattr(record.event, "account_id", "") for record in records}
            self._stored = {
                key: self._state.accounts[key] for key in named & self._state.accounts.keys()
            }
            for line, seen in observe(records, calendar, currencies, self._state):
                if isinstance(seen, Rejection):
                    self.rejects.add(line, seen)
                else:
                    self._before(seen.debit if isinstance(seen, Request) else seen)
        self._stored = self._state.accounts
        for account_id in self.followed:
            self._close_months(account_id, self._last_day + 1)
        self._compute()
        self.features = np.concatenate(self._batches)

    def _stretches(self, records: Iterable[LogRecord]) -> Iterator[list[LogRecord]]:
        """An event that may begin or end one of its account's months is its first in a stretch."""
        stretch, named = list[LogRecord](), set[str]()
        for record in records:
            if isinstance(event := record.event, BankEvent):
                if len(stretch) >= BATCH_SIZE or (event.account_id in named and self._turns(event)):
                    yield stretch
                    stretch, named = [], set()
                named.add(event.account_id)
            stretch.append(record)
        yield stretch

    def _turns(self, event: BankEvent) -> bool:
        own = self.followed.get(event.account_id)
        if own is None or own.next_month is None:
            return True
        return self._calendar.day_at(event.time.timestamp()) >= own.next_month

    def _before(self, event: BankEvent) -> None:
        own = self.followed[event.account_id]
        if isinstance(event, AccountUpdate):
            for name, value in event.attributes.items():
                values = own.timeline.setdefault(name, [])
                insort(values, (event.time.timestamp(), value), key=itemgetter(0))
            return
        day = self._calendar.day(event.time)
        self._last_day = max(self._last_day, day)
        self._close_months(event.account_id, day)
        if isinstance(event, Posting):
            if own.next_month is None:
                stored = self._stored.get(event.account_id)
                newest_day = Account.read(stored).newest_day if stored else 0
                month = days_of_month(date_of(max(day, newest_day)))
                own.first_day, own.next_month = month.start, month.stop
            if event.category:
                first = own.first_postings.get(event.category, day)
                own.first_postings[event.category] = min(first, day)
            if event.category == "write_off":
                own.write_offs.append(day)

    def _close_months(self, account_id: str, today: int) -> None:
        own = self.followed[account_id]
        while own.next_month is not None and own.next_month <= today:
            request = self._trial(account_id, own.next_month)
            self.rows.append(
                MonthEnd(account_id, request.day - 1, request.debit.currency, request.attributes)
            )
            self._waiting.append(request)
            if len(self._waiting) == BATCH_SIZE:
                self._compute()
            own.next_month = days_of_month(date_of(request.day)).stop

    def _trial(self, account_id: str, day: int) -> Request:
        """A request that is never applied, so that it leaves no trace in the account."""
        account = Account.read(self._stored[account_id])
        assert account.available_minor is not None
        midnight = datetime.combine(date_of(day), time.min, self._calendar.zone)
        timeline = self.followed[account_id].timeline
        held, since = attributes.at(timeline, midnight.timestamp() - _INSTANT, None)
        return Request(
            offset=0,
            debit=DebitRequest(
                account_id=account_id,
                time=midnight,
                item_id="",
                amount_minor=1,
                currency=account.currency or "",
                item_type="",
                available_minor=account.available_minor,
            ),
            day=day,
            balance_minor=account.available_minor,
            attributes=held,
            attributes_since=since,
            history=account.history,
        )

    def _compute(self) -> None:
        requests, self._waiting = self._waiting, []
        together = RequestBatch.of(requests)
        self._batches.append(together.features)
        for request, closes in zip(requests, together.daily_closes(), strict=True):
            month = closes[date_of(request.day - 1).day : 0 : -1]
            self.followed[request.debit.account_id].overdrawn.append(month < 0)

"""One pass through the engine's intake, stopping each account at each month's end."""

from bisect import insort
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, time
from operator import itemgetter
from pathlib import Path

import numpy as np

from paynopay_contracts.events import AccountUpdate, BankEvent, DebitRequest, Posting
from paynopay_engine.core import attributes, history
from paynopay_engine.core.account import NEW_ACCOUNT, Account
from paynopay_engine.core.attributes import Attributes, Timeline
from paynopay_engine.core.book import Book
from paynopay_engine.core.calendar import BusinessCalendar, date_of, days_of_month
from paynopay_engine.core.cases import Case, Cases
from paynopay_engine.core.features import compute_features
from paynopay_engine.core.run import Intake
from paynopay_engine.core.steps import Entry, Refusal
from paynopay_engine.replay import BATCH_SIZE, observe, read_entries
from paynopay_training.models.arrays import Flags, Matrix
from paynopay_training.rows import Rejects

_INSTANT = 1e-6


@dataclass
class Story:
    """What an account's outcomes are read from."""

    next_month: int | None = None  # the day on whose first moment its next snapshot falls
    first_day: int = 0  # of the month of its first snapshot
    overdrawn: list[Flags] = field(default_factory=list)  # each month's closes, day by day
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

    def __init__(self, log: Path, calendar: BusinessCalendar, currencies: Iterable[str]) -> None:
        self.rows: list[MonthEnd] = []
        self.stories: defaultdict[str, Story] = defaultdict(Story)
        self.rejects = Rejects()
        self._calendar, self._book, self._last_day = calendar, Book(), 0
        self._waiting: list[Case] = []
        self._batches: list[Matrix] = []
        self._stored: dict[str, bytes] = {}  # the accounts before the stretch in hand
        intake = Intake(self._book, calendar, currencies)
        for entries in self._stretches(read_entries(log, "Reading the log")):
            named = (getattr(entry.event, "account_id", "") for entry in entries)
            self._stored = {key: self._book.accounts.get(key, NEW_ACCOUNT) for key in named}
            for line, seen in observe(entries, intake):
                if isinstance(seen, Refusal):
                    self.rejects.add(line, seen)
                else:
                    self._before(seen.request if isinstance(seen, Case) else seen)
        self._stored = self._book.accounts
        for account_id in self.stories:
            self._close_months(account_id, self._last_day + 1)
        self._compute()
        self.features = np.concatenate(self._batches)

    def _stretches(self, entries: Iterable[Entry]) -> Iterator[list[Entry]]:
        """An event that may begin or end one of its account's months is its first in a stretch."""
        stretch, named = list[Entry](), set[str]()
        for entry in entries:
            if isinstance(event := entry.event, BankEvent):
                if len(stretch) >= BATCH_SIZE or (event.account_id in named and self._turns(event)):
                    yield stretch
                    stretch, named = [], set()
                named.add(event.account_id)
            stretch.append(entry)
        yield stretch

    def _turns(self, event: BankEvent) -> bool:
        story = self.stories.get(event.account_id)
        if story is None or story.next_month is None:
            return True
        return self._calendar.day_at(event.time.timestamp()) >= story.next_month

    def _before(self, event: BankEvent) -> None:
        story = self.stories[event.account_id]
        if isinstance(event, AccountUpdate):
            for name, value in event.attributes.items():
                values = story.timeline.setdefault(name, [])
                insort(values, (event.time.timestamp(), value), key=itemgetter(0))
            return
        day = self._calendar.day(event.time)
        self._last_day = max(self._last_day, day)
        self._close_months(event.account_id, day)
        if isinstance(event, Posting):
            if story.next_month is None:
                newest_day = Account.read(self._stored[event.account_id]).head.newest_day
                month = days_of_month(date_of(max(day, newest_day)))
                story.first_day, story.next_month = month.start, month.stop
            if event.category:
                first = story.first_postings.get(event.category, day)
                story.first_postings[event.category] = min(first, day)
            if history.KIND_OF_CATEGORY.get(event.category) == history.WRITE_OFF:
                story.write_offs.append(day)

    def _close_months(self, account_id: str, today: int) -> None:
        story = self.stories[account_id]
        while story.next_month is not None and story.next_month <= today:
            case = self._trial(account_id, story.next_month)
            self.rows.append(
                MonthEnd(account_id, case.day - 1, case.request.currency, case.attributes)
            )
            self._waiting.append(case)
            if len(self._waiting) == BATCH_SIZE:
                self._compute()
            story.next_month = days_of_month(date_of(case.day)).stop

    def _trial(self, account_id: str, day: int) -> Case:
        """A request that is never applied, so that it leaves no trace in the account."""
        account = Account.read(self._stored[account_id])
        assert account.available_minor is not None
        midnight = datetime.combine(date_of(day), time.min, self._calendar.zone)
        timeline = self.stories[account_id].timeline
        held, since = attributes.at(timeline, midnight.timestamp() - _INSTANT, None)
        return Case(
            offset=0,
            request=DebitRequest(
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
            open_items_today=0,
            open_today_minor=0,
            others_open=False,
            settled=None,
            attributes=held,
            attributes_since=since,
            history=account.history,
        )

    def _compute(self) -> None:
        cases, self._waiting = self._waiting, []
        together = Cases.of(cases)
        self._batches.append(compute_features(together))
        copies = together.histories.view(history.HISTORY)
        history.sum_up_all(copies, together.table["day"].copy())
        for case, closes in zip(cases, copies["days"][:, history.DAY_CLOSE], strict=True):
            month = closes[date_of(case.day - 1).day : 0 : -1]
            self.stories[case.request.account_id].overdrawn.append(month < 0)

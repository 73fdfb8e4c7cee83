"""The whole synthetic bank, a day at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import chain
from operator import attrgetter
from pathlib import Path
from random import Random
from typing import NamedTuple

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import BankEvent, DebitRequest, ItemClosed, Posting
from paynopay_engine.logfile import write_log
from paynopay_engine.outputs import whole_file
from paynopay_engine.terminal import progress
from paynopay_training.simulator.accounts import Account
from paynopay_training.simulator.customers import Firm, Person
from paynopay_training.simulator.days import Day
from paynopay_training.simulator.truth import Truth, truth_path

_SHARE_OF_FIRMS = 0.2

OnTruth = Callable[[Truth], object]


@dataclass
class SimulationSummary:
    events: int = 0
    requests: int = 0
    uncovered_requests: int = 0
    returned_items: int = 0
    write_offs: int = 0

    def count(self, event: BankEvent) -> None:
        self.events += 1
        if isinstance(event, Posting):
            self.write_offs += event.category == "write_off"
        elif isinstance(event, DebitRequest):
            self.requests += 1
            self.uncovered_requests += event.amount_minor > (event.available_minor or 0)
        elif isinstance(event, ItemClosed):
            self.returned_items += 1


@dataclass(frozen=True, kw_only=True)
class SyntheticBank:
    """The same settings give the same events. More accounts or days only add to them."""

    accounts: int
    days: int
    seed: int
    start: date = date(2024, 1, 1)

    def __post_init__(self) -> None:
        if self.accounts < 1 or self.days < 1:
            raise PaynopayError("a synthetic bank needs at least one account and one day")
        if self.start.year < 1900:
            raise PaynopayError(f"the start, {self.start}, is before 1900: choose a later --start")
        days_to_today = (datetime.now(UTC).date() - self.start).days + 1
        if self.days > days_to_today:
            raise PaynopayError(
                f"{self.days:,} days from {self.start} run past today, and the engine rejects"
                " future events. Give fewer --days, or a --start at least"
                f" {self.days - days_to_today:,} days earlier"
            )

    @property
    def last_day(self) -> date:
        return self.start + timedelta(self.days - 1)

    def events(self, on_truth: OnTruth | None = None) -> Iterator[BankEvent]:
        """Yield lazily, in time order. `on_truth` hears once of each returned item."""
        return chain.from_iterable(self._events_by_day(on_truth))

    def write(self, log: Path) -> SimulationSummary:
        """Write the log, and its truth file beside it."""
        if log.exists() and not log.is_file():
            raise PaynopayError(
                f"{log} is not a file: name one, so the truth file can go beside it"
            )
        summary = SimulationSummary()

        def counted(on_truth: OnTruth) -> Iterator[BankEvent]:
            with progress("Simulating a synthetic bank", self.days) as report:
                for done, events in enumerate(self._events_by_day(on_truth), 1):
                    for event in events:
                        summary.count(event)
                        yield event
                    report(done)

        with whole_file(truth_path(log)) as truths:
            write_log(log, counted(lambda truth: truths.write(msgspec.json.encode(truth) + b"\n")))
        return summary

    def _events_by_day(self, on_truth: OnTruth | None) -> Iterator[list[BankEvent]]:
        lives = [_Life(self, number, on_truth) for number in range(1, self.accounts + 1)]
        for number in range(self.days):
            day = Day.after(self.start, number)
            events = [event for life in lives for event in life.live(day)]
            yield sorted(events, key=attrgetter("time"))


class _WhatIf(NamedTuple):
    """The account in a world where one returned item was paid."""

    returned: ItemClosed
    twin: Account
    last_cure_day: int


class _Life:
    """A customer, their account, and its twins whose windows are still open."""

    def __init__(self, bank: SyntheticBank, number: int, on_truth: OnTruth | None) -> None:
        random = Random(f"{bank.seed}/{number}")
        self._customer = Firm(random) if random.random() < _SHARE_OF_FIRMS else Person(random)
        self._account = Account(number, self._customer)
        self._days = bank.days
        self._on_truth = on_truth
        self._what_ifs: list[_WhatIf] = []

    def live(self, day: Day) -> list[BankEvent]:
        plan = self._customer.plan(day)
        if not self._on_truth:
            return self._account.live(day, plan)
        for what_if in self._what_ifs:
            what_if.twin.live(day, plan)
        at_dawn = self._account.twin() if self._account.has_items(day, plan) else None
        events = self._account.live(day, plan)
        if at_dawn:
            for returned in (event for event in events if isinstance(event, ItemClosed)):
                twin = at_dawn.twin()
                twin.live(day, plan, pay_anyway=returned)
                self._what_ifs.append(_WhatIf(returned, twin, day.last_cure_day))
        if self._what_ifs:
            self._what_ifs = [w for w in self._what_ifs if not self._told(w, day, self._on_truth)]
        return events

    def _told(self, what_if: _WhatIf, day: Day, on_truth: OnTruth) -> bool:
        """Report the item's outcome if the end of this day settles it."""
        returned, twin, last_cure_day = what_if
        if last_cure_day >= self._days:
            cured = None
        else:
            cured = twin.balance_minor >= 0 and not twin.written_off
            if not cured and day.number < last_cure_day:
                return False
        on_truth(
            Truth(
                account_id=returned.account_id,
                item_id=returned.item_id,
                presentment=returned.presentment,
                cured=cured,
            )
        )
        return True

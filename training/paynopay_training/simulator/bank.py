"""The whole synthetic bank, a day at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from itertools import chain
from operator import attrgetter
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import BankEvent
from paynopay_engine.logfile import can_be_read_twice, write_log
from paynopay_engine.outputs import whole_file
from paynopay_engine.terminal import progress
from paynopay_training.simulator.customers import Plan
from paynopay_training.simulator.days import Day
from paynopay_training.simulator.in_charge import EngineInCharge, OnObeyed
from paynopay_training.simulator.lives import Life, OnTruth
from paynopay_training.simulator.populations import POPULATIONS
from paynopay_training.simulator.summary import SimulationSummary
from paynopay_training.simulator.truth import truth_path

if TYPE_CHECKING:
    from paynopay_training.simulator.engine_link import EngineLink

__all__ = ["EngineInCharge", "SimulationSummary", "SyntheticBank"]


@dataclass(frozen=True, kw_only=True)
class SyntheticBank:
    """The same settings give the same events. More accounts or days only add to them."""

    accounts: int
    days: int
    seed: int
    start: date = date(2024, 1, 1)
    population: str = "monthly"
    engine: EngineInCharge | None = None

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
        if self.population not in POPULATIONS:
            raise PaynopayError(
                f"there is no population {self.population!r}: choose {' or '.join(POPULATIONS)}"
            )
        if self.engine:
            self.engine.check_within(self.start, self.last_day)

    @property
    def last_day(self) -> date:
        return self.start + timedelta(self.days - 1)

    def events(
        self, on_truth: OnTruth | None = None, on_obeyed: OnObeyed | None = None
    ) -> Iterator[BankEvent]:
        """Yield lazily, in time order.

        `on_truth` hears once of each returned item, and `on_obeyed` of each decision and charge of
        the engine's that the bank follows.
        """
        return chain.from_iterable(self._events_by_day(on_truth, on_obeyed))

    def write(self, log: Path, on_obeyed: OnObeyed | None = None) -> SimulationSummary:
        """Write the log, and its truth file beside it."""
        if log.exists() and not can_be_read_twice(log):
            raise PaynopayError(
                f"{log} is not a file: name one, so the truth file can go beside it"
            )
        summary = SimulationSummary(self.engine.first_date if self.engine else self.start)

        def counted(on_truth: OnTruth) -> Iterator[BankEvent]:
            with progress("Simulating a synthetic bank", self.days) as report:
                for done, events in enumerate(self._events_by_day(on_truth, on_obeyed), 1):
                    summary.add_day(events)
                    yield from events
                    report(done)

        with whole_file(truth_path(log.absolute())) as truths:
            write_log(log, counted(lambda truth: truths.write(msgspec.json.encode(truth) + b"\n")))
        return summary

    def _events_by_day(
        self, on_truth: OnTruth | None, on_obeyed: OnObeyed | None
    ) -> Iterator[list[BankEvent]]:
        population = POPULATIONS[self.population]
        lives = [
            Life(number, Random(f"{self.seed}/{number}"), population, self.days, on_truth)
            for number in range(1, self.accounts + 1)
        ]
        link = None
        if self.engine:
            # Importing the core takes 100 MB, which a bank with no engine can do without.
            from paynopay_training.simulator.engine_link import EngineLink

            link = EngineLink(self.engine, on_obeyed)
        for number in range(self.days):
            yield self._live(Day.after(self.start, number), lives, link)

    def _live(self, day: Day, lives: list[Life], link: "EngineLink | None") -> list[BankEvent]:
        """Live one day. The accounts that need the engine wait for it, and go in one batch."""
        engine_decides = bool(self.engine and self.engine.decides_on(day))
        morning, afternoon, waiting = (
            list[BankEvent](),
            list[BankEvent](),
            list[tuple[Life, Plan]](),
        )
        for life in lives:
            plan = life.customer.plan(day)
            # Nobody is there to answer a review, so the engine must take its default at once.
            morning += life.account.morning(day, plan, no_review=engine_decides)
            needs_engine = engine_decides and life.account.items_today
            if needs_engine or (link and link.awaits_charges(life.account.account_id)):
                waiting.append((life, plan))
            else:
                afternoon += life.afternoon(day, plan, {}, engine_decides)
        verdicts = link.morning(day, morning) if link else {}
        for life, plan in waiting:
            own = verdicts.get(life.account.account_id, {})
            afternoon += life.charge(
                day, link.take_charges(life.account.account_id) if link else []
            )
            afternoon += life.afternoon(day, plan, own, engine_decides)
        if link:
            link.afternoon(day, afternoon)
        return sorted(morning + afternoon, key=attrgetter("time"))

"""A run of a partition's events, from opening its accounts to storing them again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count, repeat
from operator import attrgetter
from typing import Any

import numpy as np

from paynopay_contracts.events import (
    MAX_ATTRIBUTES,
    AccountUpdate,
    Activate,
    Clock,
    DebitRequest,
    Override,
)
from paynopay_engine.compiled import Table
from paynopay_engine.core import attributes, intake
from paynopay_engine.core import steps as st
from paynopay_engine.core.account import NEW_ACCOUNT, currency_number
from paynopay_engine.core.book import Book
from paynopay_engine.core.calendar import BusinessCalendar
from paynopay_engine.core.cases import CASE, Cases
from paynopay_engine.core.history import HISTORY
from paynopay_engine.core.sheet import Sheet, close_sheet, open_sheet
from paynopay_engine.core.steps import Entry, Refusal

LONGEST_RUN = 1_024  # so that no sum over a run can overflow

_NO_ATTRIBUTES: attributes.Attributes = {}


def in_runs(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    """An `activate` is alone in its run. Reviews are settled last in theirs, so a run also ends
    before the bank says more about an account that has an override or a clock in it."""
    if set(map(type, map(attrgetter("event"), entries))).isdisjoint((Activate, Override, Clock)):
        yield from (entries[at : at + LONGEST_RUN] for at in range(0, len(entries), LONGEST_RUN))
        return
    start, answered, alone = 0, set[str | None](), False
    for at, entry in enumerate(entries):
        account_id = getattr(entry.event, "account_id", None)
        answers, activates = isinstance(entry.event, (Override, Clock)), account_id is None
        ends = alone or activates or (account_id in answered and not answers)
        if at > start and (ends or at - start == LONGEST_RUN):
            yield entries[start:at]
            start, answered = at, set()
        alone = activates
        if answers:
            answered.add(account_id)
    yield entries[start:]


def slots_of(keys: Sequence[str]) -> tuple[list[str], Table]:
    """The distinct keys, and where each key is among them."""
    slot_of = dict(zip(dict.fromkeys(keys), count(), strict=False))
    return list(slot_of), np.fromiter(map(slot_of.__getitem__, keys), np.int64, len(keys))


@dataclass(frozen=True, slots=True)
class Run:
    """Its first pass is done. The book's accounts stay as they were until `close`."""

    book: Book
    entries: Sequence[Entry]
    steps: Table  # a row for each entry
    account_ids: list[str]  # by slot
    sheet: Sheet
    cases: Cases

    def rows(self, fate: int) -> list[int]:
        rows: list[int] = (self.steps["fate"] == fate).nonzero()[0].tolist()
        return rows

    def refusals(self) -> Iterator[tuple[Entry, Refusal]]:
        for row in (self.steps["fate"] >= st.FUTURE).nonzero()[0].tolist():
            entry, step = self.entries[row], self.steps[row]
            currency = getattr(entry.event, "currency", "")
            yield entry, intake.refusal(int(step["fate"]), int(step["known"]), currency)

    def close(self) -> None:
        stored = close_sheet(self.sheet)
        changed = list(compress(self.account_ids, stored))
        self.book.accounts.update(zip(changed, filter(None, stored), strict=True))
        self.book.changed.update(changed)
        self.book.expose(self.sheet.exposure)


class Intake:
    def __init__(self, book: Book, calendar: BusinessCalendar, currencies: Iterable[str]) -> None:
        self._book, self._calendar = book, calendar
        self._currencies = np.array([currency_number(code) for code in currencies], np.uint32)

    def take(self, entries: Sequence[Entry], fees: int = 0, *, trusting: bool = False) -> Run:
        """Each entry holds an account's event, which may go on to be charged this many fees."""
        events: list[Any] = list(map(attrgetter("event"), entries))
        account_ids, slots = slots_of(list(map(attrgetter("account_id"), events)))
        steps = st.steps_of(entries)
        steps["slot"], steps["day"] = slots, self._calendar.days(steps["time"])
        asking = compress(events, (steps["kind"] == st.REQUEST).tolist())
        names = "".join(map(attrgetter("item_id"), asking)).encode()
        stored = list(map(self._book.accounts.get, account_ids, repeat(NEW_ACCOUNT)))
        sheet = open_sheet(stored, slots, fees, names)

        table = np.empty(len(steps), CASE)
        histories = np.empty(len(steps) * HISTORY.itemsize, np.uint8)
        limits = intake.MAX_OPEN_ITEMS, intake.MAX_RECENT_IDS
        screen, names_at = intake.Screen(self._currencies, *limits, trusting), -len(names)
        found = intake.take_in(sheet, steps, screen, table, histories, len(sheet.data) + names_at)
        is_case = steps["fate"] == st.CASE
        requests = list(compress(events, is_case.tolist()))
        cases = Cases(
            table[:found],
            requests,
            self._attributes(events, steps, requests, trusting),
            histories[: found * HISTORY.itemsize],
            st.decision_digests(steps, is_case),
        )
        return Run(self._book, entries, steps, account_ids, sheet, cases)

    def _attributes(
        self, events: list[Any], steps: Table, requests: list[DebitRequest], trusting: bool
    ) -> list[attributes.Attributes]:
        """Apply the updates, and give each case the attributes that held at its time."""
        timelines, found = self._book.attributes, []
        updates = (steps["kind"] == st.UPDATE) & (steps["fate"] == st.APPLIED)
        if not (timelines or updates.any() or any(map(attrgetter("attributes"), requests))):
            return [_NO_ATTRIBUTES] * len(requests)
        rows = (updates | (steps["fate"] == st.CASE)).nonzero()[0]
        for row, time in zip(rows.tolist(), steps["time"][rows].tolist(), strict=True):
            event = events[row]
            timeline = timelines.get(event.account_id, {})
            if not isinstance(event, AccountUpdate):
                found.append(attributes.at(timeline, time, event.attributes))
            elif trusting or len(timeline.keys() | event.attributes.keys()) <= MAX_ATTRIBUTES:
                attributes.record(timeline, time, event.attributes)
                timelines[event.account_id] = timeline
            else:
                steps["fate"][row] = st.TOO_MANY_ATTRIBUTES
        return found

"""A run of events, from opening its accounts to storing them again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, count, islice, repeat
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar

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
from paynopay_engine.core.account import NEW_ACCOUNT, currency_code, currency_number
from paynopay_engine.core.book import Book
from paynopay_engine.core.calendar import BusinessCalendar
from paynopay_engine.core.cases import CASE, Cases
from paynopay_engine.core.history import HISTORY
from paynopay_engine.core.sheet import Sheet, close_sheet, open_sheet
from paynopay_engine.core.steps import Entry, Refusal

LONGEST_RUN = 1_024  # so that no sum over a run can overflow

Key = TypeVar("Key")
_NO_ATTRIBUTES: attributes.Attributes = {}


def kinds_of(entries: Iterable[Entry]) -> set[type]:
    return set(map(type, map(attrgetter("event"), entries)))


def in_runs(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    """An `activate` is alone in its run. Reviews are settled last in theirs, so a run also ends
    before the bank says more about an account that has an override or a clock in it."""
    if kinds_of(entries).isdisjoint((Activate, Override, Clock)):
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


def slots_of(keys: Sequence[Key], first: int = 0) -> tuple[list[Key], list[int]]:
    """The distinct keys, and where each key is among them."""
    slot_of = dict(zip(dict.fromkeys(keys), count(first), strict=False))
    return list(slot_of), list(map(slot_of.__getitem__, keys))


class Part(NamedTuple):
    """One partition's share of a run. Each entry holds an account's event."""

    book: Book
    entries: Sequence[Entry]


@dataclass(frozen=True, slots=True)
class Run:
    """Its first pass is done. The books' accounts stay as they were until `close`."""

    books: dict[int, Book]  # by partition
    account_ids: dict[int, list[str]]  # by partition, in the order of their slots
    entries: Sequence[Entry]
    steps: Table  # a row for each entry
    sheet: Sheet
    cases: Cases

    def book_of(self, row: int) -> Book:
        return self.books[self.steps["partition"][row]]

    def rows(self, fate: int) -> list[int]:
        rows: list[int] = (self.steps["fate"] == fate).nonzero()[0].tolist()
        return rows

    def refusals(self) -> Iterator[tuple[int, Refusal]]:
        """Each with its row."""
        for row in (self.steps["fate"] >= st.FUTURE).nonzero()[0].tolist():
            step, currency = self.steps[row], getattr(self.entries[row].event, "currency", "")
            yield row, intake.refusal(int(step["fate"]), int(step["known"]), currency)

    def close(self) -> None:
        stored = close_sheet(self.sheet)
        for partition, account_ids in self.account_ids.items():
            changed = dict(filter(itemgetter(1), zip(account_ids, stored, strict=False)))
            self.books[partition].accounts.update(changed)
            self.books[partition].changed.update(changed)
        exposure = self.sheet.exposure
        for partition, currency, *change in exposure[: exposure["currency"].argmin()].tolist():
            self.books[partition].expose(currency_code(currency), *change)


class Intake:
    def __init__(self, book: Book, calendar: BusinessCalendar, currencies: Iterable[str]) -> None:
        self._book, self._calendar = book, calendar
        self._currencies = np.array([currency_number(code) for code in currencies], np.uint32)

    def take(self, entries: Sequence[Entry], fees: int = 0, *, trusting: bool = False) -> Run:
        """Each entry holds an account's event, which may go on to be charged this many fees."""
        return self.take_parts([Part(self._book, entries)], fees, trusting=trusting)

    def take_parts(self, parts: Sequence[Part], fees: int, *, trusting: bool = False) -> Run:
        """The same, for several partitions that are under the same policy."""
        books = {book.partition: book for book, _ in parts}
        entries = list(chain.from_iterable(part.entries for part in parts))
        events: list[Any] = list(map(attrgetter("event"), entries))
        owners = map(attrgetter("account_id"), events)
        account_ids, partitions, slots, stored = {}, list[int](), list[int](), list[bytes]()
        for book, own in parts:
            ids, own_slots = slots_of(list(islice(owners, len(own))), len(stored))
            account_ids[book.partition] = ids
            partitions += repeat(book.partition, len(own))
            slots += own_slots
            stored += map(book.accounts.get, ids, repeat(NEW_ACCOUNT))

        steps = st.steps_of(entries)
        steps["partition"], steps["slot"] = partitions, slots
        steps["day"] = self._calendar.days(steps["time"])
        asking = compress(events, (steps["kind"] == st.REQUEST).tolist())
        names = "".join(map(attrgetter("item_id"), asking)).encode()
        sheet = open_sheet(stored, steps["slot"], fees, names)

        table = np.empty(len(steps), CASE)
        histories = np.empty(len(steps) * HISTORY.itemsize, np.uint8)
        limits = intake.MAX_OPEN_ITEMS, intake.MAX_RECENT_IDS
        screen = intake.Screen(self._currencies, *limits, trusting)
        found = intake.take_in(sheet, steps, screen, table, histories, len(sheet.data) - len(names))
        is_case = steps["fate"] == st.CASE
        requests = list(compress(events, is_case.tolist()))
        cases = Cases(
            table[:found],
            requests,
            _attributes(books, events, steps, requests, trusting),
            histories[: found * HISTORY.itemsize],
            st.decision_digests(steps, is_case),
        )
        return Run(books, account_ids, entries, steps, sheet, cases)


def _attributes(
    books: dict[int, Book],
    events: list[Any],
    steps: Table,
    requests: list[DebitRequest],
    trusting: bool,
) -> list[attributes.Attributes]:
    """Apply the updates, and give each case the attributes that held at its time."""
    updates = (steps["kind"] == st.UPDATE) & (steps["fate"] == st.APPLIED)
    holders = chain(books.values(), requests)
    if not (updates.any() or any(map(attrgetter("attributes"), holders))):
        return [_NO_ATTRIBUTES] * len(requests)
    found, (rows,) = [], (updates | (steps["fate"] == st.CASE)).nonzero()
    places = steps["partition"][rows].tolist(), steps["time"][rows].tolist()
    for row, partition, time in zip(rows.tolist(), *places, strict=True):
        event, timelines = events[row], books[partition].attributes
        timeline = timelines.get(event.account_id, {})
        if not isinstance(event, AccountUpdate):
            found.append(attributes.at(timeline, time, event.attributes))
        elif trusting or len(timeline.keys() | event.attributes.keys()) <= MAX_ATTRIBUTES:
            attributes.record(timeline, time, event.attributes)
            if timeline:
                timelines[event.account_id] = timeline
        else:
            steps["fate"][row] = st.TOO_MANY_ATTRIBUTES
    return found

"""A run of events, from opening its accounts to storing them again."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, compress, count, groupby, islice, repeat
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar

import numpy as np

from paynopay_contracts.events import MAX_ATTRIBUTES, AccountUpdate, Activate, DebitRequest
from paynopay_contracts.policy import RESERVATION_DAYS
from paynopay_engine.compiled import Table
from paynopay_engine.core import attributes, intake, screening
from paynopay_engine.core import steps as st
from paynopay_engine.core.account import (
    NEW_ACCOUNT,
    REPEAT_WINDOW_DAYS,
    currency_code,
    currency_number,
)
from paynopay_engine.core.book import Book
from paynopay_engine.core.calendar import BusinessCalendar
from paynopay_engine.core.cases import CASE, Cases
from paynopay_engine.core.history import HISTORY
from paynopay_engine.core.sheet import NOWHERE, Sheet, close_sheet, open_sheet
from paynopay_engine.core.steps import Entry, Refusal

LONGEST_RUN = 1_024  # so that no sum over a run can overflow

Key = TypeVar("Key")
_NOTHING: dict[str, Any] = {}
_TOO_LATE_SECONDS = REPEAT_WINDOW_DAYS * 86_400


def kinds_of(entries: Iterable[Entry]) -> set[type]:
    return set(map(type, map(attrgetter("event"), entries)))


def in_runs(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    """An `activate` is alone in its run."""
    if Activate not in kinds_of(entries):
        yield from (entries[at : at + LONGEST_RUN] for at in range(0, len(entries), LONGEST_RUN))
        return
    for activates, group in groupby(entries, lambda entry: isinstance(entry.event, Activate)):
        alike = list(group)
        yield from ([entry] for entry in alike) if activates else in_runs(alike)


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
            yield row, screening.refusal(int(step["fate"]), int(step["known"]), currency)

    def settled_items(self) -> dict[int, tuple[str, int]]:
        """By row, the id and presentment of the item that the first pass gave each posting."""
        steps, found = self.steps, {}
        applied = (steps["kind"] == st.POSTING) & (steps["fate"] == st.APPLIED)
        (rows,) = (applied & (steps["item"] != NOWHERE)).nonzero()
        items = steps["item"][rows]
        presentments = self.sheet.items["presentment"][items].tolist()
        for row, item, presentment in zip(rows.tolist(), items, presentments, strict=True):
            item_id = getattr(self.entries[row].event, "item_id", None) or self._id_of(item)
            found[row] = item_id, presentment
        return found

    def _id_of(self, item: int) -> str:
        name = self.sheet.data[self.sheet.names_at[item] :][: self.sheet.items["name_bytes"][item]]
        return name.tobytes().decode()

    def close(self) -> None:
        stored = close_sheet(self.sheet)
        for partition, account_ids in self.account_ids.items():
            changed = dict(filter(itemgetter(1), zip(account_ids, stored, strict=False)))
            self.books[partition].accounts.update(changed)
            self.books[partition].changed.update(changed)
            self.books[partition].before_run.clear()
        exposure = self.sheet.exposure
        for partition, currency, *change in exposure[: exposure["currency"].argmin()].tolist():
            self.books[partition].expose(currency_code(currency), *change)


class Intake:
    def __init__(
        self,
        book: Book,
        calendar: BusinessCalendar,
        currencies: Iterable[str],
        reservation_days: int = RESERVATION_DAYS,
    ) -> None:
        self._book, self._calendar, self._reservation_days = book, calendar, reservation_days
        self._currencies = np.array([currency_number(code) for code in currencies], np.uint32)

    def take(self, entries: Sequence[Entry], fees: int = 0, published: Sequence[int] = ()) -> Run:
        """Each entry holds an account's event, which may go on to be charged this many fees.

        In a replay, `published` says for each what the topics hold.
        """
        return self.take_parts([Part(self._book, entries)], fees, published, bool(published))

    def take_parts(
        self, parts: Sequence[Part], fees: int, published: Sequence[int], trusting: bool
    ) -> Run:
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
        steps["published"] = published or st.NOT_REPLAYED
        steps["day"] = self._calendar.days(steps["time"])
        asking = compress(events, (steps["kind"] == st.REQUEST).tolist())
        names = "".join(map(attrgetter("item_id"), asking)).encode()
        sheet = open_sheet(stored, steps["slot"], fees, names)

        table = np.zeros(len(steps), CASE)
        histories = np.empty(len(steps) * HISTORY.itemsize, np.uint8)
        limits = self._reservation_days, screening.MAX_OPEN_ITEMS, screening.MAX_RECENT_IDS
        screen = screening.Screen(self._currencies, *limits, trusting)
        found = intake.take_in(sheet, steps, screen, table, histories, len(sheet.data) - len(names))
        is_case = steps["fate"] == st.CASE
        requests = list(compress(events, is_case.tolist()))
        cases = Cases(
            table[:found],
            requests,
            *_attributes(books, events, steps, requests),
            histories[: found * HISTORY.itemsize],
            st.item_digests(steps, is_case),
        )
        return Run(books, account_ids, entries, steps, sheet, cases)


def _attributes(
    books: dict[int, Book], events: list[Any], steps: Table, requests: list[DebitRequest]
) -> tuple[Sequence[attributes.Attributes], Sequence[attributes.Since]]:
    """Apply the updates, and give each case the attributes that held at its time."""
    updates = (steps["kind"] == st.UPDATE) & (steps["fate"] == st.APPLIED)
    holders = chain(books.values(), requests)
    if not (updates.any() or any(map(attrgetter("attributes"), holders))):
        return [_NOTHING] * len(requests), [_NOTHING] * len(requests)
    found, (rows,) = [], (updates | steps["new_day"] | (steps["fate"] == st.CASE)).nonzero()
    columns = [steps[name][rows].tolist() for name in ("partition", "time", "taken_at", "new_day")]
    for row, partition, time, taken_at, new_day in zip(rows.tolist(), *columns, strict=True):
        event, book = events[row], books[partition]
        timeline = before = book.attributes.get(event.account_id, {})
        if isinstance(event, AccountUpdate):
            timeline = attributes.changed(timeline, time, event.attributes)
            timeline = attributes.without_removed(timeline, taken_at)
            if len(timeline) > MAX_ATTRIBUTES and attributes.count(timeline) > MAX_ATTRIBUTES:
                steps["fate"][row], timeline = st.TOO_MANY_ATTRIBUTES, before
        elif new_day:
            timeline = attributes.without_removed(timeline, taken_at, time - _TOO_LATE_SECONDS)
        if timeline is not before:
            book.set_attributes(event.account_id, timeline)
        if isinstance(event, DebitRequest):
            found.append(attributes.at(timeline, time, event.attributes))
    return [held for held, _ in found], [since for _, since in found]

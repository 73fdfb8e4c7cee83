"""One account's rows from every file, as one history with a balance at each step."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from zoneinfo import ZoneInfo

from paynopay_training.data.importing.chaining import in_order
from paynopay_training.data.importing.entry import ALWAYS, Entry, to_microseconds, to_time
from paynopay_training.data.importing.overlaps import once_each
from paynopay_training.data.importing.tally import Tally

_TIME = attrgetter("time_us")


@dataclass(frozen=True)
class Bookkeeping:
    """How balances are known."""

    zone: ZoneInfo
    running: bool = True
    opening_minor: int | None = None
    tolerance_minor: int = 0


class Account:
    """`rows` are in time order, and then in the order of the files and their lines."""

    def __init__(self, rows: list[Entry], books: Bookkeeping, tally: Tally) -> None:
        self._books, self._tally = books, tally
        self._facts = [row for row in rows if row.kind == "account"]
        items = list(once_each([row for row in rows if row.kind != "account"], tally))
        self._postings = [row for row in items if row.kind == "posting"]
        self._decisions = [row for row in items if row.kind != "posting"]

    def history(self) -> list[Entry]:
        """Rows that share a time are in the order that the log must keep."""
        postings = self._balanced() if self._postings else []
        if not postings:
            return self._without_postings()
        self._tally.summary.accounts += 1
        self._count_breaks(postings)
        self._mark_paid(postings)
        closed = [self._closed(row, postings) for row in self._decisions if row.kind != "paid"]
        items = sorted(postings + closed, key=_TIME) if closed else postings
        items = list(self._with_own_ids(self._with_limits(items)))
        self._tally.summary.imported_rows += len(items) + len(self._facts)
        updates = [fact for fact in self._facts if fact.attributes]
        first_us = min(row.time_us for row in (items[0], *updates) if row.time_us != ALWAYS)
        return [row._replace(time_us=max(row.time_us, first_us)) for row in updates] + items

    def _reject(self, row: Entry, cause: str) -> None:
        self._tally.reject(self._tally.sources[row.source], row.line, cause, row.account_id)

    def _without_postings(self) -> list[Entry]:
        cause = "is for an account with no posting in the extract. Compare the ids' leading zeros"
        for row in self._decisions:
            self._reject(row, f"the item {cause}")
        for row in self._facts:
            source = self._tally.sources[row.source]
            source.unknown_accounts += 1
            self._tally.set_aside(source, row.line, f"the row {cause}", row.account_id)
        return []

    def _balanced(self) -> list[Entry]:
        if self._books.running:
            return list(in_order(self._postings, self._books.tolerance_minor))
        earliest = (row for row in self._postings if row.source == self._postings[0].source)
        stated = (row.stated_minor for row in (*self._facts, *earliest))
        balance = next((m for m in stated if m is not None), self._books.opening_minor)
        if balance is None:
            for row in self._postings:
                self._reject(row, f"account {row.account_id!r} has no opening balance. Add one")
            return []
        return [
            row._replace(balance_minor=(balance := balance + row.amount_minor))
            for row in self._postings
        ]

    def _count_breaks(self, postings: list[Entry]) -> None:
        summary, tolerance_minor = self._tally.summary, self._books.tolerance_minor
        for last, row in pairwise(postings):
            step_minor = row.balance_minor - last.balance_minor
            if abs(step_minor - row.amount_minor) > tolerance_minor:
                summary.unchained_rows += 1
                summary.rows_that_chain_reversed += step_minor == -row.amount_minor
                place = self._tally.sources[row.source].path, row.line
                summary.first_unchained = min(summary.first_unchained or place, place)

    def _mark_paid(self, postings: list[Entry]) -> None:
        """Find each paid item's posting: by its id, or else by its day and amount."""
        paid = [row for row in self._decisions if row.kind == "paid"]
        places: defaultdict[object, list[int]] = defaultdict(list)
        for place, row in enumerate(postings if paid else ()):
            if row.is_customers_debit:
                for key in self._keys(row):
                    places[key].append(place)
        for item in paid:
            free = (p for key in self._keys(item) for p in places[key])
            found = next((p for p in free if postings[p].kind == "posting"), None)
            if found is None:
                cause = "the item was paid, but no debit of its amount has its id or its day"
                self._reject(item, cause)
            else:
                postings[found] = postings[found]._replace(kind="paid")
                self._tally.summary.imported_rows += 1

    def _keys(self, row: Entry) -> list[tuple[object, int]]:
        day = to_time(row.time_us).astimezone(self._books.zone).date()
        return [(name, row.amount_minor) for name in (row.posting_id, day) if name]

    def _closed(self, item: Entry, postings: list[Entry]) -> Entry:
        """It met the balance that it states, or else the one that the postings until then left."""
        done = bisect_right(postings, item.time_us, key=_TIME)
        nearest = postings[max(done - 1, 0)]
        met_minor = nearest.balance_minor if done else nearest.before_minor
        if item.stated_minor is not None:
            met_minor = item.stated_minor
        limit_minor = nearest.limit_minor if item.limit_minor is None else item.limit_minor
        return item._replace(balance_minor=met_minor + item.amount_minor, limit_minor=limit_minor)

    def _with_limits(self, items: list[Entry]) -> list[Entry]:
        limits = [fact for fact in self._facts if fact.limit_minor is not None]
        if not limits:
            return items
        starts = [self._in_force_from(fact) for fact in limits]
        amounts = [0, *(fact.limit_minor for fact in limits)]
        return [e._replace(limit_minor=amounts[bisect_right(starts, e.time_us)]) for e in items]

    def _in_force_from(self, fact: Entry) -> int:
        """Unlike a snapshot, a limit holds for the whole of its first day."""
        if fact.time_us == ALWAYS:
            return ALWAYS
        local = to_time(fact.time_us).astimezone(self._books.zone)
        return to_microseconds(local.replace(hour=0, minute=0, second=0, microsecond=0))

    def _with_own_ids(self, items: list[Entry]) -> Iterator[Entry]:
        """The engine takes a known id for a repeat, so no two of an account's may share one."""
        uses: dict[str, int] = {}
        for entry in items:
            stem = posting_id = entry.posting_id or _id_from_content(entry)
            while posting_id in uses:
                uses[stem] += 1
                posting_id = f"{stem}#{uses[stem]}"
            uses[posting_id] = 1
            if posting_id == entry.posting_id:
                yield entry
            else:
                self._tally.summary.repeated_ids += entry.posting_id is not None
                yield entry._replace(posting_id=posting_id)


def _id_from_content(entry: Entry) -> str:
    """The same in any extract that holds the row's whole day, and at any floor."""
    return f"{to_time(entry.time_us):%Y%m%dT%H%M%S}{entry.amount_minor:+}"

"""The one reader: takes a log through the engine's first pass, into tables on disk.

Accounts are independent, so the log is cut into shards for processes, and each shard into parts
that fit in memory. Everything else is a function of one part.
"""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TypeVar

import numpy as np
import polars as pl
from msgspec import msgpack

from paynopay_contracts.events import AccountUpdate, BankEvent, ItemClosed, Posting
from paynopay_engine.batching import in_batches
from paynopay_engine.core import (
    NO_SEQ,
    Account,
    PartitionState,
    Rejection,
    Request,
    RequestBatch,
    observe,
)
from paynopay_engine.policy.calendar import BusinessCalendar
from paynopay_engine.terminal import progress
from paynopay_training.items.entries import ENTRY, Kind, linked
from paynopay_training.items.erasures import Terms
from paynopay_training.items.labels import endings
from paynopay_training.items.shards import Crew, Shard, crew_of
from paynopay_training.items.sources import Source
from paynopay_training.items.table import ITEM, Part, item_row

_REJECTS_SHOWN = 5
_BUCKET_ACCOUNTS = 1_024
_BUFFER_ENTRIES = 32_000
_PART_ENTRIES = 250_000

Result = TypeVar("Result")


@dataclass
class Rejects:
    causes: Counter[str] = field(default_factory=Counter)
    first: list[str] = field(default_factory=list)

    def add(self, line: int, rejection: Rejection) -> None:
        self.causes[rejection.cause] += 1
        if len(self.first) < _REJECTS_SHOWN:
            self.first.append(f"line {line}: {rejection.detail}")

    def __str__(self) -> str:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in self.causes.most_common())
        return "\n  ".join([f"lines rejected and left out: {causes}", *self.first])


@dataclass(frozen=True)
class Past:
    """A log that has been read. Its days are 0 if the engine accepts none of its events."""

    crew: Crew
    first_day: int
    last_day: int
    events: int
    rejects: Rejects

    def each(self, task: str, step: Callable[[Part], Result]) -> list[Result]:
        """Run a step on every part. With several shards, it must be one that can be pickled."""
        by_shard = self.crew.each(partial(_each_part, task, step))
        return [result for results in by_shard for result in results]

    def items(self, kept: pl.Expr) -> pl.DataFrame:
        """Gather some items in memory, each with the name of its `part`."""
        return pl.concat(self.each("Gathering the items", partial(_items_of, kept)))


@contextmanager
def read_past(
    source: Source,
    terms: Callable[[], Terms],
    *,
    beside: Path | None = None,
    shards: int = 1,
    covered_too: bool = False,
) -> Iterator[Past]:
    """Read a source into a folder that is removed afterwards.

    Uncovered requests get their features, and with `covered_too` all do. Give a place `beside`
    the output where there is one: the system's own temporary folder may be held in memory.
    """
    with TemporaryDirectory(dir=beside) as scratch, crew_of(shards, Path(scratch)) as crew:
        days, events, rejects = zip(
            *crew.each(partial(_read_shard, source, terms, covered_too)), strict=True
        )
        every_day = set[int]().union(*days) or {0}
        causes = sum((part.causes for part in rejects), Counter[str]())
        yield Past(
            crew, min(every_day), max(every_day), sum(events), Rejects(causes, rejects[0].first)
        )


def _each_part(task: str, step: Callable[[Part], Result], shard: Shard) -> list[Result]:
    folders, results = sorted(shard.folder.glob("part-*")), []
    with progress(task, len(folders)) as report:
        for folder in folders:
            results.append(step(Part(folder)))
            report(len(results))
    return results


def _items_of(kept: pl.Expr, part: Part) -> pl.DataFrame:
    return part.items().filter(kept).with_columns(part=pl.lit(str(part.folder)))


def _read_shard(
    source: Source, load_terms: Callable[[], Terms], covered_too: bool, shard: Shard
) -> tuple[set[int], int, Rejects]:
    terms, rejects, events = load_terms(), Rejects(), 0
    spool = _Spool(shard.folder, terms.calendar)
    for state, records in source.read(shard, terms):
        spool.entries += _openings(state)
        for batch in in_batches(observe(records, terms.calendar, terms.currencies, state)):
            events += len(batch)
            for line, seen in batch:
                if isinstance(seen, Rejection):
                    rejects.add(line, seen)
                else:
                    spool.entries.append(_entry(seen))
            spool.add_requests([one for _, one in batch if isinstance(one, Request)], covered_too)
    spool.write_parts()
    return spool.days, events, rejects


def _entry(seen: Request | BankEvent) -> tuple[object, ...]:
    """Make a row of `ENTRY`."""
    if isinstance(seen, Posting):
        return (
            *(seen.account_id, _POSTING, seen.time.timestamp(), seen.currency, seen.amount_minor),
            *(seen.available_minor, NO_SEQ if seen.balance_seq is None else seen.balance_seq),
            *(
                seen.category,
                seen.outcome,
                seen.item_id,
                seen.presentment or 1,
                seen.posting_id,
                None,
            ),
        )
    if isinstance(seen, Request):
        debit, balance_minor = seen.debit, None if seen.balance_unknown else seen.balance_minor
        return (
            *(debit.account_id, _REQUEST, debit.time.timestamp(), debit.currency, 0, balance_minor),
            *(None, None, None, debit.item_id, debit.presentment, None, None),
        )
    who = seen.account_id, _CLOSURE if isinstance(seen, ItemClosed) else _UPDATE
    if isinstance(seen, ItemClosed):
        about = seen.outcome, seen.item_id, seen.presentment
        return *who, seen.time.timestamp(), None, 0, None, None, None, *about, None, None
    assert isinstance(seen, AccountUpdate)
    return *who, seen.time.timestamp(), *[None] * 9, msgpack.encode(seen.attributes)


# Looking a member up on its enum is slow, and these are needed for every event.
_POSTING, _REQUEST, _CLOSURE, _UPDATE, _OPENING = (kind.value for kind in Kind)


def _openings(state: PartitionState) -> Iterator[tuple[object, ...]]:
    for account_id, stored in state.accounts.items():
        account = Account.read(stored)
        own = account.newest_time.timestamp(), account.currency, 0, account.available_minor
        yield account_id, _OPENING, *own, *[None] * 6, account.history
        for name, values in state.attributes.get(account_id, {}).items():
            for time, value in values:
                yield account_id, _UPDATE, time, *[None] * 9, msgpack.encode({name: value})


class _Spool:
    """Sorts rows by account on disk: first into buckets as they come, and then into parts."""

    def __init__(self, folder: Path, calendar: BusinessCalendar) -> None:
        self.entries: list[tuple[object, ...]] = []
        self.days = set[int]()
        self._folder, self._calendar = folder, calendar
        self._items: list[tuple[object, ...]] = []
        self._features: list[bytes | None] = []
        self._numbers: dict[str, int] = {}  # of the accounts, as they first come
        self._sizes = Counter[int]()  # entries, by that number

    def add_requests(self, requests: Sequence[Request], covered_too: bool) -> None:
        wanted = [covered_too or request.uncovered for request in requests]
        batch = RequestBatch.of([one for one, wants in zip(requests, wanted, strict=True) if wants])
        rows = map(np.ndarray.tobytes, batch.features)
        self._features += [next(rows) if wants else None for wants in wanted]
        self._items += map(item_row, requests)
        if len(self.entries) >= _BUFFER_ENTRIES:
            self._flush()

    def write_parts(self) -> None:
        self._flush()
        names = (self._folder / f"part-{number:09}" for number in count())
        for accounts in in_batches(range(len(self._numbers)), _BUCKET_ACCOUNTS):
            parts = np.cumsum([self._sizes[number] for number in accounts]) // _PART_ENTRIES
            for part in np.unique(parts):
                own = np.array(accounts)[parts == part]
                _write_part(next(names), *self._take_back(int(own[0]), int(own[-1])))
            self._bucket(accounts[0]).unlink()
        if not self._numbers:  # so that a query of an empty log still has its columns
            _write_part(next(names), *self._frames())

    def _frames(self) -> tuple[pl.DataFrame, pl.DataFrame]:
        entries, items = _frame(self.entries, ENTRY), _frame(self._items, ITEM)
        days = pl.Series(self._calendar.days(entries["time"].to_list()), dtype=pl.Int64)
        features = pl.Series(self._features, dtype=pl.Binary)
        self.entries, self._items, self._features = [], [], []
        return entries.with_columns(day=days), items.with_columns(features=features)

    def _flush(self) -> None:
        if not self.entries:
            return
        entries, items = self._frames()
        # Attributes often come from another system, and say nothing of how far the ledger runs.
        self.days.update(entries.filter(pl.col("kind") < Kind.UPDATE)["day"].unique())
        names = entries["account_id"].unique(maintain_order=True)
        numbers = [self._numbers.setdefault(name, len(self._numbers)) for name in names]
        number = pl.col("account_id").replace_strict(names, numbers, return_dtype=pl.Int64)
        entries, items = (
            frame.with_columns(number=number, bucket=number // _BUCKET_ACCOUNTS)
            for frame in (entries, items)
        )
        self._sizes.update(dict(entries["number"].value_counts().iter_rows()))
        own_items = items.partition_by("bucket", as_dict=True)
        for key, own in entries.partition_by("bucket", as_dict=True).items():
            with self._bucket(own["number"][0]).open("ab") as file:
                pickle.dump((own, own_items.get(key, items.clear())), file)

    def _bucket(self, account: int) -> Path:
        return self._folder / f"bucket-{account // _BUCKET_ACCOUNTS}"

    def _take_back(self, first: int, last: int) -> tuple[pl.DataFrame, pl.DataFrame]:
        """Give the entries and the items of a run of accounts, all from one bucket."""
        kept, pairs = pl.col("number").is_between(first, last), []
        with self._bucket(first).open("rb") as file:
            while file.peek(1):
                pairs.append([frame.filter(kept) for frame in pickle.load(file)])
        entries, items = (
            pl.concat(frames).sort("number", maintain_order=True).drop("number", "bucket")
            for frames in zip(*pairs, strict=True)
        )
        return entries, items


def _frame(rows: Iterable[tuple[object, ...]], schema: pl.Schema) -> pl.DataFrame:
    return pl.DataFrame(list(zip(*rows, strict=True)), schema, orient="col")


def _write_part(folder: Path, entries: pl.DataFrame, items: pl.DataFrame) -> None:
    folder.mkdir()
    entries = linked(entries)
    entries.write_parquet(folder / "entries.parquet", compression="lz4")
    items.hstack(endings(entries)).write_parquet(folder / "items.parquet", compression="lz4")

"""The one reader: takes a log through the engine's first pass, into tables on disk.

Accounts are independent. So the log is read in portions, into buckets of accounts, which are cut
into parts that fit in memory. Everything else is a function of one part.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple, TypeVar

import polars as pl

from paynopay_training.items import buckets
from paynopay_training.items.crew import HERE, Crew, Machines, crew_of
from paynopay_training.items.draws import DRAWS
from paynopay_training.items.entries import Kind, linked
from paynopay_training.items.erasures import Terms
from paynopay_training.items.first_pass import first_pass
from paynopay_training.items.labels import endings
from paynopay_training.items.sources import Portion, Source
from paynopay_training.items.table import UNCOVERED, Part
from paynopay_training.items.unread import Rejects
from paynopay_training.models.arrays import IntArray

Result = TypeVar("Result")


@dataclass(frozen=True)
class Past:
    """A log that has been read. Its days are 0 if the engine accepts none of its events."""

    crew: Crew
    parts: dict[Part, range]  # each with its accounts' draws
    first_day: int
    last_day: int
    events: int  # that were accepted or rejected
    rejects: Rejects
    uncovered: int  # requests, in the whole log
    share: float = 1  # of the log's accounts, that the parts hold

    def sample(self, max_uncovered: int) -> "Past":
        """Keep whole accounts by their draws: those with about this many uncovered requests."""
        if (share := max_uncovered / max(1, self.uncovered)) >= self.share:
            return self
        kept = DRAWS[: int(share * len(DRAWS))]
        parts = {
            part if draws.stop <= kept.stop else Part(part.folder, kept): draws
            for number, (part, draws) in enumerate(self.parts.items())
            if draws.start < kept.stop or not number
        }
        return replace(self, parts=parts, share=share)

    def each(self, task: str, step: Callable[[Part], Result]) -> list[Result]:
        """Run a step on every part. With several processes, it must be one that can be pickled."""
        return self.crew.map(task, step, list(self.parts))

    def items(self, kept: pl.Expr) -> pl.DataFrame:
        """Gather some items in memory, each with the name of its `part`."""
        return pl.concat(self.each("Gathering the items", partial(_items_of, kept)))


class _Written(NamedTuple):
    part: Part
    days: set[int]
    events: int
    uncovered: int
    rejects: Rejects


@contextmanager
def read_past(
    source: Source,
    terms: Terms,
    *,
    beside: Path | None = None,
    machines: Machines = HERE,
    covered_too: bool = False,
) -> Iterator[Past]:
    """Read a source into a folder that is removed afterwards.

    Uncovered requests get their features, and with `covered_too` all do. Give a place `beside`
    the output where there is one: the system's own temporary folder may be held in memory.
    """
    with (
        TemporaryDirectory(prefix=".", dir=beside, ignore_cleanup_errors=True) as scratch,
        crew_of(machines, source.expected_events, Path(scratch).absolute()) as crew,
    ):
        count = buckets.bucket_count(source.expected_events, crew.size)
        portions = source.portions(terms, crew)
        filled = crew.map(f"Reading {source.name}", partial(_fill_buckets, crew, count), portions)
        cuts = buckets.cuts_of([one[:2] for one in filled], count)
        written = crew.map(
            "Following the accounts", partial(_write_part, crew, terms, covered_too), cuts
        )
        for folder, _, _ in filled:
            shutil.rmtree(folder)
        days = set[int]().union(*(one.days for one in written)) or {0}
        rejects = sum([one[2] for one in filled] + [one.rejects for one in written], Rejects())
        events = sum(one.events for one in written) + rejects.causes.total()
        parts = {one.part: cut.draws for one, cut in zip(written, cuts, strict=True)}
        uncovered = sum(one.uncovered for one in written)
        yield Past(crew, parts, min(days), max(days), events, rejects, uncovered)


def _fill_buckets(crew: Crew, count: int, portion: Portion) -> tuple[Path, IntArray, Rejects]:
    folder, rejects = crew.new_folder(), Rejects()
    return folder, buckets.fill(folder, count, portion(rejects)), rejects


def _write_part(crew: Crew, terms: Terms, covered_too: bool, cut: buckets.Cut) -> _Written:
    folder, rejects = crew.new_folder(), Rejects()
    entries, items = first_pass(cut.events(), terms, covered_too, rejects)
    entries = linked(entries)
    entries.write_parquet(folder / "entries.parquet", compression="lz4")
    items.hstack(endings(entries)).write_parquet(folder / "items.parquet", compression="lz4")
    # Attributes often come from another system, and say nothing of how far the ledger runs.
    days = set(entries.filter(pl.col("kind") < Kind.UPDATE)["day"].unique())
    return _Written(Part(folder), days, len(entries), len(items.filter(UNCOVERED)), rejects)


def _items_of(kept: pl.Expr, part: Part) -> pl.DataFrame:
    return part.items().filter(kept).with_columns(part=pl.lit(str(part.folder)))

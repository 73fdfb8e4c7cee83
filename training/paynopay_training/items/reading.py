"""The one reader: takes a log through the engine's first pass, into tables on disk.

Accounts are independent. So the log is read in portions, into buckets of accounts, which are cut
into parts that fit in memory. Everything else is a function of one part.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from paynopay_training.items import buckets
from paynopay_training.items.crew import HERE, Crew, Machines, crew_of
from paynopay_training.items.entries import Kind, linked
from paynopay_training.items.erasures import Terms
from paynopay_training.items.first_pass import first_pass
from paynopay_training.items.labels import endings
from paynopay_training.items.past import Past, Totals
from paynopay_training.items.saved import saved_rows_at
from paynopay_training.items.sources import LogFile, Portion, Source
from paynopay_training.items.table import UNCOVERED, Part
from paynopay_training.items.unread import Rejects
from paynopay_training.models.arrays import IntArray


@contextmanager
def read_past(
    source: Source,
    terms: Terms,
    *,
    beside: Path | None = None,
    machines: Machines = HERE,
    covered_too: bool = False,
) -> Iterator[Past]:
    """Read a source into a folder that is removed afterwards. Saved rows are used as they are.

    Uncovered requests get their features, and with `covered_too` all do. Give a place `beside`
    the output where there is one: the system's own temporary folder may be held in memory.
    """
    saved = saved_rows_at(source.path) if isinstance(source, LogFile) else None
    events = saved.totals.events if saved else source.expected_events
    with (
        TemporaryDirectory(prefix=".", dir=beside, ignore_cleanup_errors=True) as scratch,
        crew_of(machines, events, Path(scratch).absolute()) as crew,
    ):
        yield saved.opened(terms, crew) if saved else _read(source, terms, covered_too, crew)


def _read(source: Source, terms: Terms, covered_too: bool, crew: Crew) -> Past:
    count = buckets.bucket_count(source.expected_events, crew.size)
    portions = source.portions(terms, crew)
    filled = crew.map(f"Reading {source.name}", partial(_fill_buckets, crew, count), portions)
    cuts = buckets.cuts_of([(folder, counts) for folder, counts, _ in filled], count)
    written = crew.map(
        "Following the accounts", partial(_write_part, crew, terms, covered_too), cuts
    )
    for folder, _, _ in filled:
        shutil.rmtree(folder)
    invalid = sum((rejects for _, _, rejects in filled), Rejects())
    totals = Totals(0, 0, invalid.causes.total(), invalid, [], {}, [])
    totals = sum((own for _, own in written), totals)
    parts = {part: cut.draws for (part, _), cut in zip(written, cuts, strict=True)}
    return Past(**vars(totals), crew=crew, parts=parts)


def _fill_buckets(crew: Crew, count: int, portion: Portion) -> tuple[Path, IntArray, Rejects]:
    folder, rejects = crew.new_folder(), Rejects()
    return folder, buckets.fill(folder, count, portion(rejects)), rejects


def _write_part(
    crew: Crew, terms: Terms, covered_too: bool, cut: buckets.Cut
) -> tuple[Part, Totals]:
    folder, rejects = crew.new_folder(), Rejects()
    entries, items = first_pass(cut.events(), terms, covered_too, rejects)
    entries = linked(entries)
    entries.write_parquet(folder / "entries.parquet", compression="lz4")
    items.hstack(endings(entries)).write_parquet(folder / "items.parquet", compression="lz4")
    # Attributes often come from another system, and say nothing of how far the ledger runs.
    days = entries["day"].filter(entries["kind"] < Kind.UPDATE).unique().to_list()
    uncovered = items.select("funds", "currency", "floor_minor").filter(UNCOVERED)
    return Part(folder), Totals(
        first_day=min(days, default=0),
        last_day=max(days, default=0),
        events=len(entries) + rejects.causes.total(),
        rejects=rejects,
        currencies=entries["currency"].unique().drop_nulls().to_list(),
        uncovered_by_currency=dict(uncovered["currency"].value_counts().iter_rows()),
        floors_minor=uncovered["floor_minor"].unique().to_list(),
    )

"""Drive a log file through the core."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from paynopay_contracts.events import BankEvent, Posting
from paynopay_engine.core import steps as st
from paynopay_engine.core.cases import Case
from paynopay_engine.core.run import Intake
from paynopay_engine.core.steps import Entry, Refusal, read_entry
from paynopay_engine.logfile import read_lines

BATCH_SIZE = 1_000

One = TypeVar("One")


def read_entries(log: Path, task: str) -> Iterator[Entry]:
    """An entry's offset is its line number."""
    started = time.time()
    return (read_entry(number, started, line) for number, line in read_lines(log, task))


def in_batches(entries: Iterable[One], size: int = BATCH_SIZE) -> Iterator[list[One]]:
    remaining = iter(entries)
    while batch := list(islice(remaining, size)):
        yield batch


def observe(
    entries: Iterable[Entry], intake: Intake
) -> Iterator[tuple[int, Case | BankEvent | Refusal]]:
    """The first pass alone, which is all that features depend on.

    Yields a Case for each first request, a Refusal for each reject, and every other event of the
    bank's once it is applied, each with its offset. Repeats yield nothing. A posting names an item
    just when it settles one.
    """
    for batch in in_batches(entries):
        if taken := [entry for entry in batch if isinstance(entry.event, BankEvent)]:
            run = intake.take(taken)
            rows, fates = iter(range(len(taken))), run.steps["fate"].tolist()
            cases, refusals, settled = iter(run.cases), run.refusals(), run.settled_items()
            run.close()
        for entry in batch:
            if isinstance(entry.event, Refusal):
                yield entry.offset, entry.event
            elif (
                not isinstance(entry.event, BankEvent)
                or (fate := fates[row := next(rows)]) == st.REPEAT
            ):
                continue
            elif fate >= st.FUTURE:
                yield entry.offset, next(refusals)[1]
            elif isinstance(entry.event, Posting) and (entry.event.item_id or row in settled):
                item_id, presentment = settled.get(row, (None, None))
                yield entry.offset, replace(entry.event, item_id=item_id, presentment=presentment)
            else:
                yield entry.offset, next(cases) if fate == st.CASE else entry.event

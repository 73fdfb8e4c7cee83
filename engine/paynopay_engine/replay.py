"""Drive a log file through the core."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from paynopay_contracts.events import BankEvent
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
    bank's once it is applied, each with its offset. Repeats yield nothing.
    """
    for batch in in_batches(entries):
        if taken := [entry for entry in batch if isinstance(entry.event, BankEvent)]:
            run = intake.take(taken)
            run.close()
            fates, cases = iter(run.steps["fate"].tolist()), iter(run.cases)
            refusals = run.refusals()
        for entry in batch:
            if isinstance(entry.event, Refusal):
                yield entry.offset, entry.event
            elif not isinstance(entry.event, BankEvent) or (fate := next(fates)) == st.REPEAT:
                continue
            elif fate >= st.FUTURE:
                yield entry.offset, next(refusals)[1]
            else:
                yield entry.offset, next(cases) if fate == st.CASE else entry.event

"""Drive a log file through the core."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from paynopay_contracts.events import Activate, BankEvent, Clock, Override
from paynopay_engine.core.intake import Intake
from paynopay_engine.core.steps import Case, Entry, Refusal, read_entry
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


def observe(entries: Iterable[Entry], intake: Intake) -> Iterator[Case | BankEvent | Refusal]:
    """The first pass alone, which is all that features depend on.

    Yields a Case for each first request, a Refusal for each reject, and every other event of the
    bank's once it is applied. Repeats yield nothing.
    """
    for entry in entries:
        event = entry.event
        if isinstance(event, Refusal):
            yield event
        elif not isinstance(event, (Activate, Override, Clock)):
            stop = intake.screen(event, entry.taken_at)
            if isinstance(stop, Refusal):
                yield stop
            elif stop is None:
                step = intake.apply(event, entry.offset)
                yield step if isinstance(step, Case) else event

"""Drive a log file through the core."""

import time
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from paynopay_contracts.events import BankEvent, Posting
from paynopay_engine.core import Intake, LogRecord, Rejection, Request, read_record
from paynopay_engine.core import steps as st
from paynopay_engine.logfile import read_lines

BATCH_SIZE = 1_000

One = TypeVar("One")


def read_log(log: Path, task: str) -> Iterator[LogRecord]:
    """An entry's offset is its line number."""
    started = time.time()
    return (read_record(number, started, line) for number, line in read_lines(log, task))


def in_batches(records: Iterable[One], size: int = BATCH_SIZE) -> Iterator[list[One]]:
    remaining = iter(records)
    while batch := list(islice(remaining, size)):
        yield batch


def observe(
    records: Iterable[LogRecord], intake: Intake
) -> Iterator[tuple[int, Request | BankEvent | Rejection]]:
    """The first pass alone, which is all that features depend on.

    Yields a Case for each first request, a Refusal for each reject, and every other event of the
    bank's once it is applied, each with its offset. Repeats yield nothing. A posting names an item
    just when it settles one.
    """
    for batch in in_batches(records):
        if taken := [record for record in batch if isinstance(record.event, BankEvent)]:
            run = intake.take(taken)
            rows, fates = iter(range(len(taken))), run.steps["fate"].tolist()
            requests, refusals, settled = iter(run.requests), run.refusals(), run.settled_items()
            run.close()
        for record in batch:
            if isinstance(record.event, Rejection):
                yield record.offset, record.event
            elif (
                not isinstance(record.event, BankEvent)
                or (fate := fates[row := next(rows)]) == st.REPEAT
            ):
                continue
            elif fate >= st.FUTURE:
                yield record.offset, next(refusals)[1]
            elif isinstance(record.event, Posting) and (record.event.item_id or row in settled):
                item_id, presentment = settled.get(row, (None, None))
                yield record.offset, replace(record.event, item_id=item_id, presentment=presentment)
            else:
                yield record.offset, next(requests) if fate == st.CASE else record.event

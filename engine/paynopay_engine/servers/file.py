"""A LOG file as the core's records."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from time import time

from paynopay_contracts.events import Started
from paynopay_engine.core import LogRecord, read_record
from paynopay_engine.logfile import read_events


def read_log(log: Path, task: str) -> Iterator[LogRecord]:
    """Parse each line. A record's offset is its line number."""
    started = time()
    return (read_record(number, started, line) for number, line in read_events(log, task))


def without_starts(records: Iterable[LogRecord]) -> Iterator[LogRecord]:
    """Drop what a topic's copy says of its workers' bundles: offline, the caller names one."""
    return (record for record in records if not isinstance(record.event, Started))

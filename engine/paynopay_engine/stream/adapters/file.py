"""A LOG file as the core's records."""

from collections.abc import Iterator
from pathlib import Path
from time import time

from paynopay_engine.core import LogRecord, read_record
from paynopay_engine.logfile import read_lines


def read_log(log: Path, task: str) -> Iterator[LogRecord]:
    """Parse each line. A record's offset is its line number."""
    started = time()
    return (read_record(number, started, line) for number, line in read_lines(log, task))

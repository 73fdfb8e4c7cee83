"""A LOG on disk: JSON Lines of events, plain or gzipped."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import count
from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import MAX_EVENT_BYTES, Event, encode_event
from paynopay_engine.outputs import whole_file
from paynopay_engine.terminal import progress

_LONGEST_READ = 2 * MAX_EVENT_BYTES


def read_lines(path: Path, task: str) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank, with its number from 1, showing progress as `task`."""
    with (
        path.open("rb") as file,
        gzip.open(file) if path.suffix.lower() == ".gz" else nullcontext(file) as stream,
        progress(task, path.stat().st_size) as report,
    ):
        try:
            for number in count(1):
                line = rest = stream.readline(_LONGEST_READ)
                if not line:
                    return
                # Enough of an overlong line is kept for it to be rejected; the rest is passed over.
                while len(rest) == _LONGEST_READ and not rest.endswith(b"\n"):
                    rest = stream.readline(_LONGEST_READ)
                if number % 10_000 == 0 and file.seekable():
                    report(file.tell())
                line = line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")
                if line and not line.isspace():
                    yield number, line
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise PaynopayError(f"{path} is not a whole gzip file: {error}") from None


def write_log(path: Path, events: Iterable[Event]) -> None:
    """Write the whole log or nothing. The same events give the same bytes."""
    with (
        whole_file(path) as file,
        gzip.GzipFile("", "wb", 3, file, mtime=0)
        if path.suffix.lower() == ".gz"
        else nullcontext(file) as stream,
    ):
        lines = bytearray()
        for event in events:
            lines += encode_event(event) + b"\n"
            if len(lines) > 1 << 20:
                stream.write(lines)
                lines.clear()
        stream.write(lines)

"""A LOG on disk: JSON Lines of events, plain or gzipped, or else Parquet."""

import codecs
import gzip
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain, starmap
from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import MAX_EVENT_BYTES, Event, encode_event
from paynopay_engine.object_storage import url_of
from paynopay_engine.outputs import whole_file
from paynopay_engine.terminal import progress

# A line that is too long for an event is one more reject. Past this, the file is no log at all.
MAX_LINE_BYTES = 10_000_000

_KEPT_OF_A_LINE = 2 * MAX_EVENT_BYTES  # enough for it to be rejected as too long
_BLOCK_BYTES = 1 << 18


def is_parquet(log: Path) -> bool:
    return log.suffix.lower() == ".parquet" or log.is_dir() or bool(url_of(log))


def can_be_read_twice(path: Path) -> bool:
    """A pipe cannot, nor can our standard input."""
    is_stored = path.is_file() or path.is_dir() or bool(url_of(path))
    return is_stored and path.parent not in (Path("/dev"), Path("/dev/fd"))


def read_blocks(path: Path, task: str) -> Iterator[tuple[int, bytes]]:
    """Yield many whole lines at a time, with the first one's number. Progress shows as `task`."""
    with (
        path.open("rb") as file,
        gzip.open(file) if path.suffix.lower() == ".gz" else nullcontext(file) as stream,
        progress(task, path.stat().st_size) as report,
    ):
        number = 1
        try:
            while block := stream.read1(_BLOCK_BYTES):
                if number == 1 and block.startswith(b"PAR1"):
                    raise PaynopayError(
                        f"{path} is Parquet. If it is a log, end its name in .parquet"
                    )
                if not block.endswith(b"\n"):
                    block += stream.readline(MAX_LINE_BYTES + 1)
                last_line_start = block.rfind(b"\n", 0, -1) + 1
                if len(block) - last_line_start > MAX_LINE_BYTES:
                    number += block.count(b"\n", 0, -1)
                    raise PaynopayError(
                        f"{path}, line {number} is longer than the limit of {MAX_LINE_BYTES:,}"
                        " bytes. Check that it is the right file, with one JSON object on each line"
                    )
                yield number, block
                number += block.count(b"\n")
                if file.seekable():
                    report(file.tell())
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise PaynopayError(f"{path} is not a whole gzip file: {error}") from None


def read_lines(path: Path, task: str) -> Iterator[tuple[int, bytes]]:
    """Yield each line that is not blank, with its number from 1, showing progress as `task`."""
    return chain.from_iterable(starmap(lines_in, read_blocks(path, task)))


def lines_in(first: int, block: bytes) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(block.split(b"\n"), first):
        line = line[:_KEPT_OF_A_LINE].removeprefix(codecs.BOM_UTF8).rstrip(b"\r")
        if line and not line.isspace():
            yield number, line


def read_events(log: Path, task: str) -> Iterator[tuple[int, bytes]]:
    """Do what `read_lines` does for a LOG of either kind. A row of Parquet comes as JSON."""
    if not is_parquet(log):
        return read_lines(log, task)
    from paynopay_engine.parquet.files import ParquetLog

    return ParquetLog.open(log).lines(task)


def write_log(path: Path, events: Iterable[Event]) -> None:
    """Write the whole log or nothing. The same events give the same bytes."""
    if is_parquet(path):
        from paynopay_engine.parquet.files import write_parquet

        write_parquet(path, events)
        return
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

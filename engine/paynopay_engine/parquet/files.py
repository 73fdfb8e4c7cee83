"""Reads and writes a Parquet LOG: one file, or a folder of them, on disk or object storage."""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import polars as pl
from msgspec import Raw

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Event, InvalidEventError, parse_event
from paynopay_engine.batching import in_batches
from paynopay_engine.object_storage import refuse_writing_to_a_url, url_of
from paynopay_engine.outputs import whole_file, whole_folder
from paynopay_engine.parquet.columns import SCHEMA, lines_of, standardised, table_of
from paynopay_engine.terminal import progress

VERSION, _VERSION_KEY = 1, "paynopay_log"
POSITION = "log_position"  # an optional column. It is named so that no bank has one by chance

_ROWS_AT_ONCE = 250_000
_LINES_AT_ONCE = 50_000
_FILES = 16  # of a folder that we write
_MARKER = "_paynopay_log"


@dataclass(frozen=True)
class Slice:
    """Some rows of one file."""

    path: Path
    rows: range
    first_line: int  # of the file, unless it has a column for that

    def read(self) -> pl.DataFrame:
        """Give the rows standardised, with their `line`. Raises PaynopayError."""
        with _reading(self.path):
            known = pl.selectors.by_name(*SCHEMA, POSITION, require_all=False)
            table = _scan(self.path).select(known).slice(self.rows.start, len(self.rows)).collect()
            first = self.first_line + self.rows.start
            lines = table.get_column(
                POSITION, default=pl.int_range(first, first + len(table), eager=True)
            )
            if not lines.dtype.is_numeric() or lines.has_nulls():
                raise PaynopayError(
                    f"{_location(self.path)}: the column {POSITION} must number every row"
                )
            return standardised(table, _location(self.path)).with_columns(line=lines.cast(pl.Int64))


@dataclass(frozen=True)
class ParquetLog:
    files: dict[Path, int]  # their rows, in the order of their names
    is_numbered: bool

    @classmethod
    def open(cls, path: Path) -> Self:
        files, numbered = dict[Path, int](), set[bool]()
        for file in _files_of(path):
            with _reading(file):
                scan, version = _scan(file), _version(file)
                names = scan.collect_schema().names()
                files[file] = scan.select(pl.len()).collect().item()
            if version != str(VERSION):
                raise PaynopayError(
                    f"{_location(file)} is a log of format {version}, and this release reads"
                    f" {VERSION}: upgrade paynopay"
                )
            if lacking := [name for name in ("type", "account_id", "time") if name not in names]:
                raise PaynopayError(
                    f"{_location(file)} is not a log of events: it has no column"
                    f" {' or '.join(lacking)}. See docs/reference/parquet.md, or make a log of an"
                    " extract with `paynopay import`"
                )
            numbered.add(POSITION in names)
        if not files:
            raise PaynopayError(f"{_location(path)} holds no .parquet file, so it is not a log")
        if len(numbered) > 1:
            raise PaynopayError(f"only some files in {path} have {POSITION}: give it to all")
        return cls(files, numbered.pop())

    def __len__(self) -> int:
        return sum(self.files.values())

    def slices(self, rows_each: int = _ROWS_AT_ONCE) -> Iterator[Slice]:
        first_line = 1
        for path, rows in self.files.items():
            for start in range(0, rows, rows_each):
                yield Slice(path, range(start, min(start + rows_each, rows)), first_line)
            first_line += rows

    def erased_accounts(self) -> set[str]:
        """Name the accounts that have an `erase` event, whether or not it took effect."""
        found = set[str]()
        for path in self.files:
            with _reading(path):
                erasures = _scan(path).filter(pl.col("type").cast(pl.String) == "erase")
                found.update(
                    erasures.select(pl.col("account_id").cast(pl.String)).collect().to_series()
                )
        return found

    def lines(self, task: str, accounts: set[str] | None = None) -> Iterator[tuple[int, bytes]]:
        """Yield each event as JSON, with its line, in the log's order."""
        rows_each = max(1_000, _LINES_AT_ONCE // (len(self.files) if self.is_numbered else 1))
        by_file = {path: list[Slice]() for path in self.files}
        for one in self.slices(_ROWS_AT_ONCE if len(by_file) == 1 else 4 * rows_each):
            by_file[one.path].append(one)
        done = 0

        def of_file(slices: list[Slice]) -> Iterator[tuple[int, bytes]]:
            nonlocal done
            last = None
            for one in slices:
                table = one.read()
                if not table["line"].is_sorted() or (last is not None and table["line"][0] < last):
                    raise PaynopayError(
                        f"{one.path} is not in the order of {POSITION}: sort it by that"
                    )
                last, done = table["line"][-1], done + len(table)
                if accounts is not None:
                    table = table.filter(pl.col("account_id").is_in(accounts))
                for some in table.iter_slices(rows_each):
                    yield from zip(some["line"].to_list(), lines_of(some), strict=True)
                report(done)

        with progress(task, len(self)) as report:
            each = map(of_file, by_file.values())
            yield from heapq.merge(*each) if self.is_numbered else chain.from_iterable(each)


def _files_of(log: Path) -> list[Path]:
    """Warehouses leave markers and checksums beside their files, with names like _SUCCESS."""
    if url_of(log):
        found = _objects_under(log)
        if not found and log.suffix.lower() == ".parquet":
            return [log]
    elif log.is_dir():
        found = [
            one for one in log.rglob("*") if one.suffix.lower() == ".parquet" and one.is_file()
        ]
    else:
        return [log]
    files = (
        path
        for path in found
        if not any(part.startswith(("_", ".")) for part in path.relative_to(log).parts)
    )
    return sorted(files, key=_with_numbers_padded)


def _objects_under(folder: Path) -> list[Path]:
    """polars lists objects only as it scans them, so this counts each one's rows."""
    with _reading(folder):
        scan = pl.scan_parquet(
            f"{url_of(folder)}/**/*.parquet",
            schema={},
            extra_columns="ignore",
            hive_partitioning=False,
            include_file_paths="url",
        )
        return list(map(Path, scan.group_by("url").len().collect(engine="streaming")["url"]))


def _with_numbers_padded(path: Path) -> list[str]:
    """So that part.2 comes before part.10, and month=2 before month=10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), part) for part in path.parts]


def _location(path: Path) -> str:
    return url_of(path) or str(path)


def _scan(path: Path) -> pl.LazyFrame:
    return pl.scan_parquet(_location(path), glob=False, hive_partitioning=False)


def _version(path: Path) -> str:
    # Given a file's name, polars would take any brackets in it for a pattern.
    with nullcontext(url) if (url := url_of(path)) else path.open("rb") as source:
        return pl.read_parquet_metadata(source).get(_VERSION_KEY, str(VERSION))


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not url_of(path):
        path.stat()  # so that a missing file is the usual OSError
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        cause = str(error).splitlines()[0]
        raise PaynopayError(f"{_location(path)} cannot be read as Parquet: {cause}") from None


def write_parquet(path: Path, events: Iterable[Event]) -> None:
    """Write one file or, if the path is a folder, files that share no account. All or nothing."""
    refuse_writing_to_a_url(path)
    if not path.is_dir():
        _write([path], events)
        return
    with whole_folder(path, marker=_MARKER) as folder:
        _write([folder / f"accounts-{number:02}.parquet" for number in range(_FILES)], events)
        (folder / _MARKER).touch()


def _write(paths: Sequence[Path], events: Iterable[Event]) -> None:
    """polars cannot add to a file, so each is joined from pieces at the end."""
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".", dir=paths[0].parent) as scratch:
        pieces, written = [list[Path]() for _ in paths], 0
        for some in chain(in_batches(events, _LINES_AT_ONCE), [[]]):  # so that every file has one
            table = table_of([_parsed(one) for one in some])
            if len(paths) > 1:
                table = table.with_columns((written + 1 + pl.int_range(len(some))).alias(POSITION))
            written, homes = written + len(some), table["account_id"].hash() % len(paths)
            for number, own in enumerate(pieces):
                own.append(Path(scratch, f"{number}-{len(own)}"))
                table.filter(homes == number).write_parquet(own[-1], compression="lz4")
        for path, own in zip(paths, pieces, strict=True):
            with whole_file(path) as file:
                pl.scan_parquet(own, glob=False).sink_parquet(
                    file, row_group_size=_LINES_AT_ONCE, metadata={_VERSION_KEY: str(VERSION)}
                )


def _parsed(event: Event | Raw) -> Event:
    try:
        return parse_event(bytes(event)) if isinstance(event, Raw) else event
    except InvalidEventError as error:
        raise PaynopayError(
            f"a line is no event ({error}), so write JSON Lines to keep it"
        ) from None

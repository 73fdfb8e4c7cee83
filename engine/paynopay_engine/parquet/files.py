"""Reads and writes a Parquet LOG: one file, or a folder of them."""

import heapq
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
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
from paynopay_engine.outputs import whole_file, whole_folder
from paynopay_engine.parquet.columns import SCHEMA, lines_of, standardised, table_of
from paynopay_engine.terminal import progress

VERSION, _VERSION_KEY = 1, "paynopay_log"
LINE = "line"  # each event's place in the log, from 1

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
            scan = pl.scan_parquet(self.path, glob=False, hive_partitioning=False)
            known = pl.selectors.by_name(*SCHEMA, LINE, require_all=False)
            table = scan.select(known).slice(self.rows.start, len(self.rows)).collect()
            if LINE not in table.columns:
                table = table.with_row_index(LINE)
                table = table.with_columns(
                    pl.col(LINE).cast(pl.Int64) + self.first_line + self.rows.start
                )
            elif not table[LINE].dtype.is_numeric() or table[LINE].has_nulls():
                raise PaynopayError(f"{self.path}: the column {LINE} must number every row")
            return standardised(table.cast({LINE: pl.Int64}), str(self.path))


@dataclass(frozen=True)
class ParquetLog:
    files: dict[Path, int]  # their rows, in the order of their names
    is_numbered: bool

    @classmethod
    def open(cls, path: Path) -> Self:
        files, numbered = dict[Path, int](), set[bool]()
        for file in _files_in(path) if path.is_dir() else [path]:
            with _reading(file):
                scan = pl.scan_parquet(file, glob=False, hive_partitioning=False)
                names, files[file] = (
                    scan.collect_schema().names(),
                    scan.select(pl.len()).collect().item(),
                )
                with file.open("rb") as stream:
                    version = pl.read_parquet_metadata(stream).get(_VERSION_KEY, str(VERSION))
            if version != str(VERSION):
                raise PaynopayError(
                    f"{file} is a log of format {version}, and this release reads {VERSION}:"
                    " upgrade paynopay"
                )
            if lacking := [name for name in ("type", "account_id", "time") if name not in names]:
                raise PaynopayError(
                    f"{file} is not a log of events: it has no column {' or '.join(lacking)}. See"
                    " docs/reference/parquet.md, or make a log of an extract with `paynopay import`"
                )
            numbered.add(LINE in names)
        if not files:
            raise PaynopayError(f"{path} holds no .parquet file, so it is not a log")
        if len(numbered) > 1:
            raise PaynopayError(f"only some files in {path} have the column {LINE}: give it to all")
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
                scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
                erasures = scan.filter(pl.col("type").cast(pl.String) == "erase")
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
                if not table[LINE].is_sorted() or (last is not None and table[LINE][0] < last):
                    raise PaynopayError(
                        f"{one.path} is not in the order of {LINE}: sort it by that"
                    )
                last, done = table[LINE][-1], done + len(table)
                if accounts is not None:
                    table = table.filter(pl.col("account_id").is_in(accounts))
                for some in table.iter_slices(rows_each):
                    yield from zip(some[LINE].to_list(), lines_of(some), strict=True)
                report(done)

        with progress(task, len(self)) as report:
            each = map(of_file, by_file.values())
            yield from heapq.merge(*each) if self.is_numbered else chain.from_iterable(each)


def _files_in(folder: Path) -> list[Path]:
    """Warehouses leave markers and checksums beside their files, with names like _SUCCESS."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() == ".parquet"
        and path.is_file()
        and not any(part.startswith(("_", ".")) for part in path.relative_to(folder).parts)
    )


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    path.stat()  # so that a missing file is the usual OSError
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).splitlines()[0]
        raise PaynopayError(f"{path} cannot be read as Parquet: {cause}") from None


def write_parquet(path: Path, events: Iterable[Event]) -> None:
    """Write one file or, if the path is a folder, files that share no account. All or nothing."""
    path.parent.mkdir(parents=True, exist_ok=True)
    count = _FILES if path.is_dir() else 1
    with TemporaryDirectory(prefix=".", dir=path.parent) as scratch:
        pieces, lines = [list[Path]() for _ in range(count)], 0
        for some in chain(in_batches(events, _LINES_AT_ONCE), [[]]):  # so that every file has one
            table = table_of([_parsed(one) for one in some])
            if path.is_dir():
                table = table.with_columns(
                    pl.int_range(lines + 1, lines + 1 + len(some)).alias(LINE)
                )
            lines, homes = lines + len(some), table["account_id"].hash() % count
            for number, own in enumerate(pieces):
                own.append(Path(scratch, f"{number}-{len(own)}"))
                table.filter(homes == number).write_parquet(own[-1], compression="lz4")
        if not path.is_dir():
            _join(pieces[0], path)
            return
        with whole_folder(path, marker=_MARKER) as folder:
            for number, own in enumerate(pieces):
                _join(own, folder / f"accounts-{number:02}.parquet")
            (folder / _MARKER).touch()


def _parsed(event: Event | Raw) -> Event:
    try:
        return parse_event(bytes(event)) if isinstance(event, Raw) else event
    except InvalidEventError as error:
        raise PaynopayError(
            f"a line is no event ({error}), so write JSON Lines to keep it"
        ) from None


def _join(pieces: list[Path], path: Path) -> None:
    with whole_file(path) as file:
        pl.scan_parquet(pieces, glob=False).sink_parquet(
            file, row_group_size=_LINES_AT_ONCE, metadata={_VERSION_KEY: str(VERSION)}
        )

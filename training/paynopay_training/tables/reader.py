"""A delimited text file as batches of text cells, each row with its line in the file."""

import csv
import gzip
import io
import lzma
import zlib
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import IO, Any

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.terminal import progress
from paynopay_training.tables.layout import TableLayout

LINE = "__line__"

_BATCH_ROWS = 50_000
_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".xz": lzma.open}

_Record = tuple[int, list[str]]


def read_table(path: Path, layout: TableLayout, columns: Sequence[str]) -> Iterator[pl.DataFrame]:
    """Yield `columns` as trimmed text, and `LINE`. Memory follows the batch, not the file."""
    unpack = _UNPACKERS.get(path.suffix.lower())
    with (
        path.open("rb") as file,
        io.TextIOWrapper(unpack(file) if unpack else file, layout.encoding, newline="") as text,
        progress(f"Reading {path.name}", path.stat().st_size) as report,
    ):
        records = _records(path, text, layout)
        header = next(records, None)
        if header is None:
            raise PaynopayError(f"{path} has no header from line {layout.header_line} on")
        places = {column: _place(column, path, header, layout) for column in columns}
        schema = {**dict.fromkeys(places, pl.String), LINE: pl.Int64}
        wanted = itemgetter(*places.values(), -1)
        rows = (wanted([*cells, line]) for line, cells in _even_rows(path, header, records))
        while batch := list(islice(rows, _BATCH_ROWS)):
            cells = pl.DataFrame(list(zip(*batch, strict=True)), schema, orient="col")
            yield cells.with_columns(pl.col(pl.String).str.strip_chars())
            if file.seekable():
                report(file.tell())


def _records(path: Path, text: IO[str], layout: TableLayout) -> Iterator[_Record]:
    """Each record that is not blank, with the line that it starts on."""
    line = layout.header_line
    try:
        lines = chain([text.readline().removeprefix("\ufeff")], text)
        # The csv module, unlike the faster readers, knows each record's line.
        reader = csv.reader(
            islice(lines, line - 1, None),
            delimiter=layout.separator,
            skipinitialspace=layout.separator != " ",
            strict=True,
        )
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = layout.header_line + reader.line_num
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # text is decoded ahead of the rows
            line += error.object.count(b"\n", 0, error.start)
        raise PaynopayError(
            f"{path}, line {line}: this is not {layout.encoding} text. Save it as delimited text,"
            ' and set table.encoding to its encoding, such as "cp1252" or "utf-16"'
        ) from None
    except csv.Error as error:
        raise PaynopayError(
            f"{path}, line {line}: the quotes do not pair up ({error}). Correct the row, or set"
            f" table.separator if it is not {layout.separator!r}"
        ) from None
    except (EOFError, gzip.BadGzipFile, lzma.LZMAError, zlib.error) as error:
        raise PaynopayError(f"{path} is not a whole {path.suffix} file: {error}") from None


def _plain(name: str) -> str:
    return "".join(name.replace("_", " ").replace("-", " ").casefold().split())


def _place(column: str, path: Path, header: _Record, layout: TableLayout) -> int:
    line, names = header
    places = [place for place, name in enumerate(names) if _plain(name) == _plain(column)]
    if len(places) == 1:
        return places[0]
    found = ", ".join(repr(name[:80]) for name in names[:30])
    if places:
        raise PaynopayError(
            f"{path}, line {line}: {len(places)} columns are named {column!r}. Rename all but one"
        )
    raise PaynopayError(
        f"{path}, line {line}: no column is named {column!r}; found {found}. Correct the name, or"
        f" set table.separator (now {layout.separator!r}) if the columns run together, or"
        " table.header_line if this line is not the header"
    )


def _even_rows(path: Path, header: _Record, records: Iterator[_Record]) -> Iterator[_Record]:
    """Refuse a row whose cells may have slipped under other columns."""
    named = max(place for place, name in enumerate(header[1], 1) if name.strip())
    # A trailing separator is fine on every row. On one row alone it means a cell was split.
    model_line, width = header[0], named
    for number, (line, cells) in enumerate(records):
        if number == 0 and len(cells) > named and not "".join(cells[named:]).strip():
            model_line, width = line, len(cells)
        if len(cells) != width or (width > named and "".join(cells[named:]).strip()):
            if len(cells) == width:
                model_line, width = header[0], named
            raise PaynopayError(
                f"{path}, line {line}: found {len(cells)} cells, starting {cells[0][:80]!r}, where"
                f" line {model_line} has {width}. Remove titles and totals, and put quotes around"
                " values that hold the separator"
            )
        yield line, cells

"""CSV that is safe to open in a spreadsheet."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl

from paynopay_engine.outputs import as_text, whole_file


def from_text(cell: str) -> str:
    """Undo `as_text`, for an id that must be matched exactly."""
    return cell[1:] if cell.startswith("'") and as_text(cell[1:]) == cell else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a CSV file, which appears whole or not at all."""
    with whole_file(path) as stream, io.TextIOWrapper(stream, "utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)


def write_tables(path: Path, tables: Iterable[pl.DataFrame]) -> int:
    """Do what `write_csv` does for one or more tables with the same columns. Count their rows."""
    count = 0
    with whole_file(path) as file:
        for number, table in enumerate(tables):
            cells = table.with_columns(
                *(_as_texts(one) for one in table.select(pl.col(pl.String))),
                pl.col(pl.Boolean).cast(pl.String).str.to_titlecase(),
                pl.col(pl.Float32, pl.Float64).cast(pl.Float64).fill_nan(None),
            )
            cells.columns = [str(as_text(name)) for name in table.columns]
            cells.write_csv(file, include_header=not number, line_terminator="\r\n")
            count += len(table)
    return count


def _as_texts(column: pl.Series) -> pl.Series:
    suspects = column.filter(~column.str.contains(r"^[[:alnum:]]")).unique()
    return column.replace({text: as_text(text) for text in suspects})

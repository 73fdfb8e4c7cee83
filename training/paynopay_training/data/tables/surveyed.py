"""A table of any size, read once to learn its spelling and then given out in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.terminal import progress
from paynopay_training.data.tables.cells import Cells, Spelling
from paynopay_training.data.tables.dates import date_survey, has_time_of_day, without_clock
from paynopay_training.data.tables.files import kind_of
from paynopay_training.data.tables.layout import TableLayout
from paynopay_training.data.tables.numbers import currency_signs, number_survey
from paynopay_training.data.tables.reader import FAULT, PARQUET, open_table
from paynopay_training.data.tables.stored import narrow_floats


@dataclass(frozen=True)
class Wanted:
    """The columns to read, and those among them that hold money and the date."""

    columns: Sequence[str]
    money: Sequence[str]
    date: str | None
    currency: str
    time_zone: str


def surveyed_cells(path: Path, layout: TableLayout, wanted: Wanted) -> Iterator[Cells]:
    """The last row may be the one that settles the first, so the cells wait on disk."""
    amounts, dates, timed = (
        number_survey(currency_signs(wanted.currency)),
        date_survey(past=True),
        False,
    )
    with TemporaryDirectory(prefix="paynopay-table-") as scratch:
        waiting: list[Path] = []
        with open_table(path, layout, wanted.columns) as table:
            _refuse_narrow_floats(path, [table.names[table.place(c)] for c in wanted.money])
            for batch in table.batches(wanted.columns):
                waiting.append(Path(scratch, str(len(waiting))))
                batch.write_parquet(waiting[-1], compression="lz4", statistics=False)
                even = batch.filter(pl.col(FAULT).is_null())
                for column in () if layout.point else wanted.money:
                    amounts.add(even, column)
                if wanted.date:
                    date = pl.col(wanted.date)
                    timed = timed or even.select(has_time_of_day(date).any()).item()
                    if not layout.date_format:
                        dates.add(even.with_columns(without_clock(date)), wanted.date)
        point, order = layout.point or amounts.verdict(path), dates.verdict(path)
        spelling = Spelling(
            wanted.currency, wanted.time_zone, point, layout.date_format, order, timed
        )
        with progress(f"Checking {path.name}", len(waiting)) as report:
            for done, file in enumerate(waiting, 1):
                yield Cells(pl.read_parquet(file, glob=False), spelling)
                file.unlink()
                report(done)


def _refuse_narrow_floats(path: Path, money: Sequence[str]) -> None:
    for column in narrow_floats(path) if kind_of(path) in PARQUET else ():
        if column in money:
            raise PaynopayError(
                f"{path}, column {column!r}: 32-bit floats keep only seven digits of an amount."
                " Export it again as a decimal, a double or text"
            )

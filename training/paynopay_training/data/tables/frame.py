"""A whole table in memory, each column typed by all its values."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.terminal import note
from paynopay_training.data.tables.asides import ASIDE, aside_in_any_table
from paynopay_training.data.tables.dates import date_survey, formatted_time, written_day
from paynopay_training.data.tables.files import kind_of
from paynopay_training.data.tables.header import GAPS, UNREADABLE, plain
from paynopay_training.data.tables.layout import TableLayout
from paynopay_training.data.tables.numbers import (
    is_marked_as_credit,
    number_survey,
    plain_number,
)
from paynopay_training.data.tables.reader import FAULT, LINE, as_it_looks, open_table

# Gaps among numbers and dates, but words like any other among text.
_GAPS_IN_FIGURES = ["-", "–", "—", ".", "none", "nil", "inf", "-inf", "#div/0!", "#value!"]
# Leading zeros, or more digits than a float holds.
_ID = r"^(?:0[0-9]+|[0-9]{16,})$"
# Past this share of figures the rest are mistakes, and to call the column text would hide them.
_NEARLY_ALL = 0.95


def read_frame(
    path: Path,
    layout: TableLayout = TableLayout(),  # noqa: B008 (it is frozen)
    *,
    text_columns: Sequence[str] = (),
    wanted: Sequence[str] = (),
    only_wanted: bool = False,
    is_spare: Callable[[str], bool] = lambda _: False,
) -> pl.DataFrame:
    """Numbers as Float64, dates as Date, the rest as text, and gaps as null.

    Those of `text_columns` that the table has stay text, whatever they hold. Those of `wanted`
    take that spelling of their names. A spare column that cannot be read is all gaps.
    """
    with open_table(path, layout, wanted) as table:
        own = {table.place(name): name for name in reversed(wanted) if table.has(name)}
        names = [own.get(n, name) for n, name in enumerate(table.names)]
        names = [own[n] for n in sorted(own)] if only_wanted and own else names
        batches, path = list(table.batches(names)), table.path
    if not batches:
        raise PaynopayError(f"{path} has a header and no rows")
    cells = pl.concat(batches).with_columns(aside_in_any_table(len(table.names)).alias(ASIDE))
    for line, aside in cells.select(LINE, ASIDE).drop_nulls().rows():
        note(f"{path}, line {line} is set aside: it {aside}")
    cells = cells.filter(pl.col(ASIDE).is_null())
    spare = list(filter(is_spare, names))
    for line, fault in cells.select(LINE, FAULT).drop_nulls().rows():
        if not fault.startswith(tuple(f"column {name!r}:" for name in spare)):
            raise PaynopayError(f"{path}, line {line}: {fault}")
    return typed_frame(path, cells, names, layout, text_columns, spare).drop(LINE)


def typed_frame(
    path: Path,
    cells: pl.DataFrame,
    names: Sequence[str],
    layout: TableLayout,
    text_columns: Sequence[str] = (),
    spare: Sequence[str] = (),
) -> pl.DataFrame:
    """Type the named columns of a table's cells, keeping `LINE`."""
    as_text = {plain(name) for name in (*text_columns, *layout.text_columns)}
    columns = [_Column(path, cells[name], cells[LINE], layout) for name in names]
    typed = [c for c in columns if plain(c.name) not in as_text]
    points = {column.evident_point for column in typed} - {None}
    point = points.pop() if len(points) == 1 else None

    def values(column: _Column) -> pl.Series:
        try:
            column.refuse_unreadable()
            return column.typed(point) if column in typed else column.text
        except PaynopayError:
            if column.name not in spare:
                raise
            return column.text.clear(len(cells))

    return pl.DataFrame([*map(values, columns), cells[LINE]])


class _Column:
    def __init__(self, path: Path, cells: pl.Series, lines: pl.Series, layout: TableLayout) -> None:
        self.name, self._path, self._layout = cells.name, path, layout
        self._point = "." if kind_of(path) == ".arff" else layout.point
        cells = as_it_looks(cells)
        lower = cells.str.to_lowercase()
        self.text = cells.set(lower.is_in(list(GAPS)), None)
        self._cells = self.text.set(lower.is_in(_GAPS_IN_FIGURES), None)
        rows = pl.DataFrame({"cell": self._cells, LINE: lines}).drop_nulls()
        self._rows = rows.rename({"cell": self.name})
        self._distinct = rows.unique("cell", keep="first", maintain_order=True)

    @cached_property
    def evident_point(self) -> str | None:
        """The decimal mark, where this column alone shows it."""
        cell = pl.col("cell")
        if self._point or not self._distinct["cell"].str.contains("[.,]").any():
            return None
        whole = [p for p in ".," if self._read(plain_number(cell, p)).null_count() == 0]
        return whole[0] if len(whole) == 1 else None

    def refuse_unreadable(self) -> None:
        unreadable = self._distinct.filter(pl.col("cell").str.starts_with(UNREADABLE))
        for cause, line in unreadable.head(1).rows():
            raise PaynopayError(f"{self._path}, line {line}, column {self.name!r}: {cause[1:]}")

    def typed(self, point_of_file: str | None) -> pl.Series:
        if self._distinct.is_empty():
            return self.text if self.text.count() else self.text.cast(pl.Float64)
        cell, distinct = pl.col("cell"), self._distinct["cell"]
        if not distinct.str.contains("[0-9]").any():
            return self.text
        if form := self._layout.date_format:
            days = self._read(formatted_time(cell, form, "UTC", timed=False).dt.date())
            if self._nearly_all(days.is_not_null()):
                return self._whole(days, "date")
        if distinct.str.contains(_ID).any():
            return self.text
        point = self._point or self.evident_point
        numbers = self._read(pl.coalesce(plain_number(cell, p) for p in point or ".,"))
        if self._nearly_all(numbers.is_not_null()):
            if not point and distinct.str.contains("[.,]").any():
                survey = number_survey()
                survey.add(self._rows, self.name)
                point = (survey.doubtful_cell and point_of_file) or survey.verdict(self._path)
                numbers = self._read(plain_number(cell, point))
            self._refuse_unmarked(numbers := numbers.cast(pl.Float64))
            return self._whole(numbers, "number")
        if self._nearly_all(distinct.str.contains(r"\d[-/., ]+\w+[-/., ]+\d|\d,? \d{4}")):
            survey = date_survey(past=False)
            survey.add(self._rows, self.name)
            days = self._read(written_day(cell, survey.leader))
            if self._nearly_all(days.is_not_null()):
                survey.verdict(self._path)
                return self._whole(days, "date")
        return self.text

    def _refuse_unmarked(self, numbers: pl.Series) -> None:
        """Their sign would rest on the other rows, and so differ from one table to the next."""
        marked = self._read(is_marked_as_credit(pl.col("cell")))
        unmarked = self._distinct.filter((numbers > 0) & ~marked & marked.any())
        for cell, line in unmarked.head(1).rows():
            raise PaynopayError(
                f"{self._path}, line {line}, column {self.name!r}: {cell!r} has no mark, and others"
                " are marked as credits. Mark every debit too, with Dr or a minus"
            )

    def _read(self, reading: pl.Expr) -> pl.Series:
        return self._distinct.lazy().select(reading).collect().to_series()

    def _nearly_all(self, holds: pl.Series) -> bool:
        """Of distinct values, so that a code in common use, such as `3+`, leaves a column text."""
        odd = self._distinct["cell"].filter(~holds)
        if len(odd) == 1 and len(self._rows) > 4 and (self._cells == odd[0]).sum() == 1:
            return True
        return int(holds.sum()) >= _NEARLY_ALL * len(holds)

    def _whole(self, values: pl.Series, kind: str) -> pl.Series:
        for found, line in self._distinct.filter(values.is_null()).head(1).rows():
            raise PaynopayError(
                f"{self._path}, line {line}, column {self.name!r}: {found[:80]!r} is not a {kind}"
                " like the column's other values. Correct or empty it, or name the column in"
                " table.text_columns"
            )
        return self._cells.replace_strict(self._distinct["cell"], values, default=None)

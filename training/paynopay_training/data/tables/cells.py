"""A batch of text cells to ids, money and times: exactly, or with the cause of the refusal."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from paynopay_contracts.money import MAX_MINOR, exponent
from paynopay_training.data.tables.dates import (
    formatted_time,
    without_clock,
    written_day,
    written_time,
)
from paynopay_training.data.tables.numbers import currency_signs, plain_number
from paynopay_training.data.tables.reader import FAULT, LINE, ROW, as_it_looks

# Leaves room for a suffix within the 256 characters that an event's id may have.
MAX_TEXT = 240

_CELL = pl.col("cell")


def plain_codes(codes: Sequence[str]) -> list[str]:
    """Codes are compared without regard to case or the spaces around them."""
    return [unicodedata.normalize("NFC", code).strip().lower() for code in codes]


@dataclass(frozen=True)
class Spelling:
    """How one file writes its values."""

    currency: str
    time_zone: str
    point: str
    date_format: str | None
    date_order: str
    timed: bool


class Cells:
    """Each method gives a typed column, and notes the rows that it cannot read."""

    def __init__(self, batch: pl.DataFrame, spelling: Spelling) -> None:
        self.batch, self.spelling = batch, spelling
        self._faults = batch[FAULT]

    def sound_rows(self, **columns: pl.Series | pl.Expr) -> pl.DataFrame:
        return self.batch.select(line=LINE, **columns).filter(self._faults.is_null())

    def bad_rows(self) -> list[tuple[int, str, str]]:
        """The line, the first cause and the text of each."""
        return self.batch.select(LINE, self._faults, ROW).drop_nulls().rows()

    def refuse(self, column: str, where: pl.Series, cause: str) -> None:
        """`cause` completes the sentence "the cell …"."""
        places = (where.fill_null(False) & self._faults.is_null()).arg_true()
        if len(places):
            found = self.batch[column].gather(places)
            faults = [f"column {column!r}: {cell[:80]!r} {cause}" for cell in found]
            self._faults = self._faults.clone().scatter(places, faults)

    def holds(self, column: str, codes: Sequence[str]) -> pl.Series:
        return as_it_looks(self.batch[column]).str.to_lowercase().is_in(plain_codes(codes))

    def text(self, column: str) -> pl.Series:
        """Null where the cell is empty."""
        cell = self.batch[column]
        self.refuse(column, cell.str.len_chars() > MAX_TEXT, f"is over {MAX_TEXT} characters long")
        return cell.set(cell == "", None)

    def word(self, column: str) -> pl.Series:
        """In lower case, so that a column's "Write off" is the engine's `write_off`."""
        return as_it_looks(self.text(column)).str.to_lowercase().str.replace_all(r"[\s-]+", "_")

    def identifier(self, column: str, *, required: bool = True) -> pl.Series:
        """Text as it stands, leading zeros included, less a spreadsheet's guard around them."""
        cell = self.text(column).str.replace(r"""^="(.+)"$|^'([0-9]+)$""", "${1}${2}")
        if required:
            self._require(column)
        rounded = cell.str.contains(r"^[0-9]([.,][0-9]+)?[eE]\+[0-9]+$")
        self.refuse(column, rounded, "is an id that a spreadsheet has rounded. Save it as text")
        return cell

    def money(self, column: str, *, required: bool = True) -> pl.Series:
        """Minor units, put together from the digits, so that no float is ever involved."""
        currency, point = self.spelling.currency, self.spelling.point
        decimals, cell = exponent(currency), self.batch[column]
        if required:
            self._require(column)
        digits = self._read(cell, plain_number(_CELL, point, currency_signs(currency)))
        whole, fraction = digits.str.split_exact(".", 1).struct.unnest()
        fraction = fraction.fill_null("").str.strip_chars_end("0")
        minor = (whole + fraction.str.pad_end(decimals, "0")).cast(pl.Int64, strict=False)
        blank = cell.is_in([""] if required else ["", "-", "–"])
        cause = "has an exponent, so it may have been rounded. Save it with all its digits"
        self.refuse(column, digits.str.contains("[eE]"), cause)
        advice = "or set table.decimal_mark"
        cause = f"is not an amount in {currency} such as -1234{point}50. Correct it, {advice}"
        self.refuse(column, digits.is_null() & ~blank, cause)
        cause = f"has more decimals than {currency}'s {decimals}. Round it, {advice}"
        self.refuse(column, fraction.str.len_chars() > decimals, cause)
        fits = minor.is_between(-MAX_MINOR, MAX_MINOR).fill_null(False)
        self.refuse(column, digits.is_not_null() & ~fits, "is too large to be an amount of money")
        return minor

    def past_time(self, column: str) -> pl.Series:
        """An instant in UTC."""
        cell, zone, form = self.batch[column], self.spelling.time_zone, self.spelling.date_format
        self._require(column)
        dates = pl.select(without_clock(pl.lit(cell))).to_series()
        day = self._read(dates, written_day(_CELL, self.spelling.date_order))
        written = written_time(_CELL, pl.col("day"), zone, timed=self.spelling.timed)
        time = pl.LazyFrame({"cell": cell, "day": day}).select(written).collect().to_series()
        if form:  # ISO dates stay readable, since a workbook's own dates arrive so
            iso = time.set(~cell.str.contains(r"^\d{4}-\d\d-\d\d"), None)
            time = self._read(cell, formatted_time(_CELL, form, zone)).fill_null(iso)
        expected = f"of the form {form!r}" if form else "like the column's others"
        advice = 'Correct it, or set table.date_format, as in "%d/%m/%Y" or "%m/%d/%Y %H:%M"'
        self.refuse(column, time.is_null(), f"is not a date in {zone} {expected}. {advice}")
        implausible = (time.dt.year() < 1900) | (time > datetime.now(UTC) + timedelta(days=1))
        self.refuse(column, implausible, f"reads as a date in the future or before 1900. {advice}")
        return time

    def _require(self, column: str) -> None:
        self.refuse(column, self.batch[column] == "", "is empty. Fill it in, or remove the row")

    @staticmethod
    def _read(cell: pl.Series, reading: pl.Expr) -> pl.Series:
        """Each distinct value is read once."""
        cells = pl.LazyFrame({"cell": cell})
        values = cells.unique().with_columns(value=reading)
        return cells.join(values, on="cell", how="left", maintain_order="left").collect()["value"]

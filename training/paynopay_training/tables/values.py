"""Text cells to ids, money and times: exactly, or with the cause of the refusal."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import MAX_MINOR, exponent
from paynopay_training.tables.layout import TableLayout
from paynopay_training.tables.reader import LINE

# Leaves room for a suffix within the 256 characters that an event's id may have.
MAX_TEXT = 240

_ISO_FORMATS = ("%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z")


@dataclass(frozen=True)
class Check:
    """A row is bad where `fails` is true. `cause` completes the sentence "the cell …"."""

    column: str
    fails: pl.Expr
    cause: str


@dataclass(frozen=True)
class Value:
    """How to compute a typed column, and the checks that its rows must pass."""

    expression: pl.Expr
    checks: tuple[Check, ...] = ()


def convert(path: Path, cells: pl.DataFrame, values: Mapping[str, Value]) -> pl.DataFrame:
    """Turn a batch from `read_table` into `line` and `values`, or name its first bad row."""
    checks = [check for value in values.values() for check in value.checks]
    failed = pl.coalesce(pl.when(check.fails).then(number) for number, check in enumerate(checks))
    typed = {name: value.expression for name, value in values.items()}
    rows = cells.lazy().select(line=LINE, failed=failed, **typed).collect()
    bad = rows["failed"].is_not_null().arg_true()
    if len(bad):
        check = checks[rows["failed"][bad[0]]]
        line, found = cells[LINE][bad[0]], cells[check.column][bad[0]]
        raise PaynopayError(
            f"{path}, line {line}, column {check.column!r}: {found[:80]!r} {check.cause}"
        )
    return rows.drop("failed")


def _filled(column: str) -> Check:
    return Check(column, pl.col(column) == "", "is empty. Fill it in, or remove the row")


def text(column: str) -> Value:
    """Null where the cell is empty."""
    cell = pl.col(column)
    short = Check(column, cell.str.len_chars() > MAX_TEXT, f"is over {MAX_TEXT} characters long")
    return Value(pl.when(cell != "").then(cell), (short,))


def identifier(column: str) -> Value:
    """Text as it stands, leading zeros included."""
    unrounded = Check(
        column,
        pl.col(column).str.contains(r"^[0-9]([.,][0-9]+)?[eE]\+[0-9]+$"),
        "is an id that a spreadsheet has rounded. Save the column again as text",
    )
    return Value(pl.col(column), (_filled(column), unrounded, *text(column).checks))


def money(column: str, layout: TableLayout, currency: str) -> Value:
    """Minor units, put together from the digits, so that no float is ever involved."""
    decimals, point = exponent(currency), layout.decimal_mark or "."
    cell = pl.col(column).str.replace_many({"−": "-", "\u00a0": " ", "\u202f": " "})
    # Ledgers also write a negative as (20.00) or 20.00-.
    cell = cell.str.replace(r"^\((.+)\)$|^(.+)-$", "-${1}${2}")
    whole = "[0-9]+"
    if layout.thousands_mark:
        whole += f"|[1-9][0-9]{{0,2}}(?:[{layout.thousands_mark}][0-9]{{3}})+"
    valid = cell.str.contains(f"^[+-]?(?:(?:{whole})(?:[{point}][0-9]+)?|[{point}][0-9]+)$")
    digits = cell.str.replace_all(layout.thousands_mark or "+", "", literal=True)
    parts = digits.str.split_exact(point, 1).struct
    fraction = parts[1].fill_null("").str.strip_chars_end("0")
    minor = (parts[0] + fraction.str.pad_end(decimals, "0")).cast(pl.Int64, strict=False)

    marks = "set table.decimal_mark and table.thousands_mark"
    example = f"-1{layout.thousands_mark or ''}234{point}50"
    either = cell.str.contains(r"^[+-]?[1-9][0-9]{0,2}\.[0-9]{3}$")
    settled = bool(layout.decimal_mark or layout.thousands_mark) or decimals >= 3
    faults = {
        f"is not an amount such as {example}. Correct it, or {marks}": ~valid,
        f"may hold decimals or thousands. To say which, {marks}": either & (not settled),
        f"has more decimals than {currency}'s {decimals}. Round it, or {marks}": (
            fraction.str.len_chars() > decimals
        ),
        "is too large to be an amount of money": (
            ~minor.is_between(-MAX_MINOR, MAX_MINOR).fill_null(False)
        ),
    }
    checks = (Check(column, fails, cause) for cause, fails in faults.items())
    return Value(minor, (_filled(column), *checks))


def past_time(column: str, layout: TableLayout, time_zone: str) -> Value:
    """An instant in UTC. A date alone gets noon in `time_zone`, so other zones keep the date."""
    cell = pl.col(column)
    if layout.date_format:
        time, expected = _time(cell, layout.date_format, time_zone), repr(layout.date_format)
    else:
        cell = cell.str.replace("T", " ", literal=True)
        time = pl.coalesce(_time(cell, form, time_zone) for form in _ISO_FORMATS)
        expected = "2025-03-31 or 2025-03-31T14:30:00"
    unreadable = Check(
        column,
        time.is_null(),
        f"is not a date in {time_zone} of the form {expected}. Correct it, or set"
        ' table.date_format, as in "%d/%m/%Y" or "%m/%d/%Y %H:%M"',
    )
    implausible = Check(
        column,
        (time.dt.year() < 1900) | (time > datetime.now(UTC) + timedelta(days=1)),
        "reads as a date in the future or before 1900. Correct it, or set table.date_format",
    )
    return Value(time, (_filled(column), unreadable, implausible))


def _time(cell: pl.Expr, form: str, time_zone: str) -> pl.Expr:
    if re.search("%[:#]?z", form):
        return cell.str.to_datetime(form, time_unit="us", time_zone="UTC", strict=False)
    if re.search("%-?[HIRT]", form):
        local = cell.str.to_datetime(form, time_unit="us", strict=False)
    else:
        local = cell.str.to_date(form, strict=False).cast(pl.Datetime("us")) + timedelta(hours=12)
    zoned = local.dt.replace_time_zone(time_zone, ambiguous="earliest", non_existent="null")
    return zoned.dt.convert_time_zone("UTC")

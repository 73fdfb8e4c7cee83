"""An extract's rows in one shape, whatever shape the bank gave them."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import polars as pl

from paynopay_contracts.money import MAX_MINOR
from paynopay_training.importing.mapping import ExtractMapping, Naming, plain_codes
from paynopay_training.tables.reader import read_table
from paynopay_training.tables.values import (
    Check,
    Value,
    convert,
    identifier,
    money,
    past_time,
    text,
)

# The bank posts these itself: nobody asks it whether to.
_NEVER_REQUESTED = frozenset({"fee", "interest", "write_off"})

_NOTHING = Value(pl.lit(None, pl.String))


class Entry(NamedTuple):
    """One row of the ledger. The amount is signed, and the balance is the one after it."""

    line: int
    account_id: str
    time_us: int
    amount_minor: int
    balance_minor: int
    posting_id: str | None
    category: str | None
    item_type: str

    @property
    def before_minor(self) -> int:
        return self.balance_minor - self.amount_minor

    @property
    def is_requested(self) -> bool:
        """Whether this is a customer's debit that ends below the floor."""
        overdraws = self.balance_minor < 0 and self.amount_minor < 0
        return overdraws and self.category not in _NEVER_REQUESTED


def read_ledger(path: Path, mapping: ExtractMapping, floor_minor: int) -> Iterator[pl.DataFrame]:
    """Yield batches with the columns of `Entry`, the floor taken off each balance."""
    columns = mapping.columns
    time = past_time(columns.date, mapping.table, mapping.time_zone)
    amount = _signed_amount(mapping)
    values = {
        "account_id": identifier(columns.account_id),
        "time_us": Value(time.expression.dt.epoch("us"), time.checks),
        "amount_minor": amount,
        "balance_minor": _balance(mapping, amount, floor_minor),
        "posting_id": text(columns.posting_id) if columns.posting_id else _NOTHING,
        "category": _named(mapping.category, columns.category, None),
        "item_type": _named(mapping.item_type, columns.item_type, mapping.default_item_type),
    }
    for cells in read_table(path, mapping.table, mapping.columns_used):
        yield convert(path, cells, values).select(Entry._fields)


def _holds(column: str, codes: list[str]) -> pl.Expr:
    return pl.col(column).str.to_lowercase().is_in(plain_codes(codes))


def _signed_amount(mapping: ExtractMapping) -> Value:
    columns, direction = mapping.columns, mapping.direction
    amount = money(columns.amount, mapping.table, mapping.currency)
    minor, checks = amount.expression, list(amount.checks)
    if columns.currency:
        foreign = ~_holds(columns.currency, [mapping.currency])
        cause = f"is not the mapping's currency, {mapping.currency}. Import each currency apart"
        checks.append(Check(columns.currency, foreign, cause))
    if direction:
        known = direction.credit + direction.debit
        cause = f"is none of {', '.join(known)}. Add it to direction.credit or direction.debit"
        checks.append(Check(direction.column, ~_holds(direction.column, known), cause))
        cause = "has a sign as well as a direction code. For signed amounts, remove [direction]"
        checks.append(Check(columns.amount, minor < 0, cause))
        minor = pl.when(_holds(direction.column, direction.debit)).then(-minor).otherwise(minor)
    return Value(minor, tuple(checks))


def _balance(mapping: ExtractMapping, amount: Value, floor_minor: int) -> Value:
    balance = money(mapping.columns.balance, mapping.table, mapping.currency)
    after = balance.expression - floor_minor
    beyond = pl.max_horizontal(after.abs(), (after - amount.expression).abs()) > MAX_MINOR
    cause = "is too large once the amount or the floor is taken off"
    return Value(after, (*balance.checks, Check(mapping.columns.balance, beyond, cause)))


def _named(namings: list[Naming], column: str | None, default: str | None) -> Value:
    """The first naming that matches, else the column's own word, else the default."""
    own = text(column) if column else _NOTHING
    matches = (
        pl.when(*(_holds(*test) for test in naming.when.items())).then(pl.lit(naming.name))
        for naming in namings
    )
    # Lower case, so that a column's "Fee" is the engine's `fee`.
    word = own.expression.str.to_lowercase().str.replace_all(r"[\s-]+", "_")
    return Value(pl.coalesce(*matches, word, pl.lit(default, pl.String)), own.checks)

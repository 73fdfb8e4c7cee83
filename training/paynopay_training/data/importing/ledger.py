"""An extract's rows as entries."""

from collections.abc import Iterator
from functools import reduce
from operator import and_

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_training.data.importing.entry import as_entries
from paynopay_training.data.importing.mapping import ExtractMapping, Naming, Outcome
from paynopay_training.data.importing.tally import Source, Tally
from paynopay_training.data.tables.cells import Cells
from paynopay_training.data.tables.surveyed import Wanted, surveyed_cells


def read_ledger(source: Source, mapping: ExtractMapping, tally: Tally) -> Iterator[pl.DataFrame]:
    """Yield batches of entries, and leave on `source` whether its newest row is first."""
    columns = mapping.columns
    wanted = Wanted(
        mapping.columns_used, columns.money, columns.date, mapping.currency, mapping.time_zone
    )
    order = _RowOrder()
    for cells in surveyed_cells(source.path, mapping.table, wanted):
        entries = sound_entries(cells, _fields(cells, mapping), source, tally)
        order.add(entries)
        yield entries
    if mapping.newest_first is None and not columns.balance and order.is_unknown:
        raise PaynopayError(
            f"{source.path}: an account has several rows at one time, and the dates do not show"
            " which way the file runs. Set newest_first to true or false in the mapping"
        )
    stated = mapping.newest_first
    source.newest_first = order.falls > order.rises if stated is None else stated


def sound_entries(
    cells: Cells, fields: dict[str, pl.Series | pl.Expr], source: Source, tally: Tally
) -> pl.DataFrame:
    """Count the batch, reject its bad rows, and give the rest."""
    tally.read(source, len(cells.batch))
    for line, cause, row in cells.bad_rows():
        tally.reject(source, line, cause, row)
    return as_entries(cells.sound_rows(**fields, source=pl.lit(source.number)))


def decided(cells: Cells, outcome: Outcome, *, paid: str) -> pl.Expr:
    """Each row's kind, where `paid` is that of a paid one."""
    kinds = {paid: outcome.paid, "returned": outcome.returned, "cancelled": outcome.cancelled}
    known = [code for codes in kinds.values() for code in codes]
    cause = f"is none of {', '.join(known)}. Add it to outcome.paid, .returned or .cancelled"
    cells.refuse(outcome.column, ~cells.holds(outcome.column, known), cause)
    return pl.coalesce(
        pl.when(cells.holds(outcome.column, codes)).then(pl.lit(kind))
        for kind, codes in kinds.items()
        if codes or kind == paid
    )


def arranged_limit(cells: Cells, column: str) -> pl.Series:
    """Banks write a limit of 500 as 500 or as -500. An empty one is none."""
    return cells.money(column, required=False).abs().fill_null(0)


def _fields(cells: Cells, mapping: ExtractMapping) -> dict[str, pl.Series | pl.Expr]:
    columns = mapping.columns
    fields: dict[str, pl.Series | pl.Expr] = {
        "account_id": cells.identifier(columns.account_id),
        "time_us": cells.past_time(columns.date).dt.epoch("us"),
        "amount_minor": (amount := _signed_amount(cells, mapping)),
        "category": _named(cells, mapping.category, columns.category, None),
        "item_type": _named(cells, mapping.item_type, columns.item_type, mapping.default_item_type),
    }
    if columns.currency:
        cause = f"is not the mapping's currency, {mapping.currency}. Import each currency apart"
        cells.refuse(columns.currency, ~cells.holds(columns.currency, [mapping.currency]), cause)
    posted = pl.repeat(True, len(amount), eager=True)
    if outcome := mapping.outcome:
        fields["kind"] = decided(cells, outcome, paid="posting")
        posted = cells.holds(outcome.column, outcome.paid)
        cause = "is for debits alone, and this row is not one. Remove the row"
        cells.refuse(outcome.column, ~posted & (amount >= 0), cause)
    if columns.balance:
        fields["balance_minor"] = balance = cells.money(columns.balance, required=False)
        cause = "is empty. Fill it in, or remove the row"
        cells.refuse(columns.balance, posted & balance.is_null(), cause)
        # An item that was not posted left the balance as it found it.
        fields["stated_minor"] = balance.set(posted, None)
    if columns.opening_balance:
        opening = cells.money(columns.opening_balance, required=False)
        fields["stated_minor"] = opening.set(~posted, None)
    if columns.limit:
        fields["limit_minor"] = arranged_limit(cells, columns.limit)
    if columns.posting_id:
        fields["posting_id"] = cells.identifier(columns.posting_id, required=False)
    return fields


def _signed_amount(cells: Cells, mapping: ExtractMapping) -> pl.Series:
    columns, direction = mapping.columns, mapping.direction
    if columns.debit and columns.credit:
        return _credit_less_debit(cells, columns.debit, columns.credit, mapping)
    assert columns.amount
    minor = cells.money(columns.amount)
    if not direction:
        return minor
    known = direction.credit + direction.debit
    cause = f"is none of {', '.join(known)}. Add it to direction.credit or direction.debit"
    cells.refuse(direction.column, ~cells.holds(direction.column, known), cause)
    cause = "has a sign as well as a direction code. For signed amounts, remove [direction]"
    cells.refuse(columns.amount, minor < 0, cause)
    return (-minor).zip_with(cells.holds(direction.column, direction.debit), minor)


def _credit_less_debit(cells: Cells, debit: str, credit: str, mapping: ExtractMapping) -> pl.Series:
    out, into = (cells.money(column, required=False) for column in (debit, credit))
    cells.refuse(debit, out.is_null() & into.is_null(), f"is empty, and so is {credit!r}")
    cells.refuse(debit, (out != 0) & (into != 0), f"stands beside a {credit!r}. Keep one")
    if mapping.negative_debits:
        cause = "is positive, though negative_debits is set. Enter a reversal as a credit"
        cells.refuse(debit, out > 0, cause)
    else:
        cause = "is negative. Set negative_debits = true, or enter a reversal as a credit"
        cells.refuse(debit, out < 0, cause)
    return into.fill_null(0) - out.abs().fill_null(0)


def _named(cells: Cells, namings: list[Naming], column: str | None, default: str | None) -> pl.Expr:
    """The first naming that matches, else the column's own word, else the default."""
    matches = (
        pl.when(reduce(and_, (cells.holds(*test) for test in naming.when.items()))).then(
            pl.lit(naming.name)
        )
        for naming in namings
    )
    own = [pl.lit(cells.word(column))] if column else []
    return pl.coalesce(*matches, *own, pl.lit(default, pl.String))


class _RowOrder:
    """How often an account's time rises, falls and stays from one of its rows to the next."""

    def __init__(self) -> None:
        self.rises = self.falls = self._ties = 0

    def add(self, entries: pl.DataFrame) -> None:
        steps = entries.select(pl.col("time_us").diff().over("account_id")).to_series()
        self.rises += int((steps > 0).sum())
        self.falls += int((steps < 0).sum())
        self._ties += int((steps == 0).sum())

    @property
    def is_unknown(self) -> bool:
        fewer, more = sorted((self.rises, self.falls))
        return self._ties > 0 and more <= 10 * fewer

"""The figures in the rows that a ledger sets aside. One that cannot be read checks nothing."""

import polars as pl

from paynopay_training.data.importing.entry import ALWAYS, as_entries
from paynopay_training.data.importing.mapping import Columns, ExtractMapping
from paynopay_training.data.importing.tally import Source
from paynopay_training.data.tables.asides import ASIDE, Aside
from paynopay_training.data.tables.cells import Cells


def stated_totals(asides: Cells, columns: Columns) -> list[tuple[int, int]]:
    """Give the line and the amount of each figure in a row of totals."""
    found: list[tuple[int, int]] = []
    for column in columns.amounts if len(rows := _only(asides, Aside.TOTAL)) else ():
        cells = Cells(rows, asides.spelling)
        found += cells.sound_rows(minor=cells.money(column)).rows()
    return found


def stated_balances(
    asides: Cells, entries: pl.DataFrame, mapping: ExtractMapping, source: Source
) -> pl.DataFrame:
    """Give the rows that only state a balance. One with no date is of all time."""
    rows, columns = _only(asides, Aside.OPENING, Aside.BALANCE), mapping.columns
    if rows.is_empty():
        return entries.clear()
    figures, dates = Cells(rows, asides.spelling), Cells(rows, asides.spelling)
    if column := columns.balance or (columns.amount if not mapping.direction else None):
        minor = figures.signed_money(column)
    elif columns.debit and columns.credit:
        out, into = (figures.money(one, required=False) for one in (columns.debit, columns.credit))
        minor = into.fill_null(-out.abs())
    else:
        return entries.clear()
    stated = figures.sound_rows(
        own=Cells(rows, asides.spelling).identifier(columns.account_id)
        if columns.account_id
        else pl.lit(mapping.account_id),
        time_us=dates.past_time(columns.date).dt.epoch("us").fill_null(ALWAYS),
        stated_minor=minor,
        kind=pl.when(pl.col(ASIDE) == Aside.OPENING.value)
        .then(pl.lit("opening"))
        .otherwise(pl.lit("balance")),
        source=pl.lit(source.number),
    )
    return as_entries(_with_accounts(stated, entries).drop_nulls(["account_id", "stated_minor"]))


def _only(asides: Cells, *kinds: Aside) -> pl.DataFrame:
    return asides.batch.filter(pl.col(ASIDE).is_in([kind.value for kind in kinds]))


def _with_accounts(stated: pl.DataFrame, entries: pl.DataFrame) -> pl.DataFrame:
    """A row that names no account is of the one around it, unless it lies between two."""
    owners, known = entries.select("line", "account_id"), entries["account_id"].implode()
    stated = stated.join_asof(owners.rename({"account_id": "above"}), on="line")
    stated = stated.join_asof(owners.rename({"account_id": "below"}), on="line", strategy="forward")
    above, below, own = pl.col("above"), pl.col("below"), pl.col("own")
    around = pl.when(above.ne(below).fill_null(False).not_()).then(pl.coalesce(above, below))
    is_label = own.str.contains(r"^\D+ \D+$|(?i)saldo") & ~own.is_in(known)
    return stated.with_columns(account_id=pl.coalesce(pl.when(~is_label).then(own), around))

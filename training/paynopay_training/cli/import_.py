"""`paynopay import`."""

import re
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import format_money, to_minor
from paynopay_engine.outputs import refuse_overwriting
from paynopay_engine.terminal import note
from paynopay_training.data.tables.options import TableOption, table_layout

if TYPE_CHECKING:
    from paynopay_training.data.importing.tally import ImportSummary

_ROUNDING_MINOR = 100  # a break in the balances that is smaller is no missing row


def import_(
    files: Annotated[
        list[Path],
        typer.Argument(
            metavar="FILE...", help="Delimited text, .xlsx, .parquet, camt or MT940; or packed."
        ),
    ],
    mapping: Annotated[
        str | None,
        typer.Option(metavar="M", help="A TOML file, or a preset's name. A statement needs none."),
    ] = None,
    log: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="LOG", help="JSON Lines, plain or .gz; .parquet; or a folder."
        ),
    ] = None,
    floor: Annotated[
        str, typer.Option(metavar="AMOUNT", help="Taken off every balance, in major units.")
    ] = "0",
    account: Annotated[
        str | None, typer.Option(metavar="ID", help="The account of a table that names none.")
    ] = None,
    suggest: Annotated[
        bool, typer.Option("--suggest", help="Draft a mapping, to standard output or to -o.")
    ] = False,
    table: TableOption = None,
    rejects: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="For the rows left out.", show_default="LOG.rejects.csv"),
    ] = None,
    max_rejected: Annotated[
        float,
        typer.Option(min=0, max=100, metavar="PERCENT", help="Fail if more of a file is bad."),
    ] = 1,
) -> None:
    """Turn a bank's extracts or statements into a log of events."""
    from paynopay_training.data.importing.history import import_history
    from paynopay_training.data.importing.mapping import (
        ExtractMapping,
        StatementMapping,
        load_mapping,
    )
    from paynopay_training.data.tables.cells import MAX_TEXT
    from paynopay_training.data.tables.files import zip_around

    if suggest:
        _suggest(files[0], table, log)
        return
    if log is None:
        raise PaynopayError("name the log to write with -o, or draft a mapping with --suggest")
    rejects = rejects or log.with_name(f"{log.name}.rejects.csv")
    if rejects.resolve() == log.resolve():
        raise PaynopayError(f"{log} is both the log and --rejects: choose another for one")
    meaning = load_mapping(mapping) if mapping else StatementMapping()
    meaning = meaning.model_copy(update={"table": table_layout(table, meaning.table)})
    inputs = [*files, Path(mapping)] if mapping else [*files]
    if account is not None and (
        not isinstance(meaning, ExtractMapping) or meaning.columns.account_id
    ):
        raise PaynopayError("--account is for a table whose mapping has no columns.account_id")
    if account is not None and not 0 < len(account) <= MAX_TEXT:
        raise PaynopayError(f"--account takes an id of 1 to {MAX_TEXT} characters")
    if isinstance(meaning, ExtractMapping):
        meaning = meaning.model_copy(update={"account_id": account or meaning.account_id})
        inputs += meaning.second_tables
    for output in (log, rejects):
        refuse_overwriting(output, *(zip_around(one) or one for one in inputs))
    summary = import_history(
        files, meaning, log, rejects, floor=_floor(floor), max_rejected_percent=max_rejected
    )
    _report(summary, _floor(floor), rejects)


def _suggest(extract: Path, table: list[str] | None, output: Path | None) -> None:
    from paynopay_engine.outputs import whole_file
    from paynopay_training.data.importing.suggestion import suggest_mapping

    if output and output.is_file():
        raise PaynopayError(f"{output} exists, and a draft would replace it: choose another output")
    draft = suggest_mapping(extract, table_layout(table))
    if output is None:
        print(draft, end="")
        return
    with whole_file(output) as file:
        file.write(draft.encode())


def _floor(floor: str) -> Decimal:
    if not re.fullmatch(r"-?[0-9]{1,15}(\.[0-9]{1,2})?", floor):
        raise PaynopayError(f"--floor {floor!r} is not an amount such as 15000 or 250.50")
    return Decimal(floor)


def _report(summary: "ImportSummary", floor: Decimal, rejects: Path) -> None:
    kept = f", in {rejects}" if summary.rejected_rows else ""
    first = ""
    if summary.first_unchained:
        first = " (the first in {}, line {})".format(*summary.first_unchained)
    print(f"rows read: {summary.rows:,}, from {summary.first_day} to {summary.last_day}")
    print(f"rows imported: {summary.imported_rows:,}")
    print(f"rows rejected: {summary.rejected_rows:,}{kept}")
    print(f"accounts: {summary.accounts:,}")
    print(f"postings: {summary.postings:,}")
    print(f"requests: {summary.requests:,}")
    print(f"floor: {format_money(to_minor(floor, summary.currency), summary.currency)}")
    print(f"rows that do not chain: {summary.unchained_rows:,}{first}")
    for label, count in {
        "rejected rows that were set aside, and are not bad": summary.spare_rows,
        "totals and stated balances that agree": summary.checks_passed,
        "items returned or cancelled": summary.closed_items,
        "debits paired with their reversals, as returned items": summary.bounced_pairs,
        "reversals with no customer's debit to pair with, kept as postings": summary.lone_reversals,
        "account updates": summary.account_updates,
        "repeated posting ids, kept with a suffix": summary.repeated_ids,
    }.items():
        if count:
            print(f"{label}: {count:,}")
    if summary.bad_rows:
        note(f"warning: bad rows left out: {summary.bad_rows:,}. Their causes are in {rejects}.")
    if codes := summary.unknown_codes:
        listed = ", ".join(f"{code!r} ({count:,})" for code, count in codes.most_common(20))
        note(
            f"warning: debits with only the bank's own codes count as customers' debits: {listed}."
            " Name any charges among them in a --mapping, under [[category]]."
        )
    if 0 < (largest := summary.largest_break_minor) < _ROUNDING_MINOR:
        note(
            f"warning: no row misses the balance before it by more than"
            f" {format_money(largest, summary.currency)}. If the bank rounds amounts and balances"
            f" apart, set balance_tolerance_minor = {largest} in the mapping."
        )
    elif summary.unchained_rows:
        note(
            "warning: some rows do not start from the balance before them. Unless the extract is"
            " known to have gaps, check the amounts' signs, table.date_format and"
            " balance_tolerance_minor, and look for rows given twice."
        )

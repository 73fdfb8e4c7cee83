"""`paynopay import`."""

import re
from decimal import Decimal
from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import exponent, format_money, to_minor
from paynopay_engine.outputs import refuse_overwriting
from paynopay_engine.terminal import note


def import_(
    extract: Annotated[
        Path, typer.Argument(metavar="FILE", help="Delimited text: plain, .gz or .xz.")
    ],
    mapping: Annotated[
        str, typer.Option(metavar="M", help="A TOML file, or a preset's name, such as berka.")
    ],
    log: Annotated[
        Path, typer.Option("--output", "-o", metavar="LOG", help="JSON Lines: plain or .gz.")
    ],
    floor: Annotated[
        str, typer.Option(metavar="AMOUNT", help="Taken off every balance, in major units.")
    ] = "0",
) -> None:
    """Turn a bank's extract of transactions into a log of events."""
    from paynopay_training.importing.history import import_extract
    from paynopay_training.importing.mapping import load_mapping

    refuse_overwriting(log, extract, Path(mapping))
    meaning = load_mapping(mapping)
    floor_minor = _floor_minor(floor, meaning.currency)
    summary = import_extract(extract, meaning, log, floor_minor)

    first = f" (the first on line {summary.first_unchained_line})" if summary.unchained_rows else ""
    print(f"rows read: {summary.rows:,}, from {summary.first_day} to {summary.last_day}")
    print(f"accounts: {summary.accounts:,}")
    print(f"postings: {summary.postings:,}")
    print(f"requests: {summary.requests:,}")
    print(f"floor: {format_money(floor_minor, meaning.currency)}")
    print(f"rows that do not chain: {summary.unchained_rows:,}{first}")
    if summary.repeated_ids:
        print(f"repeated posting ids, kept with a suffix: {summary.repeated_ids:,}")
    if summary.unchained_rows:
        note(
            "warning: some rows do not start from the balance before them. Unless the extract is"
            " known to have gaps, check the amounts' signs, table.date_format and"
            " balance_tolerance_minor, and look for rows given twice."
        )


def _floor_minor(floor: str, currency: str) -> int:
    if not re.fullmatch(r"-?[0-9]{1,18}(\.[0-9]{1,4})?", floor):
        raise PaynopayError(f"--floor {floor!r} is not an amount such as 15000 or 250.50")
    floor_minor = to_minor(Decimal(floor), currency)
    if len(floor.partition(".")[2]) > exponent(currency):
        raise PaynopayError(
            f"--floor {floor!r} has more decimals than {currency}: write it without thousands marks"
        )
    return floor_minor

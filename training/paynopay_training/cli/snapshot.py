from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paynopay_engine.cli.options import LogArgument
from paynopay_engine.terminal import escaped, note

if TYPE_CHECKING:
    from paynopay_training.items.erasures import Terms

CalendarOption = Annotated[
    Path | None, typer.Option(help="The policy whose time zone ends a day.", show_default="UTC")
]


def snapshot(
    log: LogArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="TABLE", help="The CSV file to write.")
    ] = Path("snapshots.csv"),
    horizon: Annotated[
        int, typer.Option(min=1, max=3_660, metavar="DAYS", help="How far the outcomes look.")
    ] = 90,
    take_up: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME[=VALUE]",
            help="Add an outcome: the attribute NAME becomes true, or VALUE; or, for"
            " category=VALUE, a first posting of that category. Repeat it for more.",
        ),
    ] = None,
    policy: CalendarOption = None,
) -> None:
    """Write each account's features at each month's end, and what happened next."""
    from paynopay_engine.outputs import refuse_overwriting
    from paynopay_training.lab.workbench.snapshots.table import snapshot_table
    from paynopay_training.reports.spreadsheet import write_tables

    refuse_overwriting(output, log, policy)
    table, rejects = snapshot_table(log, terms_of(policy), horizon, take_up or [])
    if rejects.causes:
        note(f"warning: {rejects}")
    write_tables(output, [table])
    print(
        f"{len(table):,} rows for {table['account_id'].n_unique():,} accounts, from"
        f" {table['as_of'][0]} to {table['as_of'][-1]}: {output}"
    )
    for column in table:
        if column.name.startswith("next_"):
            print(f"{escaped(column.name)}: {column.sum():,} positive of {column.count():,} known")


def terms_of(policy: Path | None) -> "Terms":
    from paynopay_contracts.money import EXPONENTS
    from paynopay_contracts.policy import Calendar
    from paynopay_engine.bundle.files import load_rules_only
    from paynopay_engine.policy.calendar import BusinessCalendar
    from paynopay_training.items.erasures import Terms

    if policy is None:
        return Terms(BusinessCalendar(Calendar()), EXPONENTS)
    return Terms.of(load_rules_only(policy).policy)

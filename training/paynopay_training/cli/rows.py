from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import LogArgument
from paynopay_engine.outputs import refuse_overwriting, whole_file
from paynopay_training.cli.options import (
    ClusterOption,
    HorizonOption,
    ProcessesOption,
    UseOption,
    day_option,
)


def rows(
    log: LogArgument,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="A .parquet or .csv file.")
    ],
    test_from: Annotated[
        datetime | None,
        day_option(help="Mark the periods that `train` would use."),
    ] = None,
    policy: Annotated[
        Path | None, typer.Option(help="For its currency, calendar and attributes.")
    ] = None,
    use: UseOption = None,
    horizon: HorizonOption = 22,
    processes: ProcessesOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Write a log's training rows as a table: each item's features and label."""
    if (kind := output.suffix.lower()) not in (".parquet", ".csv"):
        raise PaynopayError(f"{output} must end in .parquet or .csv")
    refuse_overwriting(output, log, policy)

    from paynopay_training.items.crew import Machines
    from paynopay_training.reports.spreadsheet import write_csv
    from paynopay_training.train.table import training_table

    day = test_from.date() if test_from else None
    output.parent.mkdir(parents=True, exist_ok=True)
    table = training_table(
        log,
        test_from=day,
        policy=policy,
        horizon=horizon,
        use=use or (),
        beside=output.parent,
        machines=Machines(processes, cluster),
    )
    if kind == ".csv":
        write_csv(output, table.columns, table.fill_nan(None).iter_rows())
    else:
        with whole_file(output) as file:
            table.write_parquet(file)
    print(f"{table.height:,} rows, {table['cured'].count():,} with an outcome: {output}")

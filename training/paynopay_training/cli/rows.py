from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import LogArgument
from paynopay_engine.outputs import refuse_overwriting, whole_folder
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
        Path,
        typer.Option(
            "--output",
            "-o",
            help="A .parquet or .csv file. Or a folder, to give to `train` and `backtest`.",
        ),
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
    to_save = output.is_dir() or not output.suffix
    if not to_save and output.suffix.lower() not in (".parquet", ".csv"):
        raise PaynopayError(f"{output} must end in .parquet or .csv, or be a folder")
    refuse_overwriting(output, log, policy)

    from paynopay_training.items.crew import Machines
    from paynopay_training.items.saved import SAVED_FILE
    from paynopay_training.train.table import training_table

    output.parent.mkdir(parents=True, exist_ok=True)
    with (
        whole_folder(output, marker=SAVED_FILE) if to_save else nullcontext() as folder,
        training_table(
            log,
            test_from=test_from.date() if test_from else None,
            policy=policy,
            horizon=horizon,
            use=use or (),
            beside=output.parent,
            machines=Machines(processes, cluster),
            to_save=to_save,
        ) as table,
    ):
        if folder:
            table.save(folder)
        else:
            table.write(output)
        count, with_outcome = table.count()
    print(f"{count:,} rows, {with_outcome:,} with an outcome: {output}")

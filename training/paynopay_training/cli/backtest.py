from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import LOG_HELP, KafkaOption
from paynopay_training.cli.options import ByOption, ClusterOption, ProcessesOption, day_option


def backtest(
    first: Annotated[datetime, day_option("--from", help="The first day of requests to judge.")],
    last: Annotated[
        datetime, day_option("--to", help="The last. Later events still give outcomes.")
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ],
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[LOG]", help=LOG_HELP),
    ] = None,
    bundle: Annotated[
        list[Path] | None,
        typer.Option(help="One or more bundles. The first one's assumptions judge them all."),
    ] = None,
    policy: Annotated[
        list[Path] | None, typer.Option(help="One or more policy files, to run with no model.")
    ] = None,
    topic: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="In place of LOG: a deployment, or its events topic."),
    ] = None,
    backup: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A state backup, for a topic whose start is gone."),
    ] = None,
    by: ByOption = None,
    nightly: Annotated[
        bool, typer.Option("--nightly", help="Also replay each as a nightly file of limits.")
    ] = False,
    kafka: KafkaOption = None,
    processes: ProcessesOption = None,
    cluster: ClusterOption = None,
) -> None:
    """What would bundles or policies have earned on past items, and whom would they have paid?"""
    from paynopay_engine.servers.connection import Connection
    from paynopay_training.backtest.conclusion import in_brief
    from paynopay_training.backtest.plan import Plan
    from paynopay_training.backtest.run import run_backtest
    from paynopay_training.backtest.sweep_tables import nightly_in_brief
    from paynopay_training.items.crew import Machines
    from paynopay_training.items.sources import EventsTopic, LogFile
    from paynopay_training.reports.page import REPORT_FILE

    # An option takes one value, so in `--bundle A B` the B arrives among the arguments.
    bundles, policies, logs = list(bundle or []), list(policy or []), list[Path]()
    for path in paths or []:
        if bundle and path.is_dir() and not any(path.rglob("*.parquet")):
            bundles.append(path)
        elif policy and path.suffix.lower() == ".toml":
            policies.append(path)
        else:
            logs.append(path)
    if len(logs) + (topic is not None) != 1:
        found = " and ".join([*map(str, logs), *([f"--topic {topic}"] if topic else [])])
        raise PaynopayError(f"give one LOG or one --topic: found {found or 'neither'}")
    if backup and logs:
        raise PaynopayError("--backup goes with --topic: a LOG is always read from its start")

    plan = Plan(
        first.date(), last.date(), tuple(bundles), tuple(policies), tuple(by or ()), nightly
    )
    source: LogFile | EventsTopic
    if topic is None:
        source = LogFile(logs[0])
    else:
        connection = Connection.of(kafka=kafka, name=topic.removesuffix(".events"))
        time_zone = plan.panel.first.policy.calendar.zone.key
        source = EventsTopic.open(connection, backup, time_zone, plan.first_date)
    summary = run_backtest(source, plan, output, Machines(processes, cluster))
    lines = [in_brief(summary), *nightly_in_brief(summary), f"Report: {output / REPORT_FILE}"]
    print("\n\n".join(lines))

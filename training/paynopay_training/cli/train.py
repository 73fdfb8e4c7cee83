from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.money import format_money
from paynopay_engine.cli.options import LogArgument
from paynopay_training.cli.options import (
    ByOption,
    ClusterOption,
    HorizonOption,
    ProcessesOption,
    UseOption,
    day_option,
)


def train(
    log: LogArgument,
    test_from: Annotated[
        datetime,
        day_option(help="Requests from this day on are kept for the test."),
    ],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="BUNDLE", help="The folder to write.")
    ],
    model: Annotated[
        str | None,
        typer.Option(
            metavar="FAMILY",
            help="A model family, such as boosting, forest, mlp, logistic or tree.",
            show_default="the best on validation data",
        ),
    ] = None,
    policy: Annotated[
        Path | None,
        typer.Option(help="The policy to put in the bundle.", show_default="a starter policy"),
    ] = None,
    use: UseOption = None,
    by: ByOption = None,
    horizon: HorizonOption = 22,
    raise_line: Annotated[
        bool, typer.Option(help="Also try boosting with rows from raised zero lines.")
    ] = True,
    decisions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The decisions on the log, if its policy explored."),
    ] = None,
    max_rows: Annotated[
        int | None,
        typer.Option(min=1, help="With more rows, accounts are sampled.", show_default="300,000"),
    ] = None,
    processes: ProcessesOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Train a model on a log, test it on later items, and write a bundle with its report."""
    from paynopay_training.items.crew import Machines
    from paynopay_training.items.words import lead, limit_in_words, plain
    from paynopay_training.reports.page import REPORT_FILE
    from paynopay_training.train import train_bundle
    from paynopay_training.train.options import MAX_ROWS

    metrics = train_bundle(
        log,
        output,
        test_from=test_from.date(),
        family=model,
        policy=policy,
        horizon=horizon,
        decisions=decisions,
        use=use or (),
        by=by or (),
        raise_line=raise_line,
        max_rows=max_rows or MAX_ROWS,
        machines=Machines(processes, cluster),
    )
    test, (low, high) = metrics.test, metrics.test.auc_interval
    origin = ", synthetic data" if metrics.synthetic else ""
    if metrics.floor_minor:
        origin += f", floor {format_money(metrics.floor_minor, metrics.currency)}"
    print(f"Bundle {metrics.bundle_id} ({metrics.family}{origin}): {output}")
    print(
        f"Test: AUC {test.auc:.3f} ({low:.3f} to {high:.3f}), Brier {test.brier:.3f},"
        f" {test.rows:,} rows, {test.cure_rate:.1%} cured"
    )
    for name in ("loss_given_default", "total_loss_days", "expected_days"):
        if (value := getattr(metrics.economics, name)) is not None:
            print(f"In its policy: {name} = {value:g}, {metrics.economics.origin(name)}")
    if limit := metrics.limit_set:
        said = limit_in_words(limit, metrics.currency)
        print(plain(f"In its policy: a limit of {said}, set by replay"))
    gain = lead(metrics.over_matrix.gain_minor, metrics.currency)
    print(plain(f"Replayed over the test, it earned {gain} the best limit matrix"))
    if metrics.exploration:
        print(metrics.exploration.in_words(metrics.currency))
    print(f"Report: {output / REPORT_FILE}")

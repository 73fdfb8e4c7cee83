from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import format_money
from paynopay_engine.cli.options import BundlesOption, KafkaOption, NameOption
from paynopay_training.cli.options import ByOption, ClusterOption, ProcessesOption


def monitor(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ] = Path("outcomes"),
    events: Annotated[
        Path | None, typer.Option(metavar="LOG", help="Read this log in place of the topics.")
    ] = None,
    decisions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The decisions made on that log.")
    ] = None,
    charges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="How their pending fees ended, if any.")
    ] = None,
    bundle: Annotated[list[Path] | None, typer.Option(help="A bundle that decisions name.")] = None,
    policy: Annotated[list[Path] | None, typer.Option(help="A policy that ran alone.")] = None,
    bundles: BundlesOption = None,
    repeat_days: Annotated[
        int, typer.Option(min=1, help="List customers who were short on this many days in a year.")
    ] = 6,
    by: ByOption = None,
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
    processes: ProcessesOption = None,
    cluster: ClusterOption = None,
) -> None:
    """Report what became of past decisions: cure, profit, and how a trial's arms compare."""
    if bool(events) != bool(decisions):
        raise PaynopayError("give both --events and --decisions, or neither to read the topics")

    from paynopay_engine.bundle.files import load_bundle, load_rules_only
    from paynopay_engine.bundle.registry import BundleRegistry
    from paynopay_engine.core import FindBundle
    from paynopay_engine.servers.bundles import LoggedBundles
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.terminal import escaped
    from paynopay_training.items.crew import Machines
    from paynopay_training.items.words import plain
    from paynopay_training.outcomes.conclusion import conclusion_of
    from paynopay_training.outcomes.report import CUSTOMERS_FILE, write_outcomes
    from paynopay_training.outcomes.sources import Files, Source, Topics
    from paynopay_training.outcomes.trials.words import trial_lines
    from paynopay_training.reports.page import REPORT_FILE

    registry: FindBundle
    registry = at_hand = BundleRegistry(
        bundles, *map(load_bundle, bundle or ()), *map(load_rules_only, policy or ())
    )
    source: Source
    if events and decisions:
        source = Files(events, decisions, charges)
    else:
        connection = Connection.of(kafka=kafka, name=name)
        log = KafkaLog(connection).open(create=False)
        source, registry = Topics(connection.topic("decisions"), log), LoggedBundles(log, at_hand)
    summary = write_outcomes(
        source, registry, output, repeat_days, by or (), Machines(processes, cluster)
    )

    if summary.synthetic:
        print("The accounts are synthetic, so these figures say nothing about real customers.")
    for currency, floor_minor in summary.floors_minor:
        print(f"Overdrawn here means below a floor of {format_money(floor_minor, currency)}.")
    for currency, found in summary.currencies.items():
        for trial in found.trials:
            print(plain("\n".join(trial_lines(trial, currency))))
        counts = found.total.fates.items()
        statuses = (f"{n:,} {status.replace('_', ' ')}" for status, n in counts if n)
        print(f"{found.total.items:,} uncovered items in {currency}: {', '.join(statuses)}.")
        figures = found.judged
        if figures.items < found.total.items:
            print(f"Of those, {figures.items:,} came after the model's training, and give these:")
        if scored := figures.scored:
            print(
                f"Of {scored.items:,} scored items with an outcome, {scored.realised_cure:.1%} were"
                f" cured, against {scored.predicted_cure:.1%} predicted."
            )
        print(
            f"Profit: {format_money(figures.realised.profit_minor, currency)} realised, and"
            f" {format_money(figures.profit_minor, currency)} by the policy's assumptions."
        )
        print(f"Run-off of all the paid items: {found.run_off}.")
        if caution := found.run_off.caution:
            print(". ".join(caution))
        if found.exploration:
            print(found.exploration.in_words(currency))
        for attribute, fairness in found.fairness.items():
            if fairness.disparity:
                print(escaped(fairness.disparity.in_words(attribute)))
        print(conclusion_of(found, currency).advice)
    if summary.in_training:
        print(f"Items from the training period, which flatter the model: {summary.in_training:,}")
    if summary.without_request:
        print(f"Left out, with no request among the events: {summary.without_request:,}")
    print(f"Repeat customers: {summary.repeat_customers:,}, in {output / CUSTOMERS_FILE}")
    print(f"Report: {output / REPORT_FILE}")

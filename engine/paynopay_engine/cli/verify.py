from collections import Counter
from datetime import date, datetime
from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import BundlesOption, KafkaOption, NameOption
from paynopay_engine.terminal import note, progress

_DIFFERENCES_SHOWN = 20


def verify(
    bundle: Annotated[list[Path] | None, typer.Option(help="A bundle that decisions name.")] = None,
    policy: Annotated[list[Path] | None, typer.Option(help="A policy that ran alone.")] = None,
    bundles: BundlesOption = None,
    first: Annotated[datetime | None, typer.Option("--from", formats=["%Y-%m-%d"])] = None,
    last: Annotated[datetime | None, typer.Option("--to", formats=["%Y-%m-%d"])] = None,
    backup: Annotated[Path | None, typer.Option(help="Start from this state backup.")] = None,
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Replay the topics, and confirm that each decision is what the bundle that it names gives."""
    from paynopay_engine.admin.restore import partition_at_start
    from paynopay_engine.admin.verify import verify_partition
    from paynopay_engine.admin.verify_answers import verify_answers
    from paynopay_engine.bundle.files import load_bundle, load_rules_only
    from paynopay_engine.bundle.registry import BundleRegistry
    from paynopay_engine.servers.bundles import LoggedBundles
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.join import parse_output
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.log import messages_of, settled_offset

    given = [*map(load_bundle, bundle or ()), *map(load_rules_only, policy or ())]
    log = KafkaLog(Connection.of(kafka=kafka, name=name)).open(create=False)
    registry = LoggedBundles(log, BundleRegistry(bundles, *given))
    oldest = next(messages_of(log, "decisions"), None)
    if oldest is None:
        raise PaynopayError(f"{log.connection.topic('decisions')} holds no decision to verify")
    first_decision = parse_output(parse_decision, "decisions", *oldest)
    any_bundle = given[0] if given else registry(first_decision.bundle_id)
    zone = any_bundle.policy.calendar.zone
    days = (first.date() if first else date.min, last.date() if last else date.max)

    def wanted(made: Decision | Charge) -> bool:
        return days[0] <= made.time.astimezone(zone).date() <= days[1]

    reproduced, differences = 0, Counter[str | None]()  # by why they are apart, if they are
    charges = 0  # that were reproduced
    answers = Counter[bool]()  # by whether they agree
    with progress("Verifying", log.partitions) as report:
        for number in range(log.partitions):
            partition = partition_at_start(log, number, any_bundle, name, backup)
            end = settled_offset(log, number) or 0
            events = range(partition.offsets["events"], end)
            for finding in verify_answers(log, number, log.answers(number) or range(0), events):
                answers[finding.difference is None] += 1
                if finding.difference and answers[False] <= _DIFFERENCES_SHOWN:
                    print(f"partition {number}, offset {finding.offset}: {finding.difference}")
            for finding in verify_partition(log, partition, end, registry, wanted):
                report(number + finding.offset / max(end, 1))
                if finding.difference is None:
                    reproduced += not finding.of_charge
                    charges += finding.of_charge
                    continue
                differences[finding.apart] += 1
                if differences[finding.apart] <= _DIFFERENCES_SHOWN:
                    by = f" ({finding.apart})" if finding.apart else ""
                    print(f"partition {number}, offset {finding.offset}{by}: {finding.difference}")
    if not (reproduced or charges or differences):
        raise PaynopayError("no decision falls in that range, so nothing was verified")
    different = differences.pop(None, 0)
    also = f" and {charges:,} charges" if charges else ""
    print(f"{reproduced:,} decisions{also} reproduced, {different:,} differences")
    for apart, count in differences.items():
        print(f"Apart from those, {count:,} decisions {apart} differ")
    if answers:
        note(f"{answers[True]:,} answers agree with what was committed, {answers[False]:,} do not")
    if different or answers[False]:
        raise typer.Exit(1)

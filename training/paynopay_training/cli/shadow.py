from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import KafkaOption, NameOption, RedisOption

shadow = typer.Typer(no_args_is_help=True, help="Set up a challenger, and compare it with live.")


@shadow.command()
def seed(
    kafka: KafkaOption = None, redis: RedisOption = None, name: NameOption = "paynopay"
) -> None:
    """Start a new shadow from the live accounts as they are now, not from the start of the log."""
    from paynopay_engine.admin.repair import seed_shadow
    from paynopay_engine.admin.stores import open_stores
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.group import require_no_workers, set_offsets
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.log import settled_offset
    from paynopay_engine.servers.store import own_checkpoints

    own = Connection.of(kafka=kafka, redis=redis, name=name).shadow
    live_log, (live, _) = KafkaLog(own.live).open(create=False), open_stores(own.live)
    own_checkpoints(live_log, live)
    store, spare = open_stores(own)
    log = KafkaLog(own).open(create=True)
    log.refuse_unsafe()
    require_no_workers(log)
    own_checkpoints(log, store)
    if any(settled_offset(log, partition) for partition in range(log.partitions)):
        raise PaynopayError(
            f"{own.name} has run before: use another, such as {own.live.name}.shadow-2"
        )
    offsets = seed_shadow(live_log, log, live, store, spare)
    if not offsets:
        raise PaynopayError(f"Redis holds no state for {own.live.name}")
    set_offsets(log, offsets)
    print(f"Seeded {own.name}. Start it with: paynopay serve --shadow --name {name} --bundle B")


@shadow.command()
def report(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ] = Path("shadow-report"),
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Compare the shadow's decisions with the live ones."""
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_training.outcomes.shadow import write_shadow_report
    from paynopay_training.reports.page import REPORT_FILE

    own = Connection.of(kafka=kafka, name=name).shadow
    logs = (KafkaLog(connection).open(create=False) for connection in (own.live, own))
    found = write_shadow_report(*logs, output=output)
    share = found.agreed / found.items
    print(f"They agree on {found.agreed:,} of {found.items:,} items ({share:.1%}).")
    print(f"Report: {output / REPORT_FILE}")

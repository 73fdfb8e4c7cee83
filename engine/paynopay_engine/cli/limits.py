from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import USUAL_ITEM_TYPE
from paynopay_engine.cli.options import (
    LOG_HELP,
    BundleOption,
    BundlesOption,
    KafkaOption,
    NameOption,
    PatienceOption,
    PolicyOption,
    RedisOption,
    chosen_bundle,
)
from paynopay_engine.outputs import refuse_overwriting
from paynopay_engine.terminal import note


def limits(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="A CSV file.")],
    log: Annotated[
        Path | None, typer.Argument(metavar="[LOG]", help=f"{LOG_HELP} Else a deployment.")
    ] = None,
    bundle: BundleOption = None,
    policy: PolicyOption = None,
    item_type: Annotated[str, typer.Option(help="The kind of item.")] = USUAL_ITEM_TYPE,
    on: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"],
            metavar="DATE",
            help="For an item at the start of this day.",
            show_default="the log's end, or now",
        ),
    ] = None,
    bundles: BundlesOption = None,
    patience: PatienceOption = 120,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Write each account's limit: the largest item that the engine would now pay."""
    from paynopay_engine.admin.stores import open_stores
    from paynopay_engine.bundle.registry import BundleRegistry
    from paynopay_engine.clearing.deployment import fresh_checkpoints
    from paynopay_engine.clearing.limits import limits_in_log, limits_in_store, write_limits
    from paynopay_engine.core import Lineup
    from paynopay_engine.servers.bundles import LoggedBundles
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.halts import Halts
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.live_bundle import check_fits, live_bundle_id, live_lineup
    from paynopay_engine.worker.heap import keep_memory_warm

    refuse_overwriting(output, log, policy)
    if on and not 2000 <= on.year < 2200:
        raise PaynopayError(f"--on {on.date()} is out of range")
    if not item_type.strip():
        raise PaynopayError("--item-type is empty: give one that the policy knows, like ach")
    if not (log or kafka):
        raise PaynopayError("give a LOG, or --kafka and --redis for a deployment")
    if log or bundle or policy:
        lineup = Lineup(chosen_bundle(bundle, policy))
    if not log:
        connection = Connection.of(kafka=kafka, redis=redis, name=name)
        topics, (live, spare) = KafkaLog(connection).open(create=False), open_stores(connection)
        saved = fresh_checkpoints(topics, live, patience)
        live_id = live_bundle_id(saved)
        if not (bundle or policy) or lineup.champion.id == live_id:
            at_hand = BundleRegistry(bundles, *(lineup.bundles if bundle or policy else ()))
            lineup = live_lineup(saved, LoggedBundles(topics, at_hand))
        else:
            note(f"warning: these are the limits of bundle {lineup}, and {live_id} is live")
        check_fits(lineup.champion, saved, "Give a bundle that counts days in the same.")
        if topics.has("halts") and Halts(topics).is_halted():
            lineup = lineup.under_halt
            note("warning: payments into overdraft are halted, so no account may overdraw")
    at = on and on.replace(tzinfo=lineup.champion.policy.calendar.zone)
    found = (
        limits_in_log(log, lineup.champion, item_type, at)
        if log
        else limits_in_store(live, spare, topics.partitions, lineup, item_type, at)
    )
    keep_memory_warm()
    counts = write_limits(output, found)
    print(
        f"Wrote the limits of {counts['written']:,} accounts to {output}:"
        f" {counts['overdraft']:,} may overdraw"
    )
    if counts["left_out"]:
        note(f"Left out {counts['left_out']:,} with no balance in a currency of the policy")
    if counts["unlimited"]:
        note(f"warning: {counts['unlimited']:,} would be paid any item. Give the policy a limit.")

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import (
    BundleOption,
    KafkaOption,
    NameOption,
    PatienceOption,
    PolicyOption,
    RedisOption,
    chosen_bundle,
)
from paynopay_engine.outputs import refuse_overwriting


def clear(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="NACHA, or a SEPA pacs.003.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="RETURNS", help="The returns file.")
    ],
    log: Annotated[
        Path | None, typer.Option(help="The accounts' history, to decide with no servers.")
    ] = None,
    bundle: BundleOption = None,
    policy: PolicyOption = None,
    cut_off: Annotated[
        datetime | None,
        typer.Option(
            formats=["%H:%M", "%H:%M:%S"],
            metavar="HH:MM",
            help="When reviews take their default, today in the bank's zone.",
            show_default="the policy's",
        ),
    ] = None,
    return_unknown: Annotated[
        bool, typer.Option("--return-unknown", help="Return an unknown account's debits as such.")
    ] = False,
    set_aside: Annotated[
        bool,
        typer.Option("--set-aside", help="Write the returns though some debits are undecided."),
    ] = False,
    patience: PatienceOption = 120,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Decide a clearing file, and write its returns and a reconciliation of every entry."""
    from paynopay_engine.clearing.finishing import finish, reconciliation_beside
    from paynopay_engine.clearing.offline import decide_offline
    from paynopay_engine.clearing.online import OnlineRun
    from paynopay_engine.clearing.scratch import scratch_database
    from paynopay_engine.clearing.worksheet import Worksheet
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.redis import RedisStore
    from paynopay_engine.worker.heap import keep_memory_warm

    if not log and (bundle or policy or not kafka):
        raise PaynopayError(
            "give --log with --bundle or --policy, to decide with no servers; or else --kafka and"
            " --redis, for a deployment, which decides with its own bundle"
        )
    if log and cut_off:
        raise PaynopayError("--cut-off is for a deployment: with --log, no review is waited for")
    if output.is_dir():
        raise PaynopayError(f"{output} is a folder: name the returns file")
    for written in (output, reconciliation_beside(output)):
        refuse_overwriting(written, file, log, policy)
    chosen, run = chosen_bundle(bundle, policy) if log else None, None
    keep_memory_warm()
    with scratch_database() as db:
        sheet = Worksheet(db, file)
        if log and chosen:
            at = decide_offline(sheet, log, chosen)
        else:
            connection = Connection.of(kafka=kafka, redis=redis, name=name)
            topics = KafkaLog(connection).open(create=False)
            run = OnlineRun(sheet, topics, RedisStore(connection), patience)
            at = run.decide(cut_off.time() if cut_off else None)
        for line in finish(sheet, output, at, return_unknown=return_unknown, set_aside=set_aside):
            print(line, flush=True)
        if run:
            run.close_returned()

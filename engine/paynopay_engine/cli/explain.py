from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import KafkaOption, NameOption
from paynopay_engine.cli.time_zone import (
    TimeZoneOption,
    ZoneBundleOption,
    ZonePolicyOption,
    chosen_zone,
)


def explain(
    account: Annotated[str, typer.Argument(metavar="ACCOUNT", help="The account's id.")],
    item: Annotated[str, typer.Argument(metavar="ITEM", help="The item's id.")],
    presentment: Annotated[int, typer.Option(min=1, max=1_000_000, metavar="N")] = 1,
    decisions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Read the output of `decide` in place of Kafka."),
    ] = None,
    bundle: ZoneBundleOption = None,
    policy: ZonePolicyOption = None,
    time_zone: TimeZoneOption = None,
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Say what was decided on an item and why, as the console does."""
    from paynopay_engine.console.explanation import as_text, explanation_of
    from paynopay_engine.console.item_history import history_in_file, history_in_log
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.log import KafkaLog

    key, zone = (account, item, presentment), chosen_zone(bundle, policy, time_zone)
    try:
        (account + item).encode()
    except UnicodeEncodeError:
        raise PaynopayError("ids are UTF-8, and these are not: check the terminal") from None
    if decisions:
        history = history_in_file(decisions, key)
    else:
        log = KafkaLog(Connection.of(kafka=kafka, name=name)).open(create=False)
        history = history_in_log(log, key, zone)
    print(as_text(history, explanation_of(history, zone)))

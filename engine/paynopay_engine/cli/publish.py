from typing import Annotated

import typer

from paynopay_engine.cli.options import KafkaOption, LogArgument, NameOption, PartitionsOption
from paynopay_engine.terminal import note


def publish(
    log: LogArgument,
    history: Annotated[
        bool, typer.Option("--history", help="Leave out requests, to warm up accounts.")
    ] = False,
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
    partitions: PartitionsOption = None,
) -> None:
    """Send a log's events to Kafka."""
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.clients import translate_errors
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.kafka.publisher import KafkaPublisher
    from paynopay_engine.servers.publishing import lines_of_log, publish_lines

    connection = Connection.of(kafka=kafka, name=name)
    lines = lines_of_log(log)  # first, so that the wrong file leaves no topics behind
    topics = KafkaLog(connection).open(create=True, partitions=partitions)
    with translate_errors("publishing"):
        counts = publish_lines(lines, KafkaPublisher(topics), history=history)
    left_out = f", leaving out {counts['left_out']:,}" if history or counts["left_out"] else ""
    print(f"Published {counts['sent']:,} events to {connection.topic('events')}{left_out}")
    if counts["unreadable"]:
        note(f"{counts['unreadable']:,} name no account: see {connection.topic('rejects')} for why")

import logging
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import (
    KafkaOption,
    MetricsHostOption,
    MetricsPortOption,
    NameOption,
    PartitionsOption,
    SchemaRegistryOption,
)
from paynopay_engine.cli.signals import stop_on_signals
from paynopay_engine.logs import start_logging
from paynopay_engine.terminal import escaped, note

if TYPE_CHECKING:
    from paynopay_engine.connect.mapper import Mapper
    from paynopay_engine.servers.connection import Connection

logger = logging.getLogger(__name__)

_TO_DRAFT_FROM = 200


def connect(
    file: Annotated[
        Path | None, typer.Argument(metavar="SOURCES", help="The topics and their fields, as TOML.")
    ] = None,
    suggest: Annotated[
        str | None, typer.Option(metavar="TOPIC", help="Print a draft of SOURCES for this topic.")
    ] = None,
    check: Annotated[
        bool, typer.Option("--check", help="Show what the next messages would become, and stop.")
    ] = False,
    count: Annotated[int, typer.Option(min=1, help="How many of each topic --check shows.")] = 5,
    history: Annotated[
        bool,
        typer.Option("--history", help="Read what is there now, leaving out requests, and stop."),
    ] = False,
    kafka: KafkaOption = None,
    schema_registry: SchemaRegistryOption = None,
    name: NameOption = "paynopay",
    partitions: PartitionsOption = None,
    metrics_port: MetricsPortOption = None,
    metrics_host: MetricsHostOption = "127.0.0.1",
    session_seconds: Annotated[
        float, typer.Option(min=1, help="How long a silent connector keeps its partitions.")
    ] = 10,
) -> None:
    """Read the bank's own topics, and write their messages as events, exactly once."""
    from paynopay_engine.connect.connector import Connector
    from paynopay_engine.connect.formats import Formats
    from paynopay_engine.connect.mapper import Mapper
    from paynopay_engine.connect.metrics import ConnectorMetrics
    from paynopay_engine.connect.sources import load_sources
    from paynopay_engine.connect.startup import prepare, refuse_old_requests
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.source_consumer import SourceConsumer
    from paynopay_engine.worker.endpoint import CONNECTOR_PORT, Endpoint
    from paynopay_engine.worker.heap import keep_memory_warm

    connection = Connection.of(kafka=kafka, name=name, schema_registry=schema_registry)
    if suggest and not (file or check or history):
        _suggest(connection, suggest)
        return
    if suggest or not file:
        raise PaynopayError("give a SOURCES file, or else --suggest TOPIC alone to draft one")
    sources = load_sources(file)
    mapper = Mapper(sources, Formats(connection), history=history)
    if check:
        _check(connection, mapper, count)
        return

    stop = stop_on_signals()
    start_logging()
    metrics = ConnectorMetrics(sources)
    endpoint = Endpoint(metrics_host, metrics_port, metrics.registry, CONNECTOR_PORT)
    log, subscription = prepare(connection, sources, partitions, session_seconds, history=history)
    new_consumer = partial(SourceConsumer, log, subscription)
    endpoint.worker = connector = Connector(new_consumer, mapper, sources, metrics, stop)
    keep_memory_warm()
    logger.info("writing to %s; metrics at %s/metrics", connection.topic("events"), endpoint.url)
    connector.run(None if history else partial(refuse_old_requests, connection, sources, mapper))
    results = Counter[str]()
    for (_, result), messages in metrics.messages.items():
        results[result] += messages
    told = ", ".join(f"{messages:,} {result}" for result, messages in results.items() if messages)
    logger.info("stopped, with %s", told or "no messages")
    if history and stop.is_set():
        raise PaynopayError("the history is not all read: run this again")


def _suggest(connection: "Connection", topic: str) -> None:
    from paynopay_engine.connect.formats import Formats
    from paynopay_engine.connect.preview import last_messages
    from paynopay_engine.connect.suggestion import suggest
    from paynopay_engine.servers.kafka.source_reader import SourceReader

    with closing(SourceReader(connection)) as reader:
        messages = last_messages(reader, topic, _TO_DRAFT_FROM)
    print(suggest(topic, messages, Formats(connection)), end="")


def _check(connection: "Connection", mapper: "Mapper", count: int) -> None:
    from paynopay_engine.connect.preview import described, last_messages, next_messages
    from paynopay_engine.servers.kafka.source_reader import SourceReader

    shown = failed = 0
    with closing(SourceReader(connection)) as reader:
        for topic in mapper.topics:
            if not (messages := next_messages(reader, topic, count)):
                messages = last_messages(reader, topic, count)
                note(
                    f"{topic} has nothing new, so these are its last"
                    if messages
                    else f"{topic} is empty"
                )
            for message in messages:
                mapped = mapper.map(message)
                shown, failed = shown + 1, failed + bool(mapped.unmapped)
                for line in described(mapped):
                    print(f"{topic} {message.partition}:{message.offset}  {escaped(line)}")
    if failed:
        raise PaynopayError(
            f"{failed:,} of {shown:,} messages would give no event. Nothing was written"
        )
    note(f"Checked {shown:,} messages. Nothing was written")

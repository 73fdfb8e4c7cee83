"""What a connector checks and makes before it joins its group."""

import logging
from collections import Counter
from contextlib import closing
from functools import partial

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.connect.sources import Sources
from paynopay_engine.stream.adapters.kafka.clients import patiently
from paynopay_engine.stream.adapters.kafka.connector_group import LIVE, Subscription, other_mode
from paynopay_engine.stream.adapters.kafka.log import KafkaLog
from paynopay_engine.stream.adapters.kafka.source_reader import SourceReader
from paynopay_engine.stream.connection import Connection

logger = logging.getLogger(__name__)


def prepare(
    connection: Connection,
    sources: Sources,
    partitions: int | None,
    session_seconds: float,
    *,
    history: bool,
) -> tuple[KafkaLog, Subscription]:
    """Make any of our topics that are missing, once the bank's are seen to be there."""
    if connection.live != connection:
        raise PaynopayError(f"{connection.name} is a shadow's name: give the live one")
    if own := {connection.topic("events"), connection.topic("unmapped")} & {*sources.topics}:
        raise PaynopayError(f"{min(own)} is where the connector writes, and cannot be a source")
    log = KafkaLog(connection)
    log.replicas(connection.topic("events"))  # this says best why Kafka cannot be reached
    with closing(SourceReader(connection)) as reader:
        places = reader.places(sources.topics)
        ends = reader.ends(places) if history else None
        noted = reader.noted(places) if history else {}
    if live := {topic for (topic, _), (_, note) in noted.items() if note == LIVE}:
        raise PaynopayError(
            f"{min(live)} has been read live, so --history would pass over requests that are"
            " waiting for a decision. To leave out old ones, set `decide_from`"
        )
    counts = Counter(topic for topic, _ in places)
    if sources.co_partitioned and len({*counts.values()}) > 1:
        found = ", ".join(f"{topic} has {count}" for topic, count in counts.items())
        raise PaynopayError(f"co_partitioned needs equal numbers of partitions: {found}")
    log.open(create=True, partitions=partitions)
    for problem in log.open_unmapped():
        logger.warning("%s", problem)
    subscription = Subscription(sources.topics, sources.co_partitioned, ends, session_seconds)
    if conflict := patiently(partial(other_mode, connection, subscription)):
        raise PaynopayError(conflict)
    return log, subscription

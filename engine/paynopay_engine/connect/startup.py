"""What a connector checks and makes before it joins its group."""

import logging
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from functools import partial

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import DebitRequest
from paynopay_engine.connect.mapper import Mapper
from paynopay_engine.connect.sources import Sources
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.clients import patiently
from paynopay_engine.servers.kafka.connector_group import (
    IN_HISTORY,
    LIVE,
    Subscription,
    other_mode,
)
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.source_reader import SourceReader

logger = logging.getLogger(__name__)

_OLD_SECONDS = 3_600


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
        topics = _topics_with_history(reader, sources.topics) if history else sources.topics
        ends = reader.ends(places) if history else None
    counts = Counter(topic for topic, _ in places)
    if sources.co_partitioned and len({*counts.values()}) > 1:
        found = ", ".join(f"{topic} has {count}" for topic, count in counts.items())
        raise PaynopayError(f"co_partitioned needs equal numbers of partitions: {found}")
    log.open(create=True, partitions=partitions)
    for problem in log.open_unmapped():
        logger.warning("%s", problem)
    subscription = Subscription(
        topics, sources.co_partitioned, ends, session_seconds, _as_noted(sources)
    )
    if conflict := patiently(partial(other_mode, connection, subscription)):
        raise PaynopayError(conflict)
    return log, subscription


def _topics_with_history(reader: SourceReader, topics: list[str]) -> list[str]:
    """Leave out those that have been read live, whose requests are waiting for a decision."""
    noted = reader.noted(reader.places(topics))
    live = {topic for (topic, _), (_, note) in noted.items() if note.mode == LIVE}
    if not (others := [topic for topic in topics if topic not in live]):
        raise PaynopayError(
            f"{min(live)} has been read live, so --history would pass over requests that are"
            " waiting for a decision. To leave out old ones, set `decide_from`"
        )
    return others


def refuse_old_requests(connection: Connection, sources: Sources, mapper: Mapper) -> None:
    """Raise if a topic that is new to us holds requests that the bank has long dealt with."""
    old = time.time() - _OLD_SECONDS
    with closing(SourceReader(connection)) as reader:
        noted = reader.noted(reader.places(sources.topics))
        # A `decide_from` that an earlier run had was not chosen with a new topic in mind.
        earlier = {note.decide_from for _, note in noted.values()}
        if sources.decide_from and _as_noted(sources) not in earlier:
            return
        asking = {one.topic for one in sources.source if one.type == "debit_request"}
        # A topic that a note names, and that has no offsets, was made anew. That has its own error.
        known = {topic for topic, _ in noted}
        known |= {topic for topic in asking if any(note.names(topic) for _, note in noted.values())}
        places = reader.places(asking)
        noted = {place: noted[place] for place in places if place in noted}
        unread = {at: span for at, span in reader.spans(places).items() if at[0] not in known}
        left = {at: offset for at, (offset, note) in noted.items() if note.mode == IN_HISTORY}
        unread |= {at: range(left[at], end) for at, end in reader.ends(left).items()}
        for message in reader.read(unread):
            events = (event for event, _ in mapper.map(message).events)
            times = [one.time.timestamp() for one in events if isinstance(one, DebitRequest)]
            if (first := min([message.written_at, *times])) < old:
                now, then = (datetime.fromtimestamp(at, UTC) for at in (time.time(), max(0, first)))
                raise PaynopayError(
                    f"{message.topic} goes back to {then:%Y-%m-%d %H:%M} UTC, and its old requests"
                    " would be decided and charged now. Nothing was read. Say which to decide:\n"
                    f"  put decide_from = {now:%Y-%m-%dT%H:%M:%SZ} at the top of the sources file,"
                    " in place of any that is there, or an earlier time to decide those since;\n"
                    "  or first run `paynopay connect` with --history, which decides none"
                )


def _as_noted(sources: Sources) -> str:
    return sources.decide_from.isoformat() if sources.decide_from else ""

"""Reads any topic from outside the connector's group, and commits nothing."""

from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from confluent_kafka import OFFSET_BEGINNING, OFFSET_END, KafkaError, Message, TopicPartition

from paynopay_contracts.errors import did_you_mean
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.clients import (
    TIMEOUT_SECONDS,
    MovingError,
    failure,
    patiently,
    translate_errors,
)
from paynopay_engine.servers.kafka.connector_group import Note, connector_group
from paynopay_engine.servers.kafka.reader import standalone_consumer
from paynopay_engine.servers.log import MissingTopicError, Patience
from paynopay_engine.servers.source_messages import Place, SourceMessage

_ASKING = "reading the sources' offsets"


def as_source_message(record: Message) -> SourceMessage:
    try:
        headers, headers_lost = record.headers() or (), False
    except SystemError:  # the client's word for a header whose name is not UTF-8
        headers, headers_lost = (), True
    return SourceMessage(
        record.topic(),  # type: ignore[arg-type]
        record.partition(),  # type: ignore[arg-type]
        record.offset(),  # type: ignore[arg-type]
        record.timestamp()[1] / 1000,
        record.key(),
        record.value(),
        headers,  # type: ignore[arg-type]
        headers_lost,
    )


class SourceReader:
    def __init__(self, connection: Connection) -> None:
        self._kafka = connection.kafka
        own = {"group.id": connector_group(connection), "enable.partition.eof": True}
        self._consumer = standalone_consumer(connection, own | {"log_level": 2})

    def places(self, topics: Iterable[str]) -> list[Place]:
        """List the topics' partitions. Raises MissingTopicError."""
        return [(topic, number) for topic in topics for number in range(self._count(topic))]

    def spans(self, places: Iterable[Place]) -> dict[Place, range]:
        """Give the offsets that each partition holds, short of any open transaction."""
        starts = patiently(partial(self._offsets, list(places), OFFSET_BEGINNING))
        return {place: range(starts[place], end) for place, end in self.ends(starts).items()}

    def ends(self, places: Iterable[Place]) -> dict[Place, int]:
        return patiently(partial(self._offsets, list(places), OFFSET_END))

    def committed(self, places: Iterable[Place]) -> dict[Place, int]:
        return {place: offset for place, (offset, _) in self.noted(places).items()}

    def noted(self, places: Iterable[Place]) -> dict[Place, tuple[int, Note]]:
        """Give the connector's offsets with their notes. This waits out an open transaction."""
        with translate_errors("reading the connector's offsets"):
            asked = [TopicPartition(*place) for place in places]
            found = self._consumer.committed(asked, timeout=3 * TIMEOUT_SECONDS)
        for one in found:
            if one.error:
                raise failure(one.error, "reading the connector's offsets")
        return {
            (it.topic, it.partition): (it.offset, Note.read(it.metadata))
            for it in found
            if it.offset >= 0
        }

    def read(self, spans: Mapping[Place, range]) -> Iterator[SourceMessage]:
        """Yield the committed messages at these offsets, each partition's in order."""
        ends = {place: span.stop for place, span in spans.items() if span}
        with translate_errors("reading"):
            self._consumer.assign([TopicPartition(*place, spans[place].start) for place in ends])
        patience = Patience(", ".join(sorted({topic for topic, _ in ends})))
        while ends:
            with translate_errors("reading"):
                records = self._consumer.consume(500, 0.02)
            patience.check(bool(records))
            for record in records:
                place, error = (record.topic() or "", record.partition() or 0), record.error()
                if error and error.code() != KafkaError._PARTITION_EOF:
                    raise failure(error, f"reading {place[0]}")
                offset = record.offset() or 0
                if not error and offset < ends.get(place, 0):
                    yield as_source_message(record)
                if error or offset + 1 >= ends.get(place, 0):
                    ends.pop(place, None)

    def close(self) -> None:
        self._consumer.close()

    def _offsets(self, places: list[Place], which: int) -> dict[Place, int]:
        asked = [TopicPartition(*place, which) for place in places]
        with translate_errors(_ASKING):
            found = self._consumer.offsets_for_times(asked, TIMEOUT_SECONDS) if asked else []
        for one in found:
            if one.error:
                raise failure(one.error, _ASKING)
            if one.offset < 0:
                raise MovingError(f"Kafka: {_ASKING} failed: a leader gave no answer")
        return {(one.topic, one.partition): one.offset for one in found}

    def _count(self, topic: str) -> int:
        with translate_errors(f"reaching {self._kafka}"):
            found = self._consumer.list_topics(topic, TIMEOUT_SECONDS).topics[topic]
            if found.error and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                others = self._consumer.list_topics(timeout=TIMEOUT_SECONDS).topics
                raise MissingTopicError(f"there is no topic {topic}.{did_you_mean(topic, others)}")
        if found.error and not found.partitions:
            raise failure(found.error, f"describing {topic}")
        return len(found.partitions)

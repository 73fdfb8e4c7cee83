"""Reads any topic from outside the connector's group, and commits nothing."""

from collections.abc import Iterable, Iterator, Mapping

from confluent_kafka import KafkaError, Message, TopicPartition

from paynopay_contracts.errors import did_you_mean
from paynopay_engine.stream.adapters.kafka.clients import (
    TIMEOUT_SECONDS,
    failure,
    patiently,
    translate_errors,
)
from paynopay_engine.stream.adapters.kafka.reader import standalone_consumer
from paynopay_engine.stream.connection import Connection
from paynopay_engine.stream.log import LogError, MissingTopicError, Patience
from paynopay_engine.stream.source_messages import Place, SourceMessage


def connector_group(connection: Connection) -> str:
    return f"{connection.name}.connect"


def as_source_message(record: Message) -> SourceMessage:
    return SourceMessage(
        record.topic(),  # type: ignore[arg-type]
        record.partition(),  # type: ignore[arg-type]
        record.offset(),  # type: ignore[arg-type]
        record.timestamp()[1] / 1000,
        record.key(),
        record.value(),
        record.headers() or (),  # type: ignore[arg-type]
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
        return {place: patiently(lambda at=place: self._span(at)) for place in places}  # type: ignore[misc]

    def committed(self, places: Iterable[Place]) -> dict[Place, int]:
        """Give the connector's offsets, where it has any. This waits out an open transaction."""
        with translate_errors("reading the connector's offsets"):
            asked = [TopicPartition(*place) for place in places]
            found = self._consumer.committed(asked, timeout=3 * TIMEOUT_SECONDS)
        for one in found:
            if one.error:
                raise failure(one.error, "reading the connector's offsets")
        return {(one.topic, one.partition): one.offset for one in found if one.offset >= 0}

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

    def _span(self, place: Place) -> range:
        with translate_errors(f"reading the offsets of {place[0]}"):
            found = self._consumer.get_watermark_offsets(TopicPartition(*place), TIMEOUT_SECONDS)
        if not found or min(found) < 0:
            raise LogError(f"Kafka: reading the offsets of {place[0]} failed: no answer")
        return range(*found)

    def _count(self, topic: str) -> int:
        with translate_errors(f"reaching {self._kafka}"):
            found = self._consumer.list_topics(topic, TIMEOUT_SECONDS).topics[topic]
            if found.error and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                others = self._consumer.list_topics(timeout=TIMEOUT_SECONDS).topics
                raise MissingTopicError(f"there is no topic {topic}.{did_you_mean(topic, others)}")
        if found.error and not found.partitions:
            raise failure(found.error, f"describing {topic}")
        return len(found.partitions)

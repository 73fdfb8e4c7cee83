"""The three topics: making and checking them, and reading them from outside the group.

A broker that is shutting down can answer that the cluster has no brokers, and a librdkafka client
that hears this never connects again. So no client is kept once it has failed or gone quiet.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Literal

from confluent_kafka import (
    Consumer,
    ConsumerGroupState,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, ConfigResource, NewTopic, OffsetSpec, ResourceType

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.stream.adapters.kafka.clients import (
    CONSUMER,
    TIMEOUT_SECONDS,
    Settings,
    as_message,
    client_settings,
    failure,
    translate_errors,
)
from paynopay_engine.stream.connection import Connection
from paynopay_engine.stream.log import (
    TOPICS,
    LogError,
    LogIdentity,
    Message,
    MissingTopicError,
    Topic,
)

DEFAULT_PARTITIONS = 8
_TOPIC_SETTINGS = {
    "cleanup.policy": "delete",
    "retention.ms": "-1",
    "retention.bytes": "-1",
    "message.timestamp.type": "LogAppendTime",
}
_NOT_YET = {
    KafkaError.UNSTABLE_OFFSET_COMMIT,
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError._TIMED_OUT,
}


def standalone_consumer(connection: Connection, settings: Settings) -> Consumer:
    """A consumer that names the group, as it must, but never joins it or commits."""
    own = {"group.id": connection.name, "retry.backoff.ms": 10}
    return Consumer(client_settings(connection) | CONSUMER | own | settings)


def _check_count(partitions: int, noted: set[str | None]) -> None:
    if others := {note for note in noted if note and note.isdigit()} - {str(partitions)}:
        raise PaynopayError(
            f"the state is for {min(others)} partitions and the events topic now has {partitions}."
            " Adding partitions moves accounts: start again under a new --name."
        )


class KafkaLog:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.partitions = 0  # until `open`
        self.shadow = connection.live != connection
        self._last_error: KafkaError | None = None
        self._unanswered_since: float | None = None
        self._admin.poll(0)  # making the client now shows at once if its settings are wrong

    def open(self, *, create: bool, partitions: int | None = None) -> "KafkaLog":
        """Check the topics, first making those that are missing if asked to."""
        counts = self._partition_counts(TOPICS)
        missing = [topic for topic in TOPICS if topic not in counts]
        if missing and not create:
            name = self.connection.topic(missing[0])
            raise MissingTopicError(f"there is no topic {name}: is --name right?")
        if missing:
            self._create(missing, max(counts.values(), default=partitions or DEFAULT_PARTITIONS))
            counts = self._await_topics()
        if len(set(counts.values())) > 1 or partitions not in (None, counts["events"]):
            found = ", ".join(f"{self.connection.topic(t)} has {n}" for t, n in counts.items())
            raise PaynopayError(
                f"the topics need {partitions or 'equal numbers of'} partitions: {found}."
                " Adding partitions moves accounts: start again under a new --name."
            )
        self.partitions = counts["events"]
        return self

    def refuse_unsafe(self) -> None:
        resources = [ConfigResource(ResourceType.TOPIC, self.connection.topic(t)) for t in TOPICS]
        with translate_errors("reading the topics' settings"):
            answers = self._admin.describe_configs(resources, request_timeout=TIMEOUT_SECONDS)
            for resource, answer in answers.items():
                if "compact" in answer.result()["cleanup.policy"].value:
                    raise PaynopayError(
                        f"{resource.name} is compacted, which keeps one message an account:"
                        " set its cleanup.policy to delete"
                    )

    def check_partitions_unchanged(self) -> None:
        """Raise if partitions were added. This needs no Redis: each offset notes the count."""
        now = self._partition_counts(["events"]).get("events", self.partitions)
        places = [
            TopicPartition(self.connection.topic("events"), n) for n in range(self.partitions)
        ]
        with self._asking("reading the group's offsets"):
            offsets = self._last_offsets.committed(places, timeout=TIMEOUT_SECONDS)
        _check_count(now, {str(self.partitions), *(offset.metadata for offset in offsets)})

    def identity(self) -> LogIdentity:
        names = {topic: self.connection.topic(topic) for topic in TOPICS}
        with self._asking("describing the topics"):
            asked = TopicCollection(list(names.values()))
            answers = self._admin.describe_topics(asked, request_timeout=TIMEOUT_SECONDS)
            ids = {topic: str(answers[name].result().topic_id) for topic, name in names.items()}
            cluster = self._admin.list_topics(names["events"], timeout=TIMEOUT_SECONDS).cluster_id
        return LogIdentity(cluster or "", ids)

    def retention_seconds(self) -> dict[Topic, float | None]:
        """Ask for how long each topic keeps a message, where None is for ever."""
        asked = {t: ConfigResource(ResourceType.TOPIC, self.connection.topic(t)) for t in TOPICS}
        with self._asking("reading the topics' settings"):
            answers = self._admin.describe_configs(
                [*asked.values()], request_timeout=TIMEOUT_SECONDS
            )
            found = {
                t: int(answers[one].result()["retention.ms"].value) for t, one in asked.items()
            }
        return {topic: None if ms < 0 else ms / 1000 for topic, ms in found.items()}

    def has_workers(self, timeout_seconds: float = TIMEOUT_SECONDS) -> bool:
        with self._asking("listing the groups"):
            groups = self._admin.list_consumer_groups(request_timeout=timeout_seconds).result()
        for error in groups.errors:
            raise failure(error, "listing the groups")
        idle = (ConsumerGroupState.EMPTY, ConsumerGroupState.DEAD)
        return any(g.group_id == self.connection.name and g.state not in idle for g in groups.valid)

    def spans(self, partition: int) -> dict[Topic, range]:
        starts = self._offsets(partition, OffsetSpec.earliest())
        ends = self._offsets(partition, OffsetSpec.latest())
        return {topic: range(starts[topic], ends[topic]) for topic in TOPICS}

    def committed(self, partition: int) -> int | Literal["pending"] | None:
        place = TopicPartition(self.connection.topic("events"), partition)
        with self._asking("reading the group's offset"):
            try:
                (found,) = self._stable_offsets.committed([place], timeout=0.25)
            except KafkaException as error:
                if error.args[0].code() not in _NOT_YET:
                    raise
                # It keeps asking for a group that it may not see, and says so only when polled.
                while (said := self._stable_offsets.poll(0)) is not None:
                    if (cause := said.error()) and cause.code() not in _NOT_YET:
                        raise failure(cause, "reading the group's offset") from None
                # The client retries an unstable offset by itself, so this looks like silence.
                self._unanswered_since = self._unanswered_since or time.monotonic()
                if time.monotonic() - self._unanswered_since > TIMEOUT_SECONDS:
                    self.close()
                return "pending"
        self._unanswered_since = None
        if found.error:
            if found.error.code() in _NOT_YET:
                return "pending"
            raise failure(found.error, "reading the group's offset")
        _check_count(self.partitions, {found.metadata})
        return found.offset if found.offset >= 0 else None

    def reader(self, topic: Topic, partition: int, start: int) -> "KafkaReader":
        return KafkaReader(self.connection, topic, partition, start)

    @contextmanager
    def _asking(self, doing: str) -> Iterator[None]:
        try:
            with translate_errors(doing):
                yield
        except LogError:
            self.close()
            raise

    def close(self) -> None:
        """Let the clients go. The next question makes new ones."""
        self._unanswered_since = None
        for client in ("_admin", "_stable_offsets", "_last_offsets"):
            vars(self).pop(client, None)

    @cached_property
    def _admin(self) -> AdminClient:
        settings: Settings = client_settings(self.connection) | {"error_cb": self._note_error}
        with translate_errors("setting up"):
            return AdminClient(settings)

    # Consumers that never join read the group's offsets: the admin client's call for that can
    # crash the process while the coordinator is loading.
    @cached_property
    def _stable_offsets(self) -> Consumer:
        return standalone_consumer(self.connection, {})

    @cached_property
    def _last_offsets(self) -> Consumer:
        return standalone_consumer(self.connection, {"isolation.level": "read_uncommitted"})

    def _offsets(self, partition: int, which: OffsetSpec) -> dict[Topic, int]:
        asked = {t: TopicPartition(self.connection.topic(t), partition) for t in TOPICS}
        with self._asking("reading the topics' offsets"):
            answers = self._admin.list_offsets(
                dict.fromkeys(asked.values(), which),
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=TIMEOUT_SECONDS,
            )
            return {topic: answers[place].result().offset for topic, place in asked.items()}

    def _partition_counts(self, topics: tuple[Topic, ...] | list[Topic]) -> dict[Topic, int]:
        counts = {}
        for topic in topics:
            name = self.connection.topic(topic)
            try:
                found = self._admin.list_topics(name, timeout=TIMEOUT_SECONDS).topics[name]
            except KafkaException as error:
                self._admin.poll(0)
                cause = (self._last_error or error.args[0]).str()
                self.close()
                raise LogError(f"cannot reach Kafka at {self.connection.kafka}: {cause}") from None
            if found.partitions:
                counts[topic] = len(found.partitions)
            elif found.error and found.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise failure(found.error, f"describing {name}")
        return counts

    def _create(self, topics: list[Topic], partitions: int) -> None:
        new = [
            NewTopic(self.connection.topic(t), partitions, config=_TOPIC_SETTINGS) for t in topics
        ]
        for name, answer in self._admin.create_topics(new, request_timeout=30).items():
            error = answer.exception()
            if error and error.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                raise failure(error.args[0], f"creating {name}")

    def _await_topics(self) -> dict[Topic, int]:
        for _ in range(10 * TIMEOUT_SECONDS):
            counts = self._partition_counts(TOPICS)
            if len(counts) == len(TOPICS):
                return counts
            time.sleep(0.1)
        raise LogError("Kafka has not yet made the topics")

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # the one before it says why
            self._last_error = error


class KafkaReader:
    def __init__(self, connection: Connection, topic: Topic, partition: int, start: int) -> None:
        self.position = start
        self._connection, self._place = connection, (connection.topic(topic), partition)
        self._doing = f"reading {connection.topic(topic)}"
        self._connect()

    def read(self, limit: int) -> list[Message]:
        messages = []
        with translate_errors(self._doing):
            first = self._consumer.poll(0.01)
            records = [] if first is None else [first, *self._consumer.consume(limit - 1, 0)]
        if records:
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > TIMEOUT_SECONDS:
            self.close()
            self._connect()
        for record in records:
            error = record.error()
            if error is None:
                messages.append(as_message(record))
                self.position = messages[-1][0] + 1
            elif error.code() == KafkaError._PARTITION_EOF:
                self.position = max(self.position, record.offset() or 0)
            else:
                raise failure(error, self._doing)
        return messages

    def close(self) -> None:
        self._consumer.close()

    def _connect(self) -> None:
        self._consumer = standalone_consumer(self._connection, {"enable.partition.eof": True})
        self._consumer.assign([TopicPartition(*self._place, self.position)])
        self._heard_at = time.monotonic()

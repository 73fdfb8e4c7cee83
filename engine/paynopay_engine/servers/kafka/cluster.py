"""The clients that ask the brokers about topics, settings and offsets.

A broker that is shutting down can answer that the cluster has no brokers, and a librdkafka client
that hears this never connects again. So no client is kept once it has failed or gone quiet.
"""

import logging
import time
from collections.abc import Iterator, Sequence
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
from confluent_kafka.admin import (
    AdminClient,
    ConfigEntry,
    ConfigResource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.clients import (
    TIMEOUT_SECONDS,
    Settings,
    client_settings,
    failure,
    translate_errors,
)
from paynopay_engine.servers.kafka.reader import standalone_consumer
from paynopay_engine.servers.log import (
    LogError,
    LogIdentity,
    Topic,
)

_NOT_YET = {
    KafkaError.UNSTABLE_OFFSET_COMMIT,
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError._TIMED_OUT,
}
_SETTING_REFUSED = {KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG}
# Managed services keep these to themselves: some the first, and MSK Serverless both.
_SERVICE_SETTINGS = ("unclean.leader.election.enable", "min.insync.replicas")

logger = logging.getLogger(__name__)


class Cluster:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._last_error: KafkaError | None = None
        self._unanswered_since: float | None = None
        self._admin.poll(0)  # making the client now shows at once if its settings are wrong

    def replicas(self, name: str) -> list[list[int]]:
        """Return the brokers that hold each partition of any topic, or none if it is missing."""
        try:
            found = self._admin.list_topics(name, timeout=TIMEOUT_SECONDS).topics[name]
        except KafkaException as error:
            self._admin.poll(0)
            cause = (self._last_error or error.args[0]).str()
            self.close()
            raise LogError(f"cannot reach Kafka at {self.connection.kafka}: {cause}") from None
        missing = found.error and found.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART
        if found.error and not found.partitions and not missing:
            raise failure(found.error, f"describing {name}")
        return [found.partitions[number].replicas for number in sorted(found.partitions)]

    def brokers(self) -> list[int]:
        with self._asking("listing the brokers"):
            events = self.connection.topic("events")
            return sorted(self._admin.list_topics(events, timeout=TIMEOUT_SECONDS).brokers)

    def settings(self, kind: ResourceType, name: str) -> list[ConfigEntry]:
        resource = ConfigResource(kind, name)
        with self._asking(f"reading the settings of {kind.name.lower()} {name}"):
            answers = self._admin.describe_configs([resource], request_timeout=TIMEOUT_SECONDS)
            return list(answers[resource].result().values())

    def identity(self, topics: Sequence[Topic]) -> LogIdentity:
        names = {topic: self.connection.topic(topic) for topic in topics}
        ids = self.topic_ids(list(names.values()))
        with self._asking("describing the topics"):
            cluster = self._admin.list_topics(names["events"], timeout=TIMEOUT_SECONDS).cluster_id
        return LogIdentity(cluster or "", {topic: ids[name] for topic, name in names.items()})

    def topic_ids(self, names: Sequence[str]) -> dict[str, str]:
        with self._asking("describing the topics"):
            asked = TopicCollection(list(names))
            answers = self._admin.describe_topics(asked, request_timeout=TIMEOUT_SECONDS)
            return {name: str(answers[name].result().topic_id) for name in names}

    def has_workers(self, timeout_seconds: float = TIMEOUT_SECONDS) -> bool:
        with self._asking("listing the groups"):
            groups = self._admin.list_consumer_groups(request_timeout=timeout_seconds).result()
        for error in groups.errors:
            raise failure(error, "listing the groups")
        idle = (ConsumerGroupState.EMPTY, ConsumerGroupState.DEAD)
        return any(g.group_id == self.connection.name and g.state not in idle for g in groups.valid)

    def offsets(self, places: Sequence[tuple[Topic, int]], which: OffsetSpec) -> list[int]:
        asked = [TopicPartition(self.connection.topic(topic), n) for topic, n in places]
        with self._asking("reading the topics' offsets"):
            answers = self._admin.list_offsets(
                dict.fromkeys(asked, which),
                isolation_level=IsolationLevel.READ_UNCOMMITTED,
                request_timeout=TIMEOUT_SECONDS,
            )
            offsets: list[int] = [answers[place].result().offset for place in asked]
            # For a leader that is gone, librdkafka gives no error but the offset -1001.
            if min(offsets) < -1:  # which is for a time with no message after it
                raise LogError("Kafka: reading the topics' offsets failed: a leader gave no answer")
            return offsets

    def group_offsets(self, partitions: int) -> list[TopicPartition]:
        places = [TopicPartition(self.connection.topic("events"), n) for n in range(partitions)]
        with self._asking("reading the group's offsets"):
            return self._last_offsets.committed(places, timeout=TIMEOUT_SECONDS)

    def stable_offset(self, partition: int) -> TopicPartition | Literal["pending"]:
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
        return found

    def create(self, new: list[NewTopic]) -> None:
        """Make topics, leaving to the brokers any of `_SERVICE_SETTINGS` that they refuse.

        A worker checks the values that the topics then have, as it does for any others.
        """
        errors = self._create(new)
        for key in _SERVICE_SETTINGS:
            refused = [t for t in new if t.topic in errors]
            if not refused or any(e.code() not in _SETTING_REFUSED for e in errors.values()):
                break
            logger.info("Kafka refused a new topic's settings, so trying without %s", key)
            for topic in refused:
                topic.config = {k: v for k, v in (topic.config or {}).items() if k != key}
            errors = self._create(refused)
        for name, error in errors.items():
            raise failure(error, f"creating {name}")

    def close(self) -> None:
        """Let the clients go. The next question makes new ones."""
        self._unanswered_since = None
        for client in ("_admin", "_stable_offsets", "_last_offsets"):
            vars(self).pop(client, None)

    def _create(self, new: list[NewTopic]) -> dict[str, KafkaError]:
        answers = self._admin.create_topics(new, request_timeout=30)
        errors = {name: e.args[0] for name, answer in answers.items() if (e := answer.exception())}
        return {
            name: e for name, e in errors.items() if e.code() != KafkaError.TOPIC_ALREADY_EXISTS
        }

    @contextmanager
    def _asking(self, doing: str) -> Iterator[None]:
        try:
            with translate_errors(doing):
                yield
        except LogError:
            self.close()
            raise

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

    def _note_error(self, error: KafkaError) -> None:
        if error.code() != KafkaError._ALL_BROKERS_DOWN:  # the one before it says why
            self._last_error = error

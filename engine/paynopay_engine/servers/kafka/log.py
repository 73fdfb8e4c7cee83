"""A deployment's topics: making and checking them, and where each stands."""

import logging
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import Literal

from confluent_kafka import (
    TopicPartition,
)
from confluent_kafka.admin import (
    ConfigSource,
    NewTopic,
    OffsetSpec,
    ResourceType,
)

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.clients import (
    TIMEOUT_SECONDS,
    patiently,
)
from paynopay_engine.servers.kafka.cluster import Cluster
from paynopay_engine.servers.kafka.direct import DirectProducer
from paynopay_engine.servers.kafka.offset_notes import check_count, note_for, noted_place
from paynopay_engine.servers.kafka.reader import KafkaReader
from paynopay_engine.servers.kafka.topics import (
    DEFAULT_PARTITIONS,
    TopicDescription,
    create_command,
    is_compacted,
    one_partition,
    problems_of,
    replication_factor,
    safe_settings,
    topic_to_make,
)
from paynopay_engine.servers.log import (
    ADDED_PARTITIONS,
    FIRST_TOPICS,
    OUTPUTS,
    RELEASE_TOPICS,
    TOPICS,
    Committed,
    DeniedError,
    LaterTopic,
    LogError,
    LogIdentity,
    MissingTopicError,
    ReleaseTopic,
    Topic,
)

logger = logging.getLogger(__name__)

_RUNBOOK = "docs/operations/runbook.md#a-worker-that-will-not-start"


class KafkaLog:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.partitions = 0  # until `open`
        self.has_replies = False  # until `open_replies`
        self._has_charges = False  # as far as we have seen
        self._given_count: int | None = None
        self.shadow = connection.live != connection
        self._cluster = Cluster(connection)

    def __reduce__(self) -> tuple[object, ...]:
        return KafkaLog, (self.connection,), {"partitions": self.partitions}

    def open(
        self, *, create: bool, partitions: int | None = None, again: bool = False
    ) -> "KafkaLog":
        """Check the topics, first making those that are missing if asked to.

        One that is missing from a deployment that has run was deleted, and is made only `again`.
        """
        self._given_count = partitions
        counts = self._partition_counts(FIRST_TOPICS)
        if create and not again and 0 < len(counts) < len(FIRST_TOPICS):
            has_run = self._has_run(counts)
            counts = self._partition_counts(FIRST_TOPICS)  # another worker may have just made them
            self._refuse_to_complete(counts, has_run)
        missing = [topic for topic in FIRST_TOPICS if topic not in counts]
        if missing and not create:
            name = self.connection.topic(missing[0])
            raise MissingTopicError(f"there is no topic {name}: is --name right?")
        self._check_equal(counts, partitions)
        if missing:
            count = max(counts.values(), default=partitions or DEFAULT_PARTITIONS)
            if not (self.shadow or again):
                self._create(["answers"], count)  # first: workers start when the others are there
                with suppress(DeniedError):  # whoever needs one of these says so
                    self._create([*RELEASE_TOPICS, "replies"], 1)
            if not again:
                self._create(["charges"], count)
            self._create(missing, count)
            counts = patiently(self._served_counts, LogError)
            self._check_equal(counts, partitions)
        self.partitions = counts["events"]
        return self

    def open_output(self, topic: LaterTopic) -> None:
        """Make a topic that earlier releases lacked, or raise with the command that does."""
        try:
            self._open_topic(topic, self.partitions)
        except LogError:
            raise
        except PaynopayError as denied:
            how = topic_to_make(
                self.connection, topic, 0, self.partitions, len(self._cluster.brokers())
            )
            raise PaynopayError(
                f"{denied}\nWorkers need their grants on it, or else {how}"
            ) from None
        if problem := self.output_problem(topic):
            raise PaynopayError(problem)

    def open_replies(self) -> None:
        self._open_single("replies", "The API needs")
        self.has_replies = True

    def open_release_topics(self, topics: Iterable[ReleaseTopic] = RELEASE_TOPICS) -> None:
        for topic in topics:
            self._open_single(topic, "Workers need")

    def open_unmapped(self) -> list[str]:
        """Make the connector's dead-letter topic if it is missing, and say what is unsafe in it."""
        self._open_topic("unmapped", 1)
        return self._problems(self._describe(["unmapped"]))["unmapped"]

    def refuse_unsafe(self) -> None:
        """Refuse unsafe topics to a new deployment. One that has run is warned, and goes on."""
        topics = self._describe()
        problems = self._problems(topics)
        stopping = {topic for topic in topics if is_compacted(topics[topic])}
        if any(problems.values()) and not self._has_run(
            dict.fromkeys(FIRST_TOPICS, self.partitions)
        ):
            stopping.update(OUTPUTS if self.shadow else topics)  # a shadow only borrows the events
        refusals = [problem for t in topics if t in stopping for problem in problems[t]]
        if refusals and self._one_partition_by_accident(topics):
            refusals.insert(0, one_partition(self.connection, [t.name for t in topics.values()]))
        if refusals:
            raise PaynopayError(
                "\n".join(["the topics are not safe. See docs/operations/kafka.md", *refusals])
            )
        for problem in chain.from_iterable(problems.values()):
            logger.warning("%s", problem)

    def problems(self) -> dict[Topic, list[str]]:
        """Say what is unsafe about each topic, and how to mend it."""
        return self._problems(self._describe())

    def broker_settings(self) -> dict[int, dict[str, str]]:
        """Ask each broker that is up. This needs DescribeConfigs on the cluster."""
        found = {
            id_: self._cluster.settings(ResourceType.BROKER, str(id_))
            for id_ in self._cluster.brokers()
        }
        return {id_: {e.name: e.value or "" for e in entries} for id_, entries in found.items()}

    def replicas(self, name: str) -> list[list[int]]:
        return self._cluster.replicas(name)

    def has(self, topic: Topic) -> bool:
        return bool(self.replicas(self.connection.topic(topic)))

    def identity(self) -> LogIdentity:
        return self._cluster.identity(self._state_topics())

    def topic_ids(self, names: Sequence[str]) -> dict[str, str]:
        return self._cluster.topic_ids(names)

    def has_workers(self, timeout_seconds: float = TIMEOUT_SECONDS) -> bool:
        return self._cluster.has_workers(timeout_seconds)

    def check_partitions_unchanged(self) -> None:
        """Raise if partitions were added. This needs no Redis: each offset notes the count."""
        now = self._partition_counts(["events"]).get("events", self.partitions)
        offsets = self._cluster.group_offsets(self.partitions)
        check_count(now, {str(self.partitions), *(offset.metadata for offset in offsets)})

    def retention_seconds(self) -> dict[Topic, float | None]:
        """Ask how long each topic keeps an account's messages, where None is for ever."""
        topics = self._describe(self._with_accounts())
        found = {topic: int(one.settings["retention.ms"]) for topic, one in topics.items()}
        return {topic: None if ms < 0 else ms / 1000 for topic, ms in found.items()}

    def spans(self, partition: int) -> dict[Topic, range]:
        topics = self._state_topics()
        starts, ends = self._bounds([(topic, partition) for topic in topics])
        found = zip(topics, map(range, starts, ends), strict=True)
        return dict.fromkeys(TOPICS, range(0)) | dict(found)

    def span(self, topic: Topic, partition: int) -> range:
        if topic == "charges" and topic not in self._state_topics():
            return range(0)
        if topic == "bundles" and not self.has(topic):  # no worker from 0.13 on has run
            return range(0)
        starts, ends = self._bounds([(topic, partition)])
        return range(*starts, *ends)

    def span_since(self, topic: Topic, partition: int, since: float) -> range:
        """Give the offsets that a topic has taken from this time on."""
        span, which = (
            self.span(topic, partition),
            OffsetSpec.for_timestamp(max(0, int(since * 1000))),
        )
        (start,) = patiently(partial(self._cluster.offsets, [(topic, partition)], which))
        return range(span.stop if start < 0 else start, span.stop)

    def committed(self, partition: int) -> int | Literal["pending"] | None:
        if isinstance(found := self._cluster.stable_offset(partition), str):
            return found
        check_count(self.partitions, {found.metadata})
        return found.offset if found.offset >= 0 else None

    def to_commit(self, partition: int, place: Committed) -> TopicPartition:
        note = note_for(place, self.partitions)
        return TopicPartition(
            self.connection.topic("events"), partition, place.offset, metadata=note
        )

    def answers(self, partition: int) -> range | None:
        if self.shadow:
            return None
        if problem := self.output_problem("answers"):
            raise MissingTopicError(problem)
        return self.span("answers", partition)

    def output_problem(self, topic: LaterTopic) -> str | None:
        """Say why workers cannot use this topic, if they cannot, and how to mend that."""
        count = len(self.replicas(self.connection.topic(topic)))
        if count == self.partitions:
            return None
        return topic_to_make(
            self.connection, topic, count, self.partitions, len(self._cluster.brokers())
        )

    def last_committed(self, partition: int) -> Committed:
        return noted_place(self._cluster.group_offsets(self.partitions)[partition])

    def reader(self, topic: Topic, partition: int, start: int) -> KafkaReader:
        return KafkaReader(self.connection).move_to(topic, partition, start)

    def write(self, topic: ReleaseTopic, messages: Iterable[bytes]) -> None:
        with closing(DirectProducer(self.connection)) as producer:
            for message in messages:
                producer.send(topic, 0, [(None, message)])()

    def close(self) -> None:
        self._cluster.close()

    def _bounds(self, places: Sequence[tuple[Topic, int]]) -> tuple[list[int], list[int]]:
        starts = patiently(partial(self._cluster.offsets, places, OffsetSpec.earliest()))
        return starts, patiently(partial(self._cluster.offsets, places, OffsetSpec.latest()))

    def _ends(self, counts: dict[Topic, int]) -> list[int]:
        places = [(topic, number) for topic, count in counts.items() for number in range(count)]
        return self._cluster.offsets(places, OffsetSpec.latest()) if places else []

    def _has_run(self, counts: dict[Topic, int]) -> bool:
        if any(patiently(partial(self._ends, {t: counts[t] for t in OUTPUTS if t in counts}))):
            return True
        # Kafka forgets a group's offsets on a topic that is deleted.
        offsets = partial(self._cluster.group_offsets, counts.get("events", 0))
        return "events" in counts and any(place.offset >= 0 for place in patiently(offsets))

    def _partition_counts(self, topics: Iterable[Topic]) -> dict[Topic, int]:
        counts = {topic: len(self.replicas(self.connection.topic(topic))) for topic in topics}
        return {topic: count for topic, count in counts.items() if count}

    def _in_use(self) -> tuple[Topic, ...]:
        return (*self._with_accounts(), *filter(self.has, () if self.shadow else RELEASE_TOPICS))

    def _with_accounts(self) -> tuple[Topic, ...]:
        has_answers = not (self.shadow or self.output_problem("answers"))
        return (*self._state_topics(), "answers") if has_answers else self._state_topics()

    def _state_topics(self) -> tuple[Topic, ...]:
        self._has_charges = self._has_charges or not self.output_problem("charges")
        return TOPICS if self._has_charges else FIRST_TOPICS

    def _describe(self, topics: Sequence[Topic] = ()) -> dict[Topic, TopicDescription]:
        described = {}
        for topic in topics or self._in_use():
            name = self.connection.topic(topic)
            entries = self._cluster.settings(ResourceType.TOPIC, name)
            own = ConfigSource.DYNAMIC_TOPIC_CONFIG
            described[topic] = TopicDescription(
                name,
                self.replicas(name),
                {entry.name: entry.value for entry in entries if entry.value is not None},
                configured=any(ConfigSource(entry.source) == own for entry in entries),
            )
        return described

    def _problems(self, topics: dict[Topic, TopicDescription]) -> dict[Topic, list[str]]:
        brokers = self._cluster.brokers()
        return {t: problems_of(self.connection, one, brokers) for t, one in topics.items()}

    def _one_partition_by_accident(self, topics: dict[Topic, TopicDescription]) -> bool:
        chosen = self._given_count or self.shadow or self.partitions > 1
        return not chosen and not any(topics[topic].configured for topic in FIRST_TOPICS)

    def _refuse_to_complete(self, counts: dict[Topic, int], has_run: bool) -> None:
        """Raise if the topics that are missing must not be made to match those that exist."""
        missing = [self.connection.topic(topic) for topic in FIRST_TOPICS if topic not in counts]
        if missing and has_run:
            raise MissingTopicError(
                f"topic {missing[0]} was deleted: {self.connection.name} has run, and an empty"
                f" topic would hide what is lost. See {_RUNBOOK}"
            )
        single = [self.connection.topic(topic) for topic, count in counts.items() if count == 1]
        if missing and single and self._given_count != 1 and not self.shadow:
            raise PaynopayError(one_partition(self.connection, single))

    def _check_equal(self, counts: dict[Topic, int], wanted: int | None) -> None:
        if len({*counts.values(), *([wanted] if wanted else [])}) > 1:
            found = ", ".join(f"{self.connection.topic(t)} has {n}" for t, n in counts.items())
            raise PaynopayError(
                f"the topics need {wanted or 'equal numbers of'} partitions: {found}."
                f" {ADDED_PARTITIONS} If a broker made a deleted one again, see {_RUNBOOK}"
            )

    def _create(self, topics: list[Topic], partitions: int) -> None:
        replicas = replication_factor(self.connection, len(self._cluster.brokers()))
        new = [
            NewTopic(
                name, partitions, replicas, config=safe_settings(self.connection, name, replicas)
            )
            for name in map(self.connection.topic, topics)
        ]
        self._cluster.create(new)

    def _open_single(self, topic: Topic, who_needs: str) -> None:
        """Make a topic of one partition if it is missing, or raise with the command that does."""
        try:
            self._open_topic(topic, 1)
        except DeniedError as denied:
            how = create_command(self.connection, topic, 1, len(self._cluster.brokers()))
            name = self.connection.topic(topic)
            raise DeniedError(f"{denied}\n{who_needs} the topic {name}. To make it:{how}") from None

    def _open_topic(self, topic: Topic, partitions: int) -> None:
        if not self.has(topic):
            self._create([topic], partitions)
            patiently(partial(self._ends, {topic: partitions}), LogError)

    def _served_counts(self) -> dict[Topic, int]:
        """A broker lists a new topic before it answers for each partition."""
        counts = self._partition_counts(FIRST_TOPICS)
        if len(counts) < len(FIRST_TOPICS):
            raise LogError("Kafka has not yet made the topics")
        self._ends(counts)
        return counts

"""The connector's place in its group, and the transactions that commit its work."""

import time
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from math import inf

from confluent_kafka import (
    KafkaError,
    KafkaException,
    Message,
    TopicPartition,
)

from paynopay_contracts.decisions import encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.unmapped import Began
from paynopay_engine.servers.kafka.clients import (
    TIMEOUT_SECONDS,
    failure,
    member_settings,
    translate_errors,
)
from paynopay_engine.servers.kafka.connector_group import (
    AFTER_HISTORY,
    IN_HISTORY,
    LIVE,
    Note,
    Subscription,
    checksum,
    client_id,
    connector_group,
    has_offsets,
    other_mode,
    reset_command,
)
from paynopay_engine.servers.kafka.event_writer import EventWriter
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.member import GroupMember
from paynopay_engine.servers.kafka.source_reader import (
    SourceReader,
    as_source_message,
)
from paynopay_engine.servers.log import LogError
from paynopay_engine.servers.source_messages import NewestPosting, Passed, Place, SourceMessage
from paynopay_engine.servers.source_progress import Progress

_READING = "reading the sources"
_SILENCE_SECONDS = 3 * TIMEOUT_SECONDS
_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)
# Pausing a partition throws away what was fetched ahead.
_FETCH_AHEAD = {"queued.max.messages.kbytes": 2 * 1024, "max.partition.fetch.bytes": 256 * 1024}


class SourceConsumer:
    """Once it has raised LogError it is of no more use: close it, and make another."""

    def __init__(self, log: KafkaLog, subscription: Subscription) -> None:
        self._log, self._subscription = log, subscription
        self._group = connector_group(log.connection)
        self._checksums = ",".join(map(checksum, subscription.topics))
        self._topic_ids: dict[str, str] = {}
        self._identified_at = 0.0
        own = {"group.id": self._group, "client.id": client_id(log.connection, subscription)}
        settings = member_settings(log.connection, subscription.session_seconds, _FETCH_AHEAD)
        # Range gives one member the same partitions of every topic.
        own["partition.assignment.strategy"] = "range"
        self._member = GroupMember(settings | own, "connector")
        self._consumer = self._member.consumer
        self.joined = False
        self.committed: dict[Place, int] = {}  # of the partitions that are ours
        self.newest_postings: dict[Place, NewestPosting] = {}  # kept with those offsets
        self._given: list[Place] | None = None
        self._writer: EventWriter | None = None
        self._reader = SourceReader(log.connection)  # ours would ask behind a fetch that waits
        self.progress, self._looked_at = Progress({}), 0.0
        self._fetched: set[Place] = set()
        self._paused: set[Place] = set()
        self._heard_at = time.monotonic()

    @property
    def finished(self) -> bool:
        """Whether the history that is ours has all been committed."""
        if (ends := self._subscription.ends) is None or not (self.joined and self.committed):
            return False
        return all(offset >= ends.get(place, 0) for place, offset in self.committed.items())

    @property
    def rebalances(self) -> int:
        return self._member.rebalances

    def join(self) -> None:
        self._member.join(self._subscription.topics, self._assigned, self._forget, self._forget)

    def poll(self, limit: int, wait_seconds: float) -> list[SourceMessage | Passed]:
        records = self._member.poll(limit, wait_seconds, _READING)
        if records or not self._is_behind():
            self._heard_at = time.monotonic()
        elif time.monotonic() - self._heard_at > _SILENCE_SECONDS:
            # A client that has lost its brokers for good looks like one with nothing to read.
            raise LogError("Kafka: the sources have messages, and none arrives")
        if self._given is not None:
            self._begin(self._given)
        return list(filter(None, map(self._taken, records)))

    def look(self, *, now: bool) -> None:
        """Ask the brokers where the partitions end, at least once a second.

        What the consumer has seen will not do: after a stall it lacks what was written meanwhile.
        """
        if not now and time.monotonic() - self._looked_at < 1:
            return
        progress, ends = self.progress, self._subscription.ends
        if not progress.positions:  # a standby too must notice that it has lost the brokers
            self._reader.places(self._subscription.topics[:1])
        elif time.monotonic() - self._identified_at >= 1:
            # A consumer would go on at its old offset, past the new topic's first messages.
            self._check_topic_ids(self._topic_ids.items())
        found = self._reader.ends(progress.positions) if ends is None else ends
        progress.look({place: found.get(place, 0) for place in progress.positions})
        self._looked_at = time.monotonic()
        # The client's own position passes markers too, but is an old one until it has fetched.
        with translate_errors("reading our position"):
            for one in self._consumer.position([TopicPartition(*at) for at in self._fetched]):
                place = one.topic, one.partition
                progress.positions[place] = max(progress.positions[place], one.offset)

    def lag(self, place: Place) -> int:
        return max(0, self.progress.ends[place] - self.committed[place])

    def pause(self, places: Collection[Place]) -> None:
        """Stop fetching these partitions, and go on with all others."""
        wanted = {*places, *filter(self._is_past_end, self.committed)}
        with translate_errors("pausing"):
            if stopping := wanted - self._paused:
                self._consumer.pause([TopicPartition(*place) for place in stopping])
            if going := self._paused - wanted:
                self._consumer.resume([TopicPartition(*place) for place in going])
        self._paused = wanted

    def commit(
        self,
        events: Iterable[tuple[str, bytes]],
        unmapped: Iterable[bytes],
        offsets: Mapping[Place, int],
    ) -> None:
        """Write and move on, all or nothing."""
        assert self._writer
        places = [TopicPartition(*at, to, self._note(at, to)) for at, to in offsets.items()]
        self._writer.commit(events, unmapped, (places, self._member.metadata()))
        self.committed.update(offsets)

    def close(self) -> None:
        if self._writer:
            self._writer.discard()
        with suppress(KafkaException):
            self._consumer.close()
        self._reader.close()

    def _note(self, place: Place, offset: int) -> str:
        mode = LIVE
        if (ends := self._subscription.ends) is not None:
            mode = IN_HISTORY if offset < ends.get(place, 0) else AFTER_HISTORY
        newest = ",".join(map(str, self.newest_postings.get(place, ())))
        own_id, decide_from = self._topic_ids[place[0]], self._subscription.decide_from
        return " ".join(Note(mode, own_id, self._checksums, decide_from, newest))

    def _check_topic_ids(self, known: Iterable[tuple[str, str]]) -> None:
        ids = self._log.topic_ids(self._subscription.topics)
        if remade := {topic for topic, own in known if own and own != ids[topic]}:
            raise self._remade(remade)
        self._topic_ids, self._identified_at = ids, time.monotonic()

    def _taken(self, record: Message) -> SourceMessage | Passed | None:
        message, error = as_source_message(record), record.error()
        place, ends = (message.topic, message.partition), self._subscription.ends
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise self._lost(place) if error.code() in _OUT_OF_RANGE else failure(error, _READING)
        end = inf if ends is None else ends.get(place, 0)
        if not error and message.offset < end:
            self.progress.positions[place] = message.offset + 1
            self._fetched.add(place)
            return message
        # Without this, an offset that is committed before a last marker would one day be gone.
        offset = self.progress.positions[place] = int(min(message.offset, end))
        return Passed(*place, offset) if offset > self.committed[place] else None

    def _is_behind(self) -> bool:
        positions, ends = self.progress.positions, self.progress.ends
        return any(positions[place] < ends[place] for place in positions.keys() - self._paused)

    def _is_past_end(self, place: Place) -> bool:
        ends = self._subscription.ends
        return ends is not None and self.committed[place] >= ends.get(place, 0)

    def _begin(self, given: list[Place]) -> None:
        self._given = None
        self._member.metadata()  # raises if we are out of the group again
        if problem := other_mode(self._log.connection, self._subscription):
            raise LogError(problem)
        everywhere = self._reader.places(self._subscription.topics)
        # Unless they are shared, a topic goes whole to whoever is given its first partition.
        whole = [place for place in everywhere if (place[0], 0) in given]
        if ours := given if self._subscription.co_partitioned else whole:
            self._take_over(sorted(ours), everywhere)
        self.progress = Progress(self.committed)
        self._member.follow(self.committed)
        self.joined = True

    def _take_over(self, ours: list[Place], everywhere: list[Place]) -> None:
        # With the last owner's id, we end at once a transaction that it left open.
        name = "{}-{}-{}".format(self._group, *ours[0])
        self._writer = EventWriter(self._log, name, self._subscription.session_seconds)
        connection = self._log.connection
        own_log = connection.topic("unmapped"), 0
        has_run = self._reader.ends([own_log])[own_log] > 0
        noted = self._reader.noted(everywhere)
        if has_run and not noted and not has_offsets(connection):
            to = "--to-datetime YYYY-MM-DDThh:mm:ss.000"
            raise PaynopayError(
                f"a connector has run, but {self._group} has no offsets. Kafka forgets those of a"
                " topic that is deleted, and of a group that is stopped for"
                " offsets.retention.minutes. Say where to go"
                f" on:{reset_command(connection, self._subscription.topics, to)}"
            )
        self._check_topic_ids((topic, note.topic_id) for (topic, _), (_, note) in noted.items())
        unread = {*self._subscription.topics} - {topic for topic, _ in noted}
        if remade := {t for t in unread if any(note.names(t) for _, note in noted.values())}:
            raise self._remade(remade)
        starts = self._reader.spans(place for place in ours if place not in noted)
        offsets = {at: noted[at][0] if at in noted else starts[at].start for at in ours}
        for place in noted.keys() & ours:
            time_text, _, written_text = noted[place][1].newest_posting.partition(",")
            if written_text:
                self.newest_postings[place] = float(time_text), float(written_text)
        self.commit((), (), offsets)  # so that a quiet partition's note is up to date too
        if not has_run:
            self._writer.commit((), [encode_output(Began(time=datetime.now(UTC)))])

    def _remade(self, topics: Collection[str]) -> PaynopayError:
        reset = reset_command(self._log.connection, sorted(topics), "--to-earliest")
        return PaynopayError(
            f"{min(topics)} was deleted and made anew, and any message of the old topic that had"
            " not been read is lost. To read the new one from its start, set `decide_from` if it"
            f" holds old requests, and run:{reset}"
        )

    def _lost(self, place: Place) -> PaynopayError:
        reset = reset_command(self._log.connection, ["{}:{}".format(*place)], "--to-earliest")
        return PaynopayError(
            f"partition {place[1]} of {place[0]} no longer has the next offset:"
            " messages were deleted before they were read, or the topic was made anew. To go on"
            f" without them:{reset}"
        )

    def _assigned(self, places: list[Place]) -> None:
        self._forget()
        self._given = places

    def _forget(self) -> None:
        if self._paused:  # or they would still be, when they are next ours
            self._consumer.resume([TopicPartition(*place) for place in self._paused])
        self.joined, self._given, self._writer = False, None, None
        self.committed, self.progress, self._looked_at = {}, Progress({}), 0.0
        self._fetched, self._paused, self.newest_postings = set(), set(), {}

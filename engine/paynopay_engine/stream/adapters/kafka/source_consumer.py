"""The connector's place in its group, and the transactions that commit its work."""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from datetime import UTC, datetime

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient

from paynopay_contracts.decisions import encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.unmapped import Began
from paynopay_engine.stream.adapters.kafka.clients import (
    TIMEOUT_SECONDS,
    client_settings,
    failure,
    member_settings,
    translate_errors,
)
from paynopay_engine.stream.adapters.kafka.event_writer import EventWriter
from paynopay_engine.stream.adapters.kafka.log import KafkaLog
from paynopay_engine.stream.adapters.kafka.source_reader import (
    SourceReader,
    as_source_message,
    connector_group,
)
from paynopay_engine.stream.adapters.kafka.topics import tool
from paynopay_engine.stream.log import LogError
from paynopay_engine.stream.source_messages import Passed, Place, SourceMessage

_READING = "reading the sources"
_OUT_OF_RANGE = (KafkaError._AUTO_OFFSET_RESET, KafkaError.OFFSET_OUT_OF_RANGE)
# Pausing a partition throws away what was fetched ahead.
_FETCH_AHEAD = {"queued.max.messages.kbytes": 2 * 1024, "max.partition.fetch.bytes": 256 * 1024}


@dataclass(frozen=True)
class Subscription:
    topics: Sequence[str]
    co_partitioned: bool = False
    ends: Mapping[Place, int] | None = None  # for history alone: where to stop
    session_seconds: float = 10


class SourceConsumer:
    """Once it has raised LogError it is of no more use: close it, and make another."""

    def __init__(self, log: KafkaLog, subscription: Subscription) -> None:
        self._log, self._subscription = log, subscription
        self._group = connector_group(log.connection)
        mode = ("shared" if subscription.co_partitioned else "whole") + (
            "" if subscription.ends is None else "-history"
        )
        self._client_id = f"{self._group}-{mode}"
        own = {"group.id": self._group, "client.id": self._client_id}
        settings = member_settings(log.connection, subscription.session_seconds, _FETCH_AHEAD)
        with translate_errors("setting up"):
            # Range gives one member the same partitions of every topic.
            self._consumer = Consumer(settings | own | {"partition.assignment.strategy": "range"})
        self.joined = False
        self.committed: dict[Place, int] = {}  # of the partitions that are ours
        self.assignments = 0  # when this changes, all that was read and not committed is void
        self._given: list[Place] | None = None
        self._membership: object = None
        self._writer: EventWriter | None = None
        self._positions: dict[Place, int] = {}
        self._fetched: set[Place] = set()
        self._drained: set[Place] = set()
        self._paused: set[Place] = set()
        self._heard_at = time.monotonic()

    @property
    def finished(self) -> bool:
        """Whether the history that is ours has all been committed."""
        if (ends := self._subscription.ends) is None or not (self.joined and self.committed):
            return False
        return all(offset >= ends.get(place, 0) for place, offset in self.committed.items())

    def join(self) -> None:
        self._consumer.subscribe(
            list(self._subscription.topics),
            on_assign=self._assigned,
            on_revoke=self._revoked,
            on_lost=self._revoked,
        )

    def other_mode(self) -> str | None:
        """Say why we must not read, if a member shares out or passes over messages otherwise."""
        with translate_errors("describing the connector's group"):
            admin = AdminClient(client_settings(self._log.connection))
            asked = admin.describe_consumer_groups([self._group], request_timeout=TIMEOUT_SECONDS)
            members = asked[self._group].result().members
        if others := {member.client_id for member in members} - {self._client_id}:
            return (
                f"{min(others)} is in the group, and we would be {self._client_id}: connectors must"
                " agree on co_partitioned and --history. Stop the others first. One that was killed"
                " counts until its session ends"
            )
        return None

    def poll(self, limit: int, wait_seconds: float) -> list[SourceMessage | Passed]:
        before = self.assignments
        with translate_errors(_READING):
            first = self._consumer.poll(wait_seconds)
            records = [] if first is None else [first, *self._consumer.consume(limit - 1, 0)]
            if records:
                self._heard_at = time.monotonic()
            elif time.monotonic() - self._heard_at > TIMEOUT_SECONDS:
                # Brokers that are lost for good look like nothing to read.
                self._consumer.list_topics(self._subscription.topics[0], TIMEOUT_SECONDS)
                self._heard_at = time.monotonic()
        if self._given is not None:
            self._begin(self._given)
        return list(filter(None, map(self._taken, records))) if self.assignments == before else []

    def at_end(self, place: Place) -> bool:
        """Say whether all that the partition is known to hold has been read."""
        if place in self._drained or self._is_past_end(place):
            return True
        if place not in self._fetched:  # the client may still give an earlier position
            return False
        with translate_errors("reading our position"):
            (found,) = self._consumer.position([TopicPartition(*place)])  # it passes markers too
        return max(found.offset, self._positions[place]) >= self._end(place)

    def lag(self, place: Place) -> int:
        """Count the offsets that are not committed, as far as the last fetch told."""
        end = self._positions[place] if self.at_end(place) else self._end(place)
        return max(0, end - self.committed[place])

    def pause(self, places: Collection[Place]) -> None:
        """Stop fetching these partitions, and go on with all others."""
        wanted = {*places, *filter(self._is_past_end, self._positions)}
        with translate_errors("pausing"):
            if stopping := wanted - self._paused:
                self._consumer.pause([TopicPartition(*place) for place in stopping])
            if going := self._paused - wanted:
                self._consumer.resume([TopicPartition(*place) for place in going])
        self._drained -= going
        self._paused = wanted

    def commit(
        self,
        events: Iterable[tuple[str, bytes]],
        unmapped: Iterable[bytes],
        offsets: Mapping[Place, int],
    ) -> None:
        """Write and move on, all or nothing."""
        assert self._writer
        places = [TopicPartition(*place, offset) for place, offset in offsets.items()]
        self._writer.commit(events, unmapped, (places, self._membership))
        self.committed.update(offsets)

    def close(self) -> None:
        if self._writer:
            self._writer.discard()
        with suppress(KafkaException):
            self._consumer.close()

    def _taken(self, record: Message) -> SourceMessage | Passed | None:
        message, error = as_source_message(record), record.error()
        place, ends = (message.topic, message.partition), self._subscription.ends
        if error and error.code() != KafkaError._PARTITION_EOF:
            raise self._lost(place) if error.code() in _OUT_OF_RANGE else failure(error, _READING)
        position = self._positions[place]
        if not error and (ends is None or message.offset < ends.get(place, 0)):
            self._positions[place] = message.offset + 1
            self._fetched.add(place)
            self._drained.discard(place)
            return message
        self._drained.add(place)
        # Without this, a committed offset before a last marker would one day be out of range.
        offset = message.offset if ends is None else min(message.offset, ends.get(place, 0))
        self._positions[place] = max(position, offset)
        return Passed(*place, offset) if offset > position else None

    def _is_past_end(self, place: Place) -> bool:
        ends = self._subscription.ends
        return ends is not None and self._positions[place] >= ends.get(place, 0)

    def _end(self, place: Place) -> int:
        if (ends := self._subscription.ends) is not None:
            return ends.get(place, 0)
        with translate_errors("reading our position"):
            return self._consumer.get_watermark_offsets(TopicPartition(*place), cached=True)[1]

    def _begin(self, given: list[Place]) -> None:
        self._given = None
        if self._membership is None:
            raise LogError("Kafka: this connector is no longer in the group")
        if problem := self.other_mode():
            raise LogError(problem)
        with closing(SourceReader(self._log.connection)) as reader:
            everywhere = reader.places(self._subscription.topics)
            # Unless they are shared, a topic goes whole to whoever is given its first partition.
            whole = [place for place in everywhere if (place[0], 0) in given]
            if ours := given if self._subscription.co_partitioned else whole:
                self._take_over(reader, sorted(ours), everywhere)
        self._positions = dict(self.committed)
        with translate_errors("seeking"):
            self._consumer.assign([TopicPartition(*at, to) for at, to in self.committed.items()])
        self.joined, self._heard_at = True, time.monotonic()

    def _take_over(self, reader: SourceReader, ours: list[Place], everywhere: list[Place]) -> None:
        # With the last owner's id, we end at once a transaction that it left open.
        name = "{}-{}-{}".format(self._group, *ours[0])
        self._writer = EventWriter(self._log, name, self._subscription.session_seconds)
        own_log = self._log.connection.topic("unmapped"), 0
        has_run = reader.spans([own_log])[own_log].stop > 0
        found = reader.committed({*ours, *everywhere})
        if has_run and not found:
            raise PaynopayError(
                f"a connector has run, but {self._group} has no offsets on these topics. Kafka"
                " forgets those of a group that is stopped for offsets.retention.minutes. Say where"
                f" to go on:{self._reset('--to-datetime YYYY-MM-DDThh:mm:ss.000', everywhere)}\n"
                "For topics that were never read, end that with --to-earliest instead"
            )
        self.committed = {place: found[place] for place in ours if place in found}
        if new := reader.spans(place for place in ours if place not in found):
            self.commit((), (), {place: span.start for place, span in new.items()})
        if not has_run:
            self._writer.commit((), [encode_output(Began(time=datetime.now(UTC)))])

    def _lost(self, place: Place) -> PaynopayError:
        return PaynopayError(
            f"partition {place[1]} of {place[0]} no longer has offset {self._positions.get(place)}:"
            " messages were deleted before they were read, or the topic was made anew. To go on"
            f" without them:{self._reset('--to-earliest', [place], f':{place[1]}')}"
        )

    def _reset(self, to: str, places: Iterable[Place], partition: str = "") -> str:
        topics = "".join(f" --topic {name}{partition}" for name in sorted({t for t, _ in places}))
        command = tool(self._log.connection, "consumer-groups")
        return f"\n  {command} --group {self._group}{topics} --reset-offsets --execute {to}"

    def _assigned(self, consumer: Consumer, partitions: list[TopicPartition]) -> None:
        self._forget()
        self._given = [(one.topic, one.partition) for one in partitions]
        # Taken now: once we are thrown out it turns blank, which the broker lets through unfenced.
        self._membership = consumer.consumer_group_metadata() if consumer.memberid() else None
        consumer.assign([])

    def _revoked(self, consumer: Consumer, _partitions: list[TopicPartition]) -> None:
        if self._paused:  # or they would still be, when they are next ours
            consumer.resume([TopicPartition(*place) for place in self._paused])
        self._forget()

    def _forget(self) -> None:
        self.assignments += 1
        self.joined, self._given, self._membership, self._writer = False, None, None, None
        self.committed, self._positions = {}, {}
        self._fetched, self._drained, self._paused = set(), set(), set()

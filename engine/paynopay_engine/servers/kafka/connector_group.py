"""The connector's consumer group, as it is seen from outside."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self
from zlib import crc32

from confluent_kafka import ConsumerGroupTopicPartitions
from confluent_kafka.admin import AdminClient

from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.clients import (
    TIMEOUT_SECONDS,
    client_settings,
    translate_errors,
)
from paynopay_engine.servers.kafka.topics import tool
from paynopay_engine.servers.source_messages import Place


class Note(NamedTuple):
    """What each of the connector's offsets notes. One that Kafka's own tool set notes nothing."""

    mode: str = ""
    topic_id: str = ""  # a topic that is made anew has another
    # Checksums of the names of all the source topics, as Kafka forgets a deleted topic's offsets.
    topics: str = ""
    decide_from: str = ""  # that the sources file then had
    newest_posting: str = ""  # so that a restart knows the feed's delay: two times, or nothing

    @classmethod
    def read(cls, text: str | None) -> Self:
        return cls(*(text or "").split(" ")[: len(cls._fields)])

    def names(self, topic: str) -> bool:
        return checksum(topic) in self.topics.split(",")


# A note's mode.
LIVE = "live"  # the partition's requests are being decided
IN_HISTORY = "history"  # `--history` has begun to read it, and has not finished
AFTER_HISTORY = "ready"  # `--history` has read it to its end


def checksum(topic: str) -> str:
    return f"{crc32(topic.encode()):x}"


@dataclass(frozen=True)
class Subscription:
    topics: Sequence[str]
    co_partitioned: bool = False
    ends: Mapping[Place, int] | None = None  # for history alone: where to stop
    session_seconds: float = 10
    decide_from: str = ""  # for the notes


def connector_group(connection: Connection) -> str:
    return f"{connection.name}.connect"


def client_id(connection: Connection, subscription: Subscription) -> str:
    """It names the member's mode, for the others to see."""
    sharing = "shared" if subscription.co_partitioned else "whole"
    return (
        f"{connector_group(connection)}-{sharing}{'' if subscription.ends is None else '-history'}"
    )


def other_mode(connection: Connection, subscription: Subscription) -> str | None:
    """Say why we must not read, if a member shares out or passes over messages otherwise."""
    group, own = connector_group(connection), client_id(connection, subscription)
    with translate_errors("describing the connector's group"):
        admin = AdminClient(client_settings(connection))
        asked = admin.describe_consumer_groups([group], request_timeout=TIMEOUT_SECONDS)
        members = asked[group].result().members
    if others := {member.client_id for member in members} - {own}:
        return (
            f"{min(others)} is in the group, and we would be {own}: connectors must agree on"
            " co_partitioned and --history. Stop the others first. One that was killed counts until"
            " its session ends"
        )
    return None


def has_offsets(connection: Connection) -> bool:
    """Say whether the group has any, on whatever topic."""
    group = connector_group(connection)
    with translate_errors("reading the connector's offsets"):
        admin, whose = AdminClient(client_settings(connection)), ConsumerGroupTopicPartitions(group)
        asked = admin.list_consumer_group_offsets([whose], request_timeout=TIMEOUT_SECONDS)
        return any(one.offset >= 0 for one in asked[group].result().topic_partitions)


def reset_command(connection: Connection, topics: Iterable[str], to: str) -> str:
    """Give the line that sets its offsets. Each topic may name a partition, after a colon."""
    named = "".join(f" --topic {topic}" for topic in topics)
    command = f"{tool(connection, 'consumer-groups')} --group {connector_group(connection)}"
    return f"\n  {command}{named} --reset-offsets --execute {to}"

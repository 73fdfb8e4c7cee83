"""What makes a topic safe: the settings of new topics, and how existing ones fall short."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.log import RELEASE_TOPICS, Topic

DEFAULT_PARTITIONS = 8

_DAY_MS, _STOCK_MESSAGE_BYTES = 86_400_000, 1_048_588
# The decisions are the record, so these are needed only until they are read and committed.
_MAX_DAYS: dict[Topic, int] = {"answers": 7, "replies": 1}
_WITH_LARGE_MESSAGES: tuple[Topic, ...] = ("unmapped", "bundles")


@dataclass(frozen=True)
class TopicDescription:
    name: str
    replicas: Sequence[Sequence[int]]  # the brokers that hold each partition
    settings: Mapping[str, str]
    configured: bool  # it has settings of its own, which a topic that a broker made has not


def replication_factor(connection: Connection, brokers: int) -> int:
    return connection.replication_factor or min(3, brokers)


def safe_settings(connection: Connection, name: str, replicas: int) -> dict[str, str]:
    days = connection.retention_days
    for topic, max_days in _MAX_DAYS.items():
        if name == connection.topic(topic):
            days = min(days or max_days, max_days)
    if name in map(connection.topic, RELEASE_TOPICS):
        days = None
    # A broker that refused an unmapped message for its size would stop every source.
    size = {"max.message.bytes": str(_STOCK_MESSAGE_BYTES)}
    return (size if name in map(connection.topic, _WITH_LARGE_MESSAGES) else {}) | {
        "cleanup.policy": "delete",
        "retention.ms": str(round(days * _DAY_MS)) if days else "-1",
        "retention.bytes": "-1",
        "message.timestamp.type": "LogAppendTime",
        # With two replicas, asking for both would stop decisions whenever a broker restarts.
        "min.insync.replicas": "2" if replicas > 2 else "1",
        "unclean.leader.election.enable": "false",
    }


def is_compacted(topic: TopicDescription) -> bool:
    return "compact" in topic.settings.get("cleanup.policy", "")


def problems_of(
    connection: Connection, topic: TopicDescription, brokers: Sequence[int]
) -> list[str]:
    """Say what is unsafe about the topic, each time with the command that mends it."""
    problems = []
    found, wanted = min(map(len, topic.replicas)), replication_factor(connection, len(brokers))
    if found < wanted:
        problems.append(
            f"{topic.name} has a replication factor of {found}, where {wanted} would outlast a lost"
            f" disk. If that is meant, set PAYNOPAY_REPLICATION_FACTOR={found}. Otherwise:\n"
            f"  echo '{_reassignment(topic, brokers, wanted)}' > replicas.json\n"
            f"  {tool(connection, 'reassign-partitions')} --execute"
            " --reassignment-json-file replicas.json"
        )
    safe = safe_settings(connection, topic.name, max(found, wanted))
    if faults := dict(_faults(topic, safe)):
        mend = ",".join(f"{key}={safe[key]}" for key in faults)
        problems.append(
            f"{topic.name} {'; '.join(faults.values())}. To mend it:\n"
            f"  {tool(connection, 'configs')} --alter --entity-type topics"
            f" --entity-name {topic.name} --add-config {mend}"
        )
    return problems


def one_partition(connection: Connection, names: Sequence[str]) -> str:
    # Adding partitions is no mend: the events already there would be in the wrong ones.
    deletions = (f"\n  {tool(connection, 'topics')} --delete --topic {name}" for name in names)
    return (
        f"{' and '.join(names)} {'have' if names[1:] else 'has'} one partition, as a broker gives"
        " a topic that a client uses before it is made. That allows one worker only. If that is"
        " meant, give --partitions 1. Otherwise stop the bank's clients, run the following, start"
        f" paynopay to make the topics, and send any events again:{''.join(deletions)}"
    )


def topic_to_make(
    connection: Connection, topic: Topic, found: int, partitions: int, brokers: int
) -> str:
    """Say how to make a topic that is missing, or has another number of partitions."""
    name = connection.topic(topic)
    fault = f"{name} has {found} partitions, not {partitions}" if found else f"there is no {name}"
    delete = f"\n  {tool(connection, 'topics')} --topic {name} --delete" if found else ""
    create = create_command(connection, topic, partitions, brokers)
    return f"{fault}. To make it:{delete}{create}"


def create_command(connection: Connection, topic: Topic, partitions: int, brokers: int) -> str:
    """Give the command that makes a topic, on a line of its own."""
    name, replicas = connection.topic(topic), replication_factor(connection, brokers)
    safe = safe_settings(connection, name, replicas)
    return (
        f"\n  {tool(connection, 'topics')} --topic {name} --create --partitions {partitions}"
        f" --replication-factor {replicas} "
    ) + " ".join(f"--config {key}={to}" for key, to in safe.items())


def tool(connection: Connection, name: str) -> str:
    """Return the start of a command line for one of Kafka's own tools."""
    return f"kafka-{name}.sh --bootstrap-server {(connection.kafka or '').replace(' ', '')}"


def _faults(topic: TopicDescription, safe: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    found = {**safe, **topic.settings}
    if is_compacted(topic):
        yield "cleanup.policy", "is compacted, which keeps one message an account"
    kept, wanted = int(found["retention.ms"]), int(safe["retention.ms"])
    if kept >= 0 and not 0 <= wanted <= kept:
        days = f"{kept / _DAY_MS:.12g}"
        meant = f" (if that is meant, set PAYNOPAY_RETENTION_DAYS={days})"
        is_a_choice = not topic.name.endswith(RELEASE_TOPICS)
        yield (
            "retention.ms",
            f"deletes after {days} days what recovery may need{meant * is_a_choice}",
        )
    if int(found["retention.bytes"]) >= 0:
        yield "retention.bytes", "deletes messages by size, however new they are"
    if found["message.timestamp.type"] != "LogAppendTime":
        yield "message.timestamp.type", "keeps producers' timestamps, not the broker's"
    if int(found["min.insync.replicas"]) < int(safe["min.insync.replicas"]):
        yield "min.insync.replicas", "confirms a write that only one broker has"
    if int(found.get("max.message.bytes", 0)) < int(safe.get("max.message.bytes", 0)):
        yield "max.message.bytes", "refuses the largest messages that may be written to it"
    if found["unclean.leader.election.enable"] != "false":
        yield "unclean.leader.election.enable", "lets a replica that lacks messages take the lead"


def _reassignment(topic: TopicDescription, brokers: Sequence[int], wanted: int) -> str:
    """Keep each partition's replicas, and add the other brokers in turn."""
    plan = []
    for number, held in enumerate(topic.replicas):
        turn = number % len(brokers)
        others = [one for one in (*brokers[turn:], *brokers[:turn]) if one not in held]
        replicas = [*held, *others][: max(wanted, len(held))]
        plan.append({"topic": topic.name, "partition": number, "replicas": replicas})
    return json.dumps({"version": 1, "partitions": plan}, separators=(",", ":"))

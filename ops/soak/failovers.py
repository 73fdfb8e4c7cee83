"""The faults of replicated servers. Each returns proof that another took over, under load."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from confluent_kafka import IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from ops.soak.faults import Fault
from ops.soak.harness import Harness
from ops.stack import KafkaCluster
from ops.stack.kafka_cluster import Broker

OnCluster = Harness[KafkaCluster, Any]

# A coordinator is the leader of the partition in which it keeps the group or the transaction.
_GROUPS, _TRANSACTIONS = "__consumer_offsets", "__transaction_state"


def leader_killed(harness: OnCluster, rng: random.Random) -> str:
    return _lose_leader(harness, rng, harness.connection.topic("decisions"), Broker.kill)


def leader_stopped(harness: OnCluster, rng: random.Random) -> str:
    return _lose_leader(harness, rng, harness.connection.topic("events"), Broker.stop)


def leader_frozen(harness: OnCluster, rng: random.Random) -> str:
    return _lose_leader(harness, rng, harness.connection.topic("decisions"), Broker.freeze)


def group_coordinator_killed(harness: OnCluster, rng: random.Random) -> str:
    return _lose_leader(harness, rng, _GROUPS, Broker.kill)


def transaction_coordinator_killed(harness: OnCluster, rng: random.Random) -> str:
    return _lose_leader(harness, rng, _TRANSACTIONS, Broker.kill)


def coordinator_stopped(harness: OnCluster, rng: random.Random) -> str:
    return _lose_leader(harness, rng, rng.choice([_GROUPS, _TRANSACTIONS]), Broker.stop)


FAILOVERS: tuple[Fault, ...] = (
    leader_killed,
    leader_stopped,
    leader_frozen,
    group_coordinator_killed,
    transaction_coordinator_killed,
    coordinator_stopped,
)


def _lose_leader(
    harness: OnCluster, rng: random.Random, topic: str, strike: Callable[[Broker], None]
) -> str:
    """Strike the leader of a partition in use, and require the work to go on without it."""
    cluster = harness.kafka
    number = rng.choice(harness.until(f"writes to {topic}", lambda: _growing(cluster, topic)))
    victim, began = cluster.leader(topic, number), time.monotonic()
    witness = rng.choice([broker for broker in cluster.brokers if broker is not victim])
    strike(victim)

    def successor() -> int | None:
        with suppress(KafkaException):
            leader: int = witness.metadata().topics[topic].partitions[number].leader
            return None if leader in (-1, victim.node_id) else leader
        return None

    leader = harness.until("another broker to lead", successor)
    harness.settle()
    seconds = time.monotonic() - began
    victim.start().thaw()
    harness.until("every replica to be in sync", lambda: _in_sync(cluster))
    harness.settle()
    return (
        f"{topic}-{number} passed from broker {victim.node_id} to {leader},"
        f" and the workers had caught up without it after {seconds:.0f} s"
    )


def _growing(cluster: KafkaCluster, topic: str) -> list[int]:
    """List the topic's partitions that are being written to."""
    admin = cluster.admin()

    def ends() -> dict[int, int]:
        numbers = admin.list_topics(topic, timeout=10).topics[topic].partitions
        answers = admin.list_offsets(
            {TopicPartition(topic, number): OffsetSpec.latest() for number in numbers},
            isolation_level=IsolationLevel.READ_UNCOMMITTED,
            request_timeout=10,
        )
        return {place.partition: answer.result().offset for place, answer in answers.items()}

    with suppress(KafkaException):
        before = ends()
        time.sleep(0.5)
        return sorted(number for number, end in ends().items() if end > before[number])
    return []


def _in_sync(cluster: KafkaCluster) -> bool:
    with suppress(KafkaException):
        return all(
            len(partition.isrs) == len(cluster.brokers)
            for topic in cluster.metadata().topics.values()
            for partition in topic.partitions.values()
        )
    return False

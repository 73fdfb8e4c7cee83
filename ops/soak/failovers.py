"""The faults of replicated servers. Each returns proof that another took over, under load."""

import random
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import redis
from confluent_kafka import IsolationLevel, KafkaException, TopicPartition
from confluent_kafka.admin import OffsetSpec

from ops.soak.faults import Fault
from ops.soak.harness import Harness
from ops.stack import KafkaCluster, Redis, RedisWithSentinels
from ops.stack.kafka_cluster import Broker
from ops.stack.sentinel import SERVICE
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.redis import RedisStore

OnCluster = Harness[KafkaCluster, Any]
OnSentinel = Harness[Any, RedisWithSentinels]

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


def primary_killed(harness: OnSentinel, _: random.Random) -> str:
    old = harness.redis.kill_primary()
    proof = _on_new_primary(harness, old)
    harness.redis.restart_as_replica(old)
    return proof


def primary_frozen(harness: OnSentinel, _: random.Random) -> str:
    (old := harness.primary).freeze()
    proof = _on_new_primary(harness, old)
    old.thaw()  # it takes itself for the primary still
    _until_replica(harness, old)
    return proof


def primary_demoted(harness: OnSentinel, _: random.Random) -> str:
    """Fail over as for maintenance. The old primary takes writes for a while, and loses them."""
    old = harness.primary

    def accepted() -> bool:
        sentinel = redis.Redis.from_url(harness.redis.sentinels[0].url)
        with suppress(redis.ResponseError), sentinel:  # no replica is fit yet
            return bool(sentinel.sentinel_failover(SERVICE))
        return False

    harness.until("Sentinel to start a failover", accepted)
    proof = _on_new_primary(harness, old)
    _until_replica(harness, old)
    return proof


FAILOVERS: tuple[Fault, ...] = (
    leader_killed,
    leader_stopped,
    leader_frozen,
    group_coordinator_killed,
    transaction_coordinator_killed,
    coordinator_stopped,
    primary_killed,
    primary_frozen,
    primary_demoted,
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
        f" and the workers had caught up without it within {seconds:.0f} s"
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
        return sorted(number for number, end in ends().items() if end > before[number] >= 0)
    return []


def _in_sync(cluster: KafkaCluster) -> bool:
    with suppress(KafkaException):
        return all(
            len(partition.isrs) == len(cluster.brokers)
            for topic in cluster.metadata().topics.values()
            for partition in topic.partitions.values()
        )
    return False


def _on_new_primary(harness: OnSentinel, old: Redis) -> str:
    """Require the other server to be promoted, and to get every partition's later checkpoints."""
    began = time.monotonic()
    harness.until("Sentinel to promote the replica", lambda: harness.primary is not old)
    new = harness.primary
    store = RedisStore(Connection.of(redis=new.url, name=harness.connection.name))
    for number, end in enumerate(harness.until("the ends of the events", harness.ends)):

        def saved(number: int = number, end: int = end) -> bool:
            checkpoint = store.checkpoint(number)
            return checkpoint is not None and checkpoint.offsets["events"] > end

        harness.until(f"a new checkpoint of partition {number} on the new primary", saved)
    seconds = time.monotonic() - began
    harness.settle()
    return f"{new.folder.name} was promoted, and had new checkpoints within {seconds:.0f} s"


def _until_replica(harness: OnSentinel, server: Redis) -> None:
    def follows() -> bool:
        with suppress(redis.RedisError), redis.Redis.from_url(server.url) as client:
            return bool(client.info("replication").get("master_link_status") == "up")
        return False

    harness.until("the old primary to follow the new one", follows)
    harness.redis.wait_until_ready()
    harness.settle()

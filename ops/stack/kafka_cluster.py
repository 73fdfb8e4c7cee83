"""Three Apache Kafka brokers with stock settings, each of them also a KRaft controller."""

from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Self

from confluent_kafka.admin import AdminClient, ClusterMetadata

from ops.stack.errors import ServerFailed
from ops.stack.kafka import Kafka, new_cluster_id
from ops.stack.ports import HOST

_NODE_IDS = (1, 2, 3)
_TIMEOUT_SECONDS = 30


class Broker(Kafka):
    """One of a cluster's brokers. It gets ready only while a majority of them run."""

    _defaults: Mapping[str, object] = {}
    _heap = "512m"

    def __init__(self, folder: Path, node_id: int, cluster_id: str) -> None:
        super().__init__(folder, {"node.id": node_id})
        self.node_id, self._id_if_new = node_id, cluster_id

    def metadata(self) -> ClusterMetadata:
        """Ask this broker first, as a frozen one would keep a client of the cluster waiting."""
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        return admin.list_topics(timeout=2)


class KafkaCluster:
    """The brokers, with their data under `folder`. `settings` are properties of each."""

    def __init__(self, folder: Path | str, settings: Mapping[str, object] | None = None) -> None:
        cluster_id = new_cluster_id()
        self.brokers = [Broker(Path(folder, f"broker-{n}"), n, cluster_id) for n in _NODE_IDS]
        voters = ",".join(f"{b.node_id}@{HOST}:{b.controller_port}" for b in self.brokers)
        for broker in self.brokers:
            broker.settings |= {"controller.quorum.voters": voters, **(settings or {})}

    @property
    def address(self) -> str:
        return ",".join(broker.address for broker in self.brokers)

    def start(self) -> Self:
        """Start each broker that is not running, and return when all are ready."""
        stopped = [broker for broker in self.brokers if not broker.running]
        try:
            with ThreadPoolExecutor() as threads:
                list(threads.map(Broker.launch, stopped))
            for broker in stopped:
                broker.wait_until_ready()
        except BaseException:
            self.kill()
            raise
        return self

    def kill(self) -> None:
        for broker in self.brokers:
            broker.kill()

    def metadata(self) -> ClusterMetadata:
        """Ask a running broker for every topic's leaders and replicas."""
        return self.admin().list_topics(timeout=_TIMEOUT_SECONDS)

    def leader(self, topic: str, partition: int) -> Broker:
        return self._broker(self.metadata().topics[topic].partitions[partition].leader)

    def admin(self) -> AdminClient:
        running = ",".join(broker.address for broker in self.brokers if broker.running)
        return AdminClient({"bootstrap.servers": running, "log_level": 0})

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *_: object) -> None:
        # Not a clean stop: the last broker would wait minutes for a quorum to let it go.
        self.kill()

    def _broker(self, node_id: int) -> Broker:
        if node_id not in _NODE_IDS:
            raise ServerFailed("The partition has no leader. Start the brokers that hold it.")
        return self.brokers[_NODE_IDS.index(node_id)]

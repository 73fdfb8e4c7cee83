"""One Apache Kafka broker that is its own KRaft controller."""

import base64
import socket
import subprocess
import uuid
from collections.abc import Mapping
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from ops.stack.errors import ServerFailed
from ops.stack.java import IPV4, LOG4J, write_properties
from ops.stack.kafka_jars import kafka_jars
from ops.stack.ports import HOST, remembered_port
from ops.stack.programs import JAVA
from ops.stack.server import Server

_KRAFT = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT",
    "log.dirs": "data",
}

# Kafka's own topics ask for three brokers.
_ONE_BROKER = {
    "offsets.topic.replication.factor": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "share.coordinator.state.topic.replication.factor": 1,
    "share.coordinator.state.topic.min.isr": 1,
}

_TUNING = {
    "auto.create.topics.enable": False,
    "offsets.topic.num.partitions": 2,
    "transaction.state.log.num.partitions": 2,
    "share.coordinator.state.topic.num.partitions": 2,
    # A lost worker and its open transaction are noticed within seconds.
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": 1000,
    # After a kill, the broker cannot register again until its old session has expired.
    "broker.session.timeout.ms": 4000,
    "broker.heartbeat.interval.ms": 500,
    # The default would take 128 MiB of the heap.
    "log.cleaner.dedupe.buffer.size": 16 * 2**20,
}


class Kafka(Server):
    """A broker tuned for quick tests.

    `settings` are its properties, which override ours and are read at each start.
    """

    _defaults: Mapping[str, object] = _ONE_BROKER | _TUNING
    _heap = "1g"

    def __init__(self, folder: Path | str, settings: Mapping[str, object] | None = None) -> None:
        super().__init__(folder)
        self.settings = dict(settings or {})
        self.controller_port = remembered_port(self.folder / "controller.port")
        self._id_if_new = new_cluster_id()

    @staticmethod
    def java_command() -> list[str]:
        """Java with Kafka on its class path. Add a class, or a source file if Java is a JDK."""
        return [str(JAVA.locate()), "-cp", f"{kafka_jars()}/*"]

    def _prepare(self) -> list[str]:
        java = [*self.java_command(), LOG4J, IPV4]
        controller = f"{HOST}:{self.controller_port}"
        settings = {
            **_KRAFT,
            **self._defaults,
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
            **self.settings,
        }
        write_properties(self.folder / "server.properties", settings)
        if not (self.folder / "data" / "meta.properties").exists():
            self._format(java)
        # As Kafka's own start script has it. A heap left to grow pauses every client more often.
        memory = [f"-Xms{self._heap}", f"-Xmx{self._heap}", "-XX:+ExitOnOutOfMemoryError"]
        memory += ["-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35"]
        return [*java, *memory, "kafka.Kafka", "server.properties"]

    def _format(self, java: list[str]) -> None:
        options = ["--config=server.properties", f"--cluster-id={self._id_if_new}"]
        tool = [*java, "-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool"]
        with self.log.open("ab") as log:
            done = subprocess.run(
                [*tool, "format", *options], cwd=self.folder, stdout=log, stderr=log
            )
        if done.returncode != 0:
            raise self._failure("could not format its storage")

    def _failure(self, what: str) -> ServerFailed:
        failure = super()._failure(what)
        if "UnsupportedVersionException" in str(failure):
            return ServerFailed(
                f"{self.folder} holds the data of a newer Kafka, which this one cannot read."
                " Start in a new folder."
            )
        return failure

    def _is_ready(self) -> bool:
        socket.create_connection((HOST, self.port), timeout=1).close()
        admin = AdminClient({"bootstrap.servers": self.address, "log_level": 0})
        try:
            cluster = admin.list_topics(timeout=2)
        except KafkaException:
            return False
        # After a crash the broker answers before it leads its partitions again.
        return bool(cluster.brokers) and all(
            partition.leader >= 0
            for topic in cluster.topics.values()
            for partition in topic.partitions.values()
        )


class StockKafka(Kafka):
    """A broker with Kafka's own defaults, but for those that ask for more brokers."""

    _defaults = _ONE_BROKER


def new_cluster_id() -> str:
    return base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")

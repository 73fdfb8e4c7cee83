"""One run of paynopay or a baseline, on fresh topics and freshly stored accounts."""

import os
import re
import subprocess
import time
import urllib.request
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import msgspec
import psutil
import redis
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from prometheus_client.parser import text_string_to_metric_families

from ops.stack import Kafka, Redis
from paynopay_engine.batching import in_batches
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.clients import PRODUCER, Settings
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.log import TOPICS, messages_of, partition_of
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import Checkpoint

Keyed = Iterable[tuple[str, bytes]]
_PATIENCE_SECONDS = 900


class _Decided(msgspec.Struct):
    decided_by: str = ""


@dataclass(frozen=True)
class Running:
    process: psutil.Process
    output: Path

    @property
    def cpu_seconds(self) -> float:
        """The CPU time of all the program's threads, the kernel's share included."""
        times = self.process.cpu_times()
        return float(times.user + times.system)

    @property
    def memory_mb(self) -> float:
        return float(self.process.memory_info().rss / 1e6)

    def stage_seconds(self) -> dict[str, float]:
        """Read the time spent in each stage from a paynopay worker's own metrics."""
        (url,) = re.findall(r"http://\S+/metrics", self.output.read_text())
        with urllib.request.urlopen(url) as response:
            families = text_string_to_metric_families(response.read().decode())
        (stages,) = (family for family in families if family.name == "paynopay_stage_seconds")
        return {sample.labels["stage"]: sample.value for sample in stages.samples}


class Trial:
    def __init__(self, kafka: Kafka, store: Redis, folder: Path) -> None:
        self.name = f"bench-{uuid.uuid4().hex[:8]}"
        self.client: Settings = {"bootstrap.servers": kafka.address, "log_level": 3}
        self._folder = folder
        self._connection = Connection.of(kafka=kafka.address, redis=store.url, name=self.name)
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith("PAYNOPAY_")}
        self._environment |= {
            "PAYNOPAY_KAFKA": kafka.address,
            "PAYNOPAY_REDIS": store.url,
            "PAYNOPAY_NAME": self.name,
        }
        self.log = KafkaLog(self._connection).open(create=True)
        self.redis = redis.Redis.from_url(store.url, socket_timeout=300)
        self._running: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.log.close()
        self.redis.flushall()
        admin = AdminClient(self.client)
        ours = [topic for topic in admin.list_topics().topics if self.name in topic]
        for deletion in admin.delete_topics(ours).values():
            deletion.result()

    def store_checkpoints(self, accounts: Keyed) -> None:
        store, partitions = RedisStore(self._connection, 120), self.log.partitions
        start = Checkpoint(partitions=partitions, time_zone="UTC", offsets=dict.fromkeys(TOPICS, 0))
        for partition in range(partitions):
            store.write(partition, None, start, {})
        for some in in_batches(accounts, 20_000):
            by_partition: dict[int, dict[str, bytes]] = defaultdict(dict)
            for account_id, state in some:
                by_partition[partition_of(account_id, partitions)][account_id] = state
            for partition, states in by_partition.items():
                store.write(partition, 0, start, states)

    def redis_bytes(self) -> int:
        return sum(self.redis.memory_usage(key, samples=0) or 0 for key in self.redis.scan_iter())

    @contextmanager
    def running(self, command: Sequence[object], ready: str = "serving from") -> Iterator[Running]:
        """Start a program, and yield it once it is waiting for events."""
        output = self._folder / f"{self.name}-{uuid.uuid4().hex[:4]}.log"
        with output.open("wb") as file:
            words = [str(word) for word in command]
            process = subprocess.Popen(words, env=self._environment, stdout=file, stderr=file)
        self._running.append(process)
        try:
            self.until(lambda: ready in output.read_text())
            time.sleep(1)
            yield Running(psutil.Process(process.pid), output)
        except RuntimeError as error:
            raise RuntimeError(f"{error}\n{output.read_text()[-2000:]}") from None
        finally:
            self._running.remove(process)
            process.kill()
            process.wait()

    def backlog(self, events: Keyed) -> Callable[[], None]:
        """Write events in an open transaction. The result shows them all, and waits for the end."""
        own = {"transactional.id": f"{self.name}-load", "transaction.timeout.ms": 600_000}
        producer = Producer({**self.client, **PRODUCER, **own})
        producer.init_transactions()
        producer.begin_transaction()
        for some in in_batches(events, 20_000):
            for key, event in some:
                producer.produce(f"{self.name}.events", event, key)
            producer.flush()
        ends = [self.log.spans(p)["events"].stop for p in range(self.log.partitions)]

        def drain() -> None:
            producer.commit_transaction()
            while ends:
                self.until(lambda: self._committed(len(ends) - 1) >= ends[-1])
                ends.pop()

        return drain

    def decided_by(self) -> Counter[str]:
        decode = msgspec.json.Decoder(_Decided).decode
        return Counter(decode(m[2]).decided_by for _, m in messages_of(self.log, "decisions"))

    def until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline or any(p.poll() is not None for p in self._running):
                raise RuntimeError("a measured program stopped, or never finished")
            time.sleep(0.1)

    def _committed(self, partition: int) -> int:
        offset = self.log.committed(partition)
        return offset if isinstance(offset, int) else 0

"""One contender on fresh topics and freshly stored accounts."""

import os
import subprocess
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import psutil
import redis
from confluent_kafka import Producer

from ops.stack import Kafka, Redis
from paynopay_engine.stream.connection import Connection
from paynopay_engine.stream.kafka.clients import PRODUCER
from paynopay_engine.stream.kafka.log import KafkaLog
from paynopay_engine.stream.log import TOPICS, partition_of
from paynopay_engine.stream.redis_store import RedisStore
from paynopay_engine.stream.store import Checkpoint

Keyed = Iterable[tuple[str, bytes]]
_PATIENCE_SECONDS = 900


def cpu_seconds(process: psutil.Process) -> float:
    """Of all its threads, the kernel's share included."""
    times = process.cpu_times()
    return float(times.user + times.system)


class Trial:
    def __init__(self, kafka: Kafka, store: Redis, folder: Path) -> None:
        self.name = f"bench-{uuid.uuid4().hex[:8]}"
        self._folder, self._kafka = folder, kafka
        self._connection = Connection.of(kafka=kafka.address, redis=store.url, name=self.name)
        self._environment = {k: v for k, v in os.environ.items() if not k.startswith("PAYNOPAY_")}
        self._environment |= {
            "PAYNOPAY_KAFKA": kafka.address,
            "PAYNOPAY_REDIS": store.url,
            "PAYNOPAY_NAME": self.name,
        }
        self.log = KafkaLog(self._connection).open(create=True)
        self.redis = redis.Redis.from_url(store.url)
        self.redis.flushall()
        self._running: list[subprocess.Popen[bytes]] = []

    def store_checkpoints(self, accounts: Keyed) -> None:
        by_partition: dict[int, dict[str, bytes]] = defaultdict(dict)
        for account_id, state in accounts:
            by_partition[partition_of(account_id, self.log.partitions)][account_id] = state
        offsets = dict.fromkeys(TOPICS, 0)
        start = Checkpoint(partitions=self.log.partitions, time_zone="UTC", offsets=offsets)
        for partition, states in by_partition.items():
            RedisStore(self._connection, 120).write(partition, None, start, states)

    def store_keys(self, accounts: Keyed) -> None:
        self.redis.mset({f"{self.name}:{account_id}": state for account_id, state in accounts})

    @contextmanager
    def running(self, command: Sequence[object]) -> Iterator[psutil.Process]:
        """Started, and waiting for events."""
        output = self._folder / f"{self.name}-{uuid.uuid4().hex[:4]}.log"
        with output.open("wb") as file:
            words = [str(word) for word in command]
            process = subprocess.Popen(words, env=self._environment, stdout=file, stderr=file)
        self._running.append(process)
        try:
            self.until(lambda: "serving from" in output.read_text())
            time.sleep(1)
            yield psutil.Process(process.pid)
        except RuntimeError as error:
            raise RuntimeError(f"{error}\n{output.read_text()[-2000:]}") from None
        finally:
            self._running.remove(process)
            process.kill()
            process.wait()

    def backlog(self, events: Keyed) -> Callable[[], None]:
        """Write events in one open transaction, and return what lets them all be seen at once."""
        own = {"transactional.id": f"{self.name}-load", "transaction.timeout.ms": 600_000}
        producer = Producer({"bootstrap.servers": self._kafka.address, **PRODUCER, **own})
        producer.init_transactions()
        producer.begin_transaction()
        for number, (key, event) in enumerate(events):
            producer.produce(f"{self.name}.events", event, key)
            if number % 50_000 == 0:
                producer.flush()
        producer.flush()
        ends = [self.log.spans(p)["events"].stop for p in range(self.log.partitions)]

        def release_and_wait() -> None:
            producer.commit_transaction()
            for partition, end in enumerate(ends):
                self.until(lambda: self._committed(partition) >= end)  # noqa: B023

        return release_and_wait

    def until(self, condition: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            if time.monotonic() > deadline or any(p.poll() is not None for p in self._running):
                raise RuntimeError("a contender stopped, or never finished")
            time.sleep(0.05)

    def _committed(self, partition: int) -> int:
        offset = self.log.committed(partition)
        return offset if isinstance(offset, int) else 0

"""Workers on Kafka and Redis servers that are ours to break."""

import subprocess
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import count
from pathlib import Path
from typing import Any, Generic, TypeVar

import redis
from confluent_kafka import TopicPartition

from ops.soak.callers import Callers
from ops.soak.load import Load
from ops.soak.process import Process, WorkerProcess
from ops.soak.releases import Operator
from ops.stack import Kafka, KafkaCluster, Redis, RedisWithSentinels
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.clients import translate_errors
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.reader import standalone_consumer
from paynopay_engine.servers.log import LogError
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import StoreError

Found = TypeVar("Found")
Brokers = TypeVar("Brokers", bound=Kafka | KafkaCluster)
Servers = TypeVar("Servers", bound=Redis | RedisWithSentinels)

_PATIENCE_SECONDS = 300  # only so that a failure does not hang
_CALLERS_SECONDS = 15  # once the workers have caught up, within which every caller has its answer


class SoakFailed(PaynopayError):
    """A worker did what it must not, or a fault did not take hold."""


class Harness(Generic[Brokers, Servers]):
    def __init__(
        self,
        folder: Path,
        kafka: Brokers,
        server: Servers,
        bundle: Path,
        partitions: int,
        name: str = "soak",
    ) -> None:
        self.folder, self.kafka, self.redis, self.bundle = folder, kafka, server, bundle
        self.connection = Connection.of(kafka=kafka.address, redis=server.url, name=name)
        self.log = KafkaLog(self.connection).open(create=True, partitions=partitions)
        self.store = RedisStore(self.connection)
        self.workers: list[WorkerProcess] = []
        self.load: Load | None = None
        self.callers = Callers([f"--kafka={kafka.address}"], folder, name)
        self.slowest_after_seconds = 0.0  # for which a caller waited, once workers had caught up
        self.old_snapshot, self.old_offsets = b"", [0]
        self._numbers = count(1)
        self.server_options = [f"--kafka={kafka.address}", f"--redis={server.url}"]
        brokers, store = self.server_options
        self.operator = Operator(bundle, folder, [brokers, f"--name={name}"], store)
        self._options = [
            *self.server_options,
            f"--name={name}",
            f"--bundle={bundle}",
            "--cache-accounts=100",  # so that most accounts come back through Redis
        ]
        if not isinstance(kafka, KafkaCluster):  # on stock brokers, workers keep their default
            self._options.append("--session-seconds=2")

    @property
    def primary(self) -> Redis:
        server: Redis | RedisWithSentinels = self.redis
        return server if isinstance(server, Redis) else server.primary()

    def begin(self, feed: Iterator[bytes], per_second: int) -> Load:
        """Start two workers under load, and take a snapshot of Redis to go back to."""
        self.start_worker()
        self.start_worker()
        self.load = Load(self.log, feed, per_second)
        self.settle()
        self.until("a checkpoint of every partition", lambda: all(self.saved_offsets()))
        self.old_snapshot = self.snapshot().read_bytes()
        self.old_offsets = self.saved_offsets()  # read after the snapshot, so at least as new
        return self.load

    def begin_calls(self) -> None:
        self.callers.start_copy()
        self.callers.start_copy()
        self.until("the API to start", self.callers.balance)
        self.callers.begin()

    @contextmanager
    def releasing(self) -> Iterator[str]:
        """Have the operator give the next command, during the fault that is inside this."""
        yield self.operator.begin_next()
        if error := self.operator.finish():
            raise SoakFailed(f"a command failed with no fault to blame: {error}")

    def settle_callers(self) -> None:
        """Require that all who are calling now soon have their answers."""
        began = time.monotonic()
        self.until("the callers' answers", lambda: not self.callers.waiting_since(began))
        self.slowest_after_seconds = max(self.slowest_after_seconds, time.monotonic() - began)
        if self.slowest_after_seconds > _CALLERS_SECONDS:
            raise SoakFailed(f"a caller waited {self.slowest_after_seconds:.0f} s after a fault")

    def finish(self) -> None:
        """Stop the load, let the workers drain it, and stop them."""
        self.stop_load()
        self.until("the last event", lambda: self.committed() == self.ends())
        self.settle_group()
        self.stop_workers(*self.workers)

    def close(self) -> None:
        for worker in self.workers:
            worker.kill()
        self.callers.close()
        self.operator.close()
        if self.load:
            self.load.stop()

    def stop_load(self) -> None:
        if self.load:
            self.load.stop()
        self.callers.stop()
        self.settle_callers()

    def start_worker(self) -> WorkerProcess:
        log = self.folder / f"{self.connection.name}-worker-{next(self._numbers)}.log"
        self.workers.append(WorkerProcess(self._options, log))
        return self.workers[-1]

    def stop_workers(self, *workers: WorkerProcess) -> None:
        stop(*workers)
        self.workers[:] = [worker for worker in self.workers if worker not in workers]

    def until(self, what: str, condition: Callable[[], Found | None]) -> Found:
        """Wait for the condition to give something true, and return that."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not (found := _ask(condition)):
            if self.load:
                self.load.check()
            for running in (*self.workers, *self.callers.copies):
                if running.process.poll() is not None:
                    raise _exited(running)
            if time.monotonic() > deadline:
                raise SoakFailed(f"waited {_PATIENCE_SECONDS} s in vain for {what}")
            time.sleep(0.05)
        return found

    def settle_group(self, *workers: WorkerProcess) -> None:
        """Wait until these workers, or all, share the partitions and are ready."""
        team = workers or self.workers

        def shared() -> bool:
            held = [worker.partitions for worker in team]
            each_once = sorted(n for some in held for n in some) == list(range(self.log.partitions))
            return all(held) and each_once and all(worker.ready() for worker in team)

        self.until("the workers to share the partitions and be ready", shared)

    def settle(self, *workers: WorkerProcess) -> None:
        """Wait as `settle_group` does, and then for a commit newer than every event so far."""
        self.settle_group(*workers)
        for number, end in enumerate(self.until("the ends of the events", self.ends)):

            def passed(number: int = number, end: int = end) -> bool:
                offset = self.log.committed(number)
                return isinstance(offset, int) and offset > end

            self.until(f"partition {number} to catch up", passed)

    def ends(self) -> list[int]:
        return [self.log.spans(n)["events"].stop for n in range(self.log.partitions)]

    def committed(self) -> list[int | str | None]:
        return [self.log.committed(n) for n in range(self.log.partitions)]

    def saved_offsets(self) -> list[int]:
        checkpoints = map(self.store.checkpoint, range(self.log.partitions))
        return [checkpoint.offsets["events"] if checkpoint else 0 for checkpoint in checkpoints]

    def holds_open_decisions(self, partitions: Iterable[int]) -> bool:
        """Say whether one of these partitions has decisions in an open transaction."""
        with (
            closing(standalone_consumer(self.connection, {})) as consumer,
            translate_errors("reading the ends"),
        ):
            for number in partitions:
                end = self.log.spans(number)["decisions"].stop
                place = TopicPartition(self.connection.topic("decisions"), number)
                # To a read_committed consumer, the partition ends at its first open transaction.
                if consumer.get_watermark_offsets(place, timeout=30)[1] < end:
                    return True
        return False

    def tell_redis(self, command: str) -> None:
        with redis.Redis.from_url(self.primary.url) as client:
            client.execute_command(command)

    def snapshot(self) -> Path:
        self.tell_redis("SAVE")
        return self.primary.folder / "dump.rdb"


AnyHarness = Harness[Any, Any]


def stop(*processes: Process) -> None:
    """Require each to stop cleanly on SIGTERM."""
    for running in processes:
        running.process.terminate()
    for running in processes:
        try:
            code = running.process.wait(_PATIENCE_SECONDS)
        except subprocess.TimeoutExpired:
            raise SoakFailed(f"{running.name} did not stop on SIGTERM") from None
        if code != 0:
            raise _exited(running)


def _ask(condition: Callable[[], Found | None]) -> Found | None:
    try:
        return condition()
    except (LogError, StoreError):  # a server that has just come back
        return None


def _exited(ended: Process) -> SoakFailed:
    ending = ended.log.read_text(errors="replace").splitlines()[-8:]
    code = ended.process.returncode
    return SoakFailed("\n  ".join([f"{ended.name} exited with code {code}:", *ending]))

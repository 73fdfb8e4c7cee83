"""The faults. Each breaks something under load, and returns proof that it took hold."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from confluent_kafka import Producer

from ops.soak.harness import AnyHarness, Harness, SoakFailed, stop
from ops.soak.process import ApiProcess, WorkerProcess
from ops.stack import Kafka, Redis
from paynopay_engine.servers.kafka.clients import client_settings

Fault = Callable[[AnyHarness, random.Random], str]

_STALL_SECONDS = 6


def worker_killed(harness: AnyHarness, rng: random.Random) -> str:
    victim = rng.choice(harness.workers)
    _freeze(harness, victim, in_transaction=True)
    harness.workers.remove(victim)
    victim.kill()
    harness.start_worker()
    harness.settle()
    return f"{victim.name} died with a transaction open"


def zombie_between_transactions(harness: AnyHarness, rng: random.Random) -> str:
    victim = rng.choice(harness.workers)
    _freeze(harness, victim, in_transaction=False)
    _outlive(harness, victim)
    return f"{victim.name} woke after another had committed on its partitions"


def zombie_in_a_transaction(harness: AnyHarness, rng: random.Random) -> str:
    # A commit that had already left the worker ends the transaction after all, so try again.
    for _ in range(10):
        victim = rng.choice(harness.workers)
        before = victim.faults("Kafka")
        _freeze(harness, victim, in_transaction=True)
        _outlive(harness, victim)
        if victim.faults("Kafka") > before:
            return f"{victim.name} woke with a transaction open, and Kafka refused it"
    raise SoakFailed("Kafka refused none of ten zombies that woke with a transaction open")


def worker_joins_and_another_leaves(harness: AnyHarness, rng: random.Random) -> str:
    leaver, joiner = rng.choice(harness.workers), harness.start_worker()
    harness.settle()
    harness.stop_workers(leaver)
    harness.settle()
    return f"{joiner.name} joined, and {leaver.name} left"


def rebalances_during_recovery(harness: AnyHarness, rng: random.Random) -> str:
    leaver = rng.choice(harness.workers)
    with _recoveries_held_up(harness):
        served = {worker: len(worker.said("serving from")) for worker in harness.workers}
        with _catching_up(harness, lambda _, start: start == 0):
            harness.tell_redis("FLUSHALL")
        joiner = harness.start_worker()
        harness.until("the new worker to start recovering", lambda: joiner.said("catching up"))
        rebalances = len(joiner.assignments)
        harness.stop_workers(leaver)
        harness.until("a rebalance", lambda: len(joiner.assignments) > rebalances)
        for worker in harness.workers:
            if len(worker.said("serving from")) > served.get(worker, 0) or worker.ready():
                raise SoakFailed(f"{worker.name} recovered without waiting for an open transaction")
    harness.settle()
    return f"{joiner.name} joined, and {leaver.name} left, before any recovery had ended"


def workers_stalled(harness: AnyHarness, _: random.Random) -> str:
    for worker in harness.workers:
        worker.freeze()
    time.sleep(_STALL_SECONDS)
    waiting = harness.callers.waiting_since(time.monotonic() - _STALL_SECONDS / 2)
    for worker in harness.workers:
        worker.thaw()
    if not waiting:
        raise SoakFailed("no caller waited while every worker was frozen")
    harness.settle()
    return f"all stood still for {_STALL_SECONDS} s, and {waiting} callers waited for half of that"


def api_killed(harness: AnyHarness, rng: random.Random) -> str:
    return _replace_copy(harness, rng, ApiProcess.kill)


def api_stopped(harness: AnyHarness, rng: random.Random) -> str:
    return _replace_copy(harness, rng, stop)


def broker_killed(harness: Harness[Kafka, Any], rng: random.Random) -> str:
    leaver = rng.choice(harness.workers)
    with _starting_over(harness, [worker for worker in harness.workers if worker is not leaver]):
        harness.kafka.kill()
        harness.stop_workers(leaver)
        harness.kafka.start()
        harness.start_worker()
    return f"{leaver.name} stopped on SIGTERM while it was down, and the other recovered"


def broker_restarted(harness: Harness[Kafka, Any], _: random.Random) -> str:
    with _starting_over(harness, harness.workers):
        harness.kafka.stop()
        harness.kafka.start()
    return "every worker dropped its memory and recovered"


def redis_killed(harness: Harness[Any, Redis], _: random.Random) -> str:
    harness.snapshot()
    with _waiting_for_redis(harness):
        harness.redis.kill()
    harness.redis.start()
    harness.settle()
    return "no worker was ready or committed until it was back"


def redis_frozen(harness: Harness[Any, Redis], _: random.Random) -> str:
    with _waiting_for_redis(harness):
        harness.redis.freeze()
    harness.redis.thaw()
    harness.settle()
    return "no worker was ready or committed until it woke"


def redis_flushed(harness: AnyHarness, _: random.Random) -> str:
    with _catching_up(harness, lambda _, start: start == 0):
        harness.tell_redis("FLUSHALL")
    harness.settle()
    return "the workers rebuilt their state from offset 0"


def redis_rolled_back(harness: Harness[Any, Redis], _: random.Random) -> str:
    def moved_on() -> bool:
        return all(
            now > old for now, old in zip(harness.saved_offsets(), harness.old_offsets, strict=True)
        )

    harness.until("checkpoints newer than the snapshot", moved_on)
    with _catching_up(harness, lambda number, start: 0 < start <= harness.old_offsets[number]):
        harness.redis.kill()
        (harness.redis.folder / "dump.rdb").write_bytes(harness.old_snapshot)
        harness.redis.start()
    harness.settle()
    return "the workers caught up from the run's first snapshot"


WORKER_FAULTS: tuple[Fault, ...] = (
    worker_killed,
    zombie_between_transactions,
    zombie_in_a_transaction,
    worker_joins_and_another_leaves,
)
API_FAULTS: tuple[Fault, ...] = (workers_stalled, api_killed, api_stopped)
# A deployment that has moved cannot get over these by itself: its log lacks its past.
FLUSHES: tuple[Fault, ...] = (rebalances_during_recovery, redis_flushed)
# Of a broker and a Redis that have no replica.
OUTAGES: tuple[Fault, ...] = (
    broker_killed,
    broker_restarted,
    redis_killed,
    redis_frozen,
    redis_rolled_back,
)


def _replace_copy(
    harness: AnyHarness, rng: random.Random, end: Callable[[ApiProcess], None]
) -> str:
    """End a copy of the API while calls wait on it, for workers that are frozen for a moment."""
    callers = harness.callers
    callers.copies.remove(victim := rng.choice(callers.copies))
    for worker in harness.workers:
        worker.freeze()
    time.sleep(0.5)
    waiting = callers.waiting_since(time.monotonic())
    for worker in harness.workers:
        threading.Timer(0.2, worker.thaw).start()
    end(victim)
    successor = callers.start_copy()
    harness.until("the API to start", callers.balance)
    harness.settle()
    return f"{victim.name} made way for {successor.name}, while {waiting} callers were waiting"


def _freeze(harness: AnyHarness, victim: WorkerProcess, *, in_transaction: bool) -> None:
    def caught() -> bool:
        victim.freeze()
        time.sleep(0.1)  # for the broker to finish what is already on its way
        if harness.holds_open_decisions(victim.partitions) == in_transaction:
            return True
        victim.thaw()
        time.sleep(0.1)
        return False

    harness.until(
        f"{victim.name} to be {'in' if in_transaction else 'out of'} a transaction", caught
    )


def _outlive(harness: AnyHarness, zombie: WorkerProcess) -> None:
    harness.settle(*(worker for worker in harness.workers if worker is not zombie))
    before = len(zombie.assignments)
    zombie.thaw()
    harness.until("the zombie to join again", lambda: len(zombie.assignments) > before)
    harness.settle()


@contextmanager
def _starting_over(harness: AnyHarness, workers: list[WorkerProcess]) -> Iterator[None]:
    """Require each of these workers to meet a Kafka fault or lose its partitions, and recover."""

    def upsets(worker: WorkerProcess) -> int:
        return worker.faults("Kafka") + len(worker.assignments)

    before = {worker: upsets(worker) for worker in workers}
    yield
    harness.until(
        "each worker to start over", lambda: all(upsets(w) > n for w, n in before.items())
    )
    harness.settle()


@contextmanager
def _waiting_for_redis(harness: AnyHarness) -> Iterator[None]:
    """Require that once each worker has noticed, none is ready or commits as new events arrive."""
    before = {worker: worker.faults("Redis") for worker in harness.workers}
    yield
    harness.until(
        "each worker to notice", lambda: all(w.faults("Redis") > n for w, n in before.items())
    )
    harness.until("the last commits to land", lambda: "pending" not in harness.committed())
    committed, ends = harness.committed(), harness.ends()
    for _ in range(5):
        time.sleep(0.2)  # five of these outlast the pause before a worker tries again
        if any(worker.ready() for worker in harness.workers):
            raise SoakFailed("a worker was ready while Redis was down")
    harness.until("new events", lambda: harness.ends() > ends)
    harness.until("the offsets to stand where they stood", lambda: harness.committed() == committed)


@contextmanager
def _catching_up(harness: AnyHarness, is_start: Callable[[int, int], bool]) -> Iterator[None]:
    """Require each worker to replay a partition from an offset that `is_start` accepts."""

    def starts(worker: WorkerProcess) -> int:
        found = worker.said(r"partition (\d+: catching up from \d+)")
        return sum(is_start(int(f.partition(":")[0]), int(f.split()[-1])) for f in found)

    before = {worker: starts(worker) for worker in harness.workers}
    yield
    harness.until("each worker to catch up", lambda: all(starts(w) > n for w, n in before.items()))


@contextmanager
def _recoveries_held_up(harness: AnyHarness) -> Iterator[None]:
    """Leave a transaction open on the decisions, as a zombie would: no recovery can end."""
    own = {
        "transactional.id": f"{harness.connection.name}.zombie",
        "transaction.timeout.ms": 900_000,
    }
    producer = Producer(client_settings(harness.connection) | own)
    producer.init_transactions(60)
    producer.begin_transaction()
    for number in range(harness.log.partitions):
        producer.produce(
            harness.connection.topic("decisions"), b"never committed", partition=number
        )
    producer.flush()
    yield
    producer.abort_transaction(60)

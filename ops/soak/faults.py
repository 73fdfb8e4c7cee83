"""Each fault breaks a rig under load, waits for proof that it took hold, and returns that proof."""

import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from confluent_kafka import Producer

from ops.soak.process import WorkerProcess
from ops.soak.rig import Rig, SoakFailed
from paynopay_engine.stream.adapters.kafka.clients import client_settings

Fault = Callable[[Rig, random.Random], str]


def worker_killed(rig: Rig, rng: random.Random) -> str:
    victim = rng.choice(rig.workers)
    _freeze(rig, victim, in_transaction=True)
    rig.workers.remove(victim)
    victim.kill()
    rig.start_worker()
    rig.settle()
    return f"{victim.name} died with a transaction open"


def zombie_between_transactions(rig: Rig, rng: random.Random) -> str:
    victim = rng.choice(rig.workers)
    _freeze(rig, victim, in_transaction=False)
    _outlive(rig, victim)
    return f"{victim.name} woke after another had committed on its partitions"


def zombie_in_a_transaction(rig: Rig, rng: random.Random) -> str:
    # A commit that had already left the worker ends the transaction after all, so try again.
    for _ in range(10):
        victim = rng.choice(rig.workers)
        before = victim.faults("Kafka")
        _freeze(rig, victim, in_transaction=True)
        _outlive(rig, victim)
        if victim.faults("Kafka") > before:
            return f"{victim.name} woke with a transaction open, and Kafka refused it"
    raise SoakFailed("Kafka refused none of ten zombies that woke with a transaction open")


def worker_joins_and_another_leaves(rig: Rig, rng: random.Random) -> str:
    leaver, joiner = rng.choice(rig.workers), rig.start_worker()
    rig.settle()
    rig.stop_workers(leaver)
    rig.settle()
    return f"{joiner.name} joined, and {leaver.name} left"


def rebalances_during_recovery(rig: Rig, rng: random.Random) -> str:
    leaver = rng.choice(rig.workers)
    with _recoveries_held_up(rig):
        served = {worker: len(worker.said("serving from")) for worker in rig.workers}
        with _catching_up(rig, lambda _, start: start == 0):
            rig.tell_redis("FLUSHALL")
        joiner = rig.start_worker()
        rig.until("the new worker to start recovering", lambda: joiner.said("catching up"))
        rebalances = len(joiner.assignments)
        rig.stop_workers(leaver)
        rig.until("a rebalance", lambda: len(joiner.assignments) > rebalances)
        for worker in rig.workers:
            if len(worker.said("serving from")) > served.get(worker, 0) or worker.ready():
                raise SoakFailed(f"{worker.name} recovered without waiting for an open transaction")
    rig.settle()
    return f"{joiner.name} joined, and {leaver.name} left, before any recovery had ended"


def broker_killed(rig: Rig, rng: random.Random) -> str:
    leaver = rng.choice(rig.workers)
    with _starting_over(rig, [worker for worker in rig.workers if worker is not leaver]):
        rig.kafka.kill()
        rig.stop_workers(leaver)
        rig.kafka.start()
        rig.start_worker()
    return f"{leaver.name} stopped on SIGTERM while it was down, and the other recovered"


def broker_restarted(rig: Rig, _: random.Random) -> str:
    with _starting_over(rig, rig.workers):
        rig.kafka.stop()
        rig.kafka.start()
    return "every worker dropped its memory and recovered"


def redis_killed(rig: Rig, _: random.Random) -> str:
    rig.snapshot()
    with _waiting_for_redis(rig):
        rig.redis.kill()
    rig.redis.start()
    rig.settle()
    return "no worker was ready or committed until it was back"


def redis_frozen(rig: Rig, _: random.Random) -> str:
    with _waiting_for_redis(rig):
        rig.redis.freeze()
    rig.redis.thaw()
    rig.settle()
    return "no worker was ready or committed until it woke"


def redis_flushed(rig: Rig, _: random.Random) -> str:
    with _catching_up(rig, lambda _, start: start == 0):
        rig.tell_redis("FLUSHALL")
    rig.settle()
    return "the workers rebuilt their state from offset 0"


def redis_rolled_back(rig: Rig, _: random.Random) -> str:
    def moved_on() -> bool:
        return all(now > old for now, old in zip(rig.saved_offsets(), rig.old_offsets, strict=True))

    rig.until("checkpoints newer than the snapshot", moved_on)
    with _catching_up(rig, lambda number, start: 0 < start <= rig.old_offsets[number]):
        rig.redis.kill()
        (rig.redis.folder / "dump.rdb").write_bytes(rig.old_snapshot)
        rig.redis.start()
    rig.settle()
    return "the workers caught up from the run's first snapshot"


FAULTS: tuple[Fault, ...] = (
    worker_killed,
    zombie_between_transactions,
    zombie_in_a_transaction,
    worker_joins_and_another_leaves,
    rebalances_during_recovery,
    broker_killed,
    broker_restarted,
    redis_killed,
    redis_frozen,
    redis_flushed,
    redis_rolled_back,
)


def _freeze(rig: Rig, victim: WorkerProcess, *, in_transaction: bool) -> None:
    def caught() -> bool:
        victim.freeze()
        time.sleep(0.1)  # for the broker to finish what is already on its way
        if rig.holds_open_decisions(victim.partitions) == in_transaction:
            return True
        victim.thaw()
        time.sleep(0.1)
        return False

    rig.until(f"{victim.name} to be {'in' if in_transaction else 'out of'} a transaction", caught)


def _outlive(rig: Rig, zombie: WorkerProcess) -> None:
    rig.settle(*(worker for worker in rig.workers if worker is not zombie))
    before = len(zombie.assignments)
    zombie.thaw()
    rig.until("the zombie to join again", lambda: len(zombie.assignments) > before)
    rig.settle()


@contextmanager
def _starting_over(rig: Rig, workers: list[WorkerProcess]) -> Iterator[None]:
    """Each of these must then meet a Kafka fault or lose its partitions, and recover."""

    def upsets(worker: WorkerProcess) -> int:
        return worker.faults("Kafka") + len(worker.assignments)

    before = {worker: upsets(worker) for worker in workers}
    yield
    rig.until("each worker to start over", lambda: all(upsets(w) > n for w, n in before.items()))
    rig.settle()


@contextmanager
def _waiting_for_redis(rig: Rig) -> Iterator[None]:
    """Once each worker has noticed, none may be ready or commit while new events arrive."""
    before = {worker: worker.faults("Redis") for worker in rig.workers}
    yield
    rig.until(
        "each worker to notice", lambda: all(w.faults("Redis") > n for w, n in before.items())
    )
    rig.until("the last commits to land", lambda: "pending" not in rig.committed())
    committed, ends = rig.committed(), rig.ends()
    for _ in range(5):
        time.sleep(0.2)  # five of these outlast the pause before a worker tries again
        if any(worker.ready() for worker in rig.workers):
            raise SoakFailed("a worker was ready while Redis was down")
    rig.until("new events", lambda: rig.ends() > ends)
    rig.until("the offsets to stand where they stood", lambda: rig.committed() == committed)


@contextmanager
def _catching_up(rig: Rig, is_start: Callable[[int, int], bool]) -> Iterator[None]:
    """Each worker must then fold a partition from an offset that `is_start` accepts."""

    def starts(worker: WorkerProcess) -> int:
        found = worker.said(r"partition (\d+: catching up from \d+)")
        return sum(is_start(int(f.partition(":")[0]), int(f.split()[-1])) for f in found)

    before = {worker: starts(worker) for worker in rig.workers}
    yield
    rig.until("each worker to catch up", lambda: all(starts(w) > n for w, n in before.items()))


@contextmanager
def _recoveries_held_up(rig: Rig) -> Iterator[None]:
    """Leave a transaction open on the decisions, as a zombie would: no recovery can end."""
    own = {"transactional.id": f"{rig.connection.name}.zombie", "transaction.timeout.ms": 900_000}
    producer = Producer(client_settings(rig.connection) | own)
    producer.init_transactions(60)
    producer.begin_transaction()
    for number in range(rig.log.partitions):
        producer.produce(rig.connection.topic("decisions"), b"never committed", partition=number)
    producer.flush()
    yield
    producer.abort_transaction(60)

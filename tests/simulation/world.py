"""Real workers on the in-memory log and store, under a seeded scheduler that breaks things.

Every call that a worker makes to the log or the store passes through `World.call`. There the
worker may die, get an error before or after the call takes effect, or stand still while the rest
of the world goes on, which is how zombies come about.
"""

import copy
import random
from collections import Counter

from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.servers.bundles import LoggedBundles
from paynopay_engine.servers.log import LogError, messages_of
from paynopay_engine.servers.memory import (
    MemoryLog,
    MemoryStore,
    MemoryTransactionalConsumer,
)
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.servers.store import StoreError
from paynopay_engine.worker.committer import Committer
from paynopay_engine.worker.loop import Tuning, Worker
from paynopay_engine.worker.metrics import Metrics
from tests.bank import START, line

PARTITIONS = 3
_LOCAL = {"join", "close", "progress"}  # these involve no round trip that could fail


class Crash(BaseException):
    pass


class Wire:
    def __init__(self, world, target, error):
        self._world, self._target, self._error = world, target, error

    def __getattr__(self, name):
        value = getattr(self._target, name)
        if name in _LOCAL or not callable(value):
            return value
        if name == "reader":
            return lambda *place: Wire(self._world, value(*place), self._error)
        if name == "read" and self._error is LogError:  # short reads stretch a recovery out
            return lambda limit: self._world.call(
                name, value, (self._world.rng.randint(1, 30),), LogError
            )
        return lambda *arguments: self._world.call(name, value, arguments, self._error)


class LateCommitter(Committer):
    """As on another thread, a commit runs at some later moment, or when it is waited for."""

    _waiting = None

    def begin(self, transaction):
        self._waiting = transaction

    def run(self):
        transaction, self._waiting = self._waiting, None
        if transaction is not None:
            self._commit(transaction)

    def outcome(self, *, wait):
        if wait:
            self.run()
        return super().outcome(wait=wait)


class Process:
    def __init__(self, world):
        rng, bundle = world.rng, world.rng.choice(world.bundles)
        self.consumer, self.busy = MemoryTransactionalConsumer(world.log), False
        tuning = Tuning(
            batch_size=rng.choice([1, 5, 40]),
            cache_accounts=rng.choice([0, 3, 1_000]),
            checkpoint_seconds=rng.choice([0.1, 1.0, 10.0]),
            retry_seconds=0.1,
        )
        consumer, store = Wire(world, self.consumer, LogError), Wire(world, world.store, StoreError)
        self.commit = LateCommitter(consumer, store, lambda: world.now)
        self.worker = Worker(
            Wire(world, world.log, LogError),
            consumer,
            store,
            bundle,
            LoggedBundles(Wire(world, world.log, LogError), BundleRegistry(None, bundle)),
            world.metrics,
            tuning,
            lambda: world.now,
            committer=self.commit,
        )


class World:
    metrics = Metrics()

    def __init__(self, seed, bundles, sent):
        """Each event comes with the day on which it reaches the broker. A worker has any bundle.

        In place of an event there may be a function, which is given the world.
        """
        self._acting = []
        self.rng, self.bundles, self.now = random.Random(seed), bundles, START.timestamp()
        self.log, self.store = MemoryLog(PARTITIONS, lambda: self.now), MemoryStore()
        self.unsent = [(self.now + day * 86_400, event) for day, event in reversed(sent)]
        self.fault_rate = self.rng.choice([0.01, 0.03, 0.08])
        self.faults = Counter()
        self.processes, self._snapshots, self._late_writes = [], [{}], []

    def run(self):
        while self.unsent:
            self.tick()
        self._settle()
        return self

    def committed(self, topic):
        return [(partition, *message) for partition, message in messages_of(self.log, topic)]

    def answers(self):
        return [data for data in self._written("answers") if b'"dry_run"' not in data]

    def dry_runs(self):
        return [data for data in self._written("answers") if b'"dry_run"' in data]

    def replies(self):
        return self._written("replies")

    def _written(self, topic):
        return [data for n in range(PARTITIONS) for _, data, _ in self.log.records[topic, n]]

    def tick(self):
        self.now += 0.02
        roll, rng = self.rng.random(), self.rng
        idle = [process for process in self.processes if not process.busy]
        if roll < 0.12:
            self._publish(rng.randint(1, 4))
        elif roll < 0.12 + self.fault_rate:
            self._disturb(idle)
        elif idle:
            process = rng.choice(idle)
            self._act(
                process, Worker.step if rng.random() < 0.8 else lambda _: process.commit.run()
            )
        elif len(self.processes) < 3:
            self.processes.append(Process(self))
        if rng.random() < 0.05:
            self._notice_the_dead()

    def call(self, name, function, arguments, error):
        if self._acting and self.rng.random() < 0.2:  # between any two calls of the deciding thread
            self._acting[-1].commit.run()
        rate = self.fault_rate * (0.1 if name in ("poll", "read") else 1)
        if self.rng.random() >= rate:
            return function(*arguments)
        kinds = ["crash before", "crash after", "refused", "lost reply", "pause", "pause", "late"]
        kind = self.rng.choice(kinds if name == "write" else kinds[:-1])
        if name == "commit" and self.rng.random() < 0.3:
            return self._commit_slowly(function.__self__)
        self.faults[f"{kind}: {name}"] += 1
        if kind == "pause":
            self._pause()
            return function(*arguments)
        if kind == "late":
            self._late_writes.append(copy.deepcopy(arguments))
        if kind in ("crash after", "lost reply"):
            function(*arguments)
        raise Crash if kind.startswith("crash") else error(kind)

    def _publish(self, count):
        for _ in range(min(len(self.unsent), count)):
            time, data = self.unsent.pop()
            self.now = max(self.now, time)
            data(self) if callable(data) else publish_lines([line(data)], self.log)

    def _commit_slowly(self, consumer):
        """The group shows the offsets before the outputs have their markers, as Kafka's may."""
        self.faults["slow marker"] += 1
        transaction, written = consumer._transaction, consumer.commit()
        transaction.state = "open"
        self._pause()
        transaction.state = "committed"
        return written

    def _act(self, process, action):
        process.busy = True
        self._acting.append(process)
        try:
            action(process.worker)
        except Crash:
            self.processes.remove(process)
        self._acting.pop().busy = False

    def _pause(self):
        if self.rng.random() < 0.7:
            for process in self.processes:
                if process.busy:
                    self.log.expel(process.consumer)
        for _ in range(self.rng.randint(5, 60)):
            self.tick()

    def _disturb(self, idle):
        kinds = [
            "join",
            "join",
            "leave",
            "expel",
            "timeout",
            "snapshot",
            "rollback",
            "flush",
            "land",
        ]
        kind = self.rng.choice([*kinds * 3, "outage"])
        self.faults[kind] += 1
        if kind == "join" and len(self.processes) < 3:
            self.processes.append(Process(self))
        elif kind == "leave" and idle:
            self._act(process := self.rng.choice(idle), Worker.close)
            if process in self.processes:
                self.processes.remove(process)
        elif kind == "expel" and self.log.consumers:
            self.log.expel(self.rng.choice(self.log.consumers))
        elif kind == "timeout":
            for consumer in self.log.consumers:
                if consumer._transaction in self.log.open:
                    self.log.end(consumer._transaction, "aborted")
        elif kind == "outage":  # the bank goes on for hours or days, and no worker does
            self.processes = [process for process in self.processes if process.busy]
            self._publish(self.rng.randint(5, 25))
        elif kind == "snapshot":
            self._snapshots.append(copy.deepcopy(self.store.partitions))
        elif kind in ("rollback", "flush"):
            snapshot = self.rng.choice(self._snapshots) if kind == "rollback" else {}
            self.store.partitions = copy.deepcopy(snapshot)
        elif kind == "land" and self._late_writes:
            try:
                self.store.write(*self._late_writes.pop())
            except StoreError:
                self.faults["late write refused"] += 1

    def _notice_the_dead(self):
        living = [process.consumer for process in self.processes]
        for consumer in [consumer for consumer in self.log.consumers if consumer not in living]:
            self.log.expel(consumer)
        for transaction in self.log.open - {consumer._transaction for consumer in living}:
            self.log.end(transaction, "aborted")

    def _settle(self):
        """Stop breaking things, let the workers finish, then save all that one of them knows."""
        self.fault_rate, self.now = 0, self.now + 40 * 86_400  # past every deadline
        for _ in range(3):
            quiet = 0
            for _ in range(20_000):
                self.now += 1
                self.tick()
                spans = [self.log.spans(partition)["events"] for partition in range(PARTITIONS)]
                behind = any(self.log.offsets.get(p, 0) < len(span) for p, span in enumerate(spans))
                ready = self.processes and all(process.worker.ready for process in self.processes)
                quiet = quiet + 1 if ready and not behind else 0
                self.now += 86_400 * (quiet == 15)  # a worker is in no hurry over a fee's clock
                if quiet > 30:
                    break
            else:
                raise AssertionError("the workers never caught up")
            while self.processes:
                self.processes.pop().worker.close()

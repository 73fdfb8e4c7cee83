"""The real connector and real workers, under faults, between a bank's topics and its decisions."""

import json
from collections import Counter
from contextlib import suppress

import pytest

from paynopay_engine.connect import entries, feed_delays, merge
from paynopay_engine.connect.connector import Connector
from paynopay_engine.connect.metrics import ConnectorMetrics
from paynopay_engine.connect.sources import parse_sources
from paynopay_engine.servers.log import LogError
from paynopay_engine.servers.source_progress import Progress
from tests.bank import rules_only
from tests.engine.connect.feeds import mapper
from tests.simulation.source_bank import POLICY, SOURCES, SourceBank
from tests.simulation.test_faults import SEEDS
from tests.simulation.world import PARTITIONS, Crash, World

BUNDLE, MAPPER = rules_only(POLICY), mapper(SOURCES)
SETTINGS = parse_sources(SOURCES, "sources.toml")


class Consumer:
    """Stands in for Kafka. Each partition arrives at its own pace, and time passes in a call."""

    finished, joined, rebalances = False, True, 1

    def __init__(self, run):
        self.run, self.committed = run, dict(run.offsets)
        self.progress, self.paused = Progress(self.committed), set()
        self.newest_postings = dict(run.noted)

    def join(self):
        self.run.pass_time(self.run.rng.choice([1, 1, 400]))

    def poll(self, _limit, _seconds):
        rng, positions, found = self.run.rng, self.progress.positions, []
        self.run.pass_time(rng.choice([1] * 60 + [200]))
        for place, messages in self.run.bank.topics.items():
            if place not in self.paused and rng.random() < 0.6:
                found += (some := messages[positions[place] :][: rng.randint(1, 9)])
                positions[place] += len(some)
        return found

    def look(self, *, now):
        if now or self.run.rng.random() < 0.05:
            self.progress.look({at: len(messages) for at, messages in self.run.bank.topics.items()})

    def commit(self, events, unmapped, offsets):
        assert not unmapped
        fault = self.run.rng.choice([None] * 100 + ["refused", "lost reply", "crash"])
        if fault != "refused":
            for event in events:
                self.run.world.log.send(*event)
            self.run.offsets.update(offsets)
            self.committed.update(offsets)
            self.run.noted |= {at: one for at, one in self.newest_postings.items() if at in offsets}
        if fault:
            self.run.bank.seen[fault] += 1
            raise Crash if fault == "crash" else LogError(fault)

    def pause(self, places):
        self.paused = places

    def lag(self, _place):
        return 0

    def close(self):
        pass


class Run:
    def __init__(self, seed):
        self.world = World(seed, [BUNDLE], [])
        self.world.fault_rate, self.rng = 0.005, self.world.rng
        self.now = self.world.now  # the workers' clock leaps when one of them stands still
        self.bank = SourceBank(self.rng, self.now)
        self.readers = [self.world.log.reader("decisions", n, 0) for n in range(PARTITIONS)]
        self.offsets, self.noted, self.ticks = dict.fromkeys(self.bank.topics, 0), {}, 0

    def pass_time(self, ticks):
        for _ in range(ticks):
            self.now, self.ticks = self.now + 0.05, self.ticks + 1
            assert self.ticks < 100_000, "an item was never decided"
            if self.ticks > 100 and self.rng.random() < 0.2:
                self.bank.step(self.now - 0.01)
            self.bank.deliver(self.now)
        self.world.now = max(self.world.now, self.now)
        self.world.tick()
        for *_, data in (message for reader in self.readers for message in reader.read(100)):
            self.bank.hear(json.loads(data), self.now)

    def is_set(self):
        return self.bank.finished

    def wait(self, _seconds):
        self.pass_time(20)


def simulate(seed):
    run = Run(seed)
    while not run.bank.finished:
        metrics = ConnectorMetrics(SETTINGS)
        with suppress(Crash):
            Connector(lambda: Consumer(run), MAPPER, SETTINGS, metrics, run, lambda: run.now).run()
    records = run.world.log.records
    assert not any(records["rejects", n] for n in range(PARTITIONS))
    assert sum(len(records["events", n]) for n in range(PARTITIONS)) == sum(run.offsets.values())
    return run.bank.seen


@pytest.mark.slow
def test_every_request_meets_the_true_balance_whatever_the_feeds_do():
    seen = Counter()
    for seed in SEEDS[: max(1, len(SEEDS) // 10)]:
        try:
            seen += simulate(seed)
        except AssertionError as error:
            error.add_note(f"Run it alone with PAYNOPAY_FIRST_SEED={seed} PAYNOPAY_SEEDS=1")
            raise
    wanted = {"tie", "early", "late", "pay", "return", "refused", "lost reply", "crash"}
    assert len(SEEDS) < 100 or wanted <= seen.keys()


SABOTAGE = {
    "waiting for a feed that lags": (feed_delays, "_MARGIN", 0),
    "passing what is dated ahead": (entries, "_FEED_DELAY_SECONDS", -3_600),
    "keeping a backdated posting in its place": (merge.Merge, "_reorder", lambda *_: False),
    "reading all that was written": (Progress, "reached", lambda progress, _: progress.looks),
}


@pytest.mark.parametrize("guard", SABOTAGE)
def test_the_simulation_fails_without(guard, monkeypatch):
    monkeypatch.setattr(*SABOTAGE[guard])
    with pytest.raises(AssertionError):  # noqa: PT012
        for seed in range(100):
            simulate(seed)

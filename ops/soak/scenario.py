"""One soak from its first event to its audit, on servers that are running."""

import random
from collections.abc import Sequence
from contextlib import closing

from ops.soak.audit import Audit, audit, audit_calls
from ops.soak.faults import FLUSHES, Fault
from ops.soak.harness import AnyHarness, SoakFailed
from ops.soak.move import move
from ops.soak.traffic import traffic
from ops.soak.witnesses import check_witnesses
from paynopay_engine.bundle.files import load_bundle
from paynopay_engine.servers.kafka.log import KafkaLog


def schedule(kinds: Sequence[Fault], count: int, rng: random.Random) -> list[Fault]:
    """Order the faults so that every kind comes once before any comes again."""
    faults: list[Fault] = []
    while len(faults) < count:
        faults += rng.sample(kinds, len(kinds))
    return faults[:count]


class Scenario:
    """Spreads faults evenly over at least `events` events, and prints what each one did."""

    def __init__(self, events: int, rate: int, accounts: int, seed: int) -> None:
        self._events, self._rate = events, rate
        self._feed, self._rng = traffic(seed, accounts), random.Random(seed)

    def run(self, harness: AnyHarness, faults: Sequence[Fault]) -> Audit:
        with closing(harness):
            self._strike(harness, faults, self._events)
            harness.finish()
            return _audit(harness)

    def run_with_move(self, old: AnyHarness, faults: Sequence[Fault]) -> tuple[Audit, Audit]:
        """Double the partitions half-way, and audit both deployments."""
        faults = sorted(faults, key=lambda fault: fault not in FLUSHES)
        half = max(len(faults) // 2, sum(fault in FLUSHES for fault in faults))
        with closing(old):
            self._strike(old, faults[:half], self._events // 2)
            new = move(old, 2 * old.log.partitions)
        print(f"moved from {old.log.partitions} partitions to {new.log.partitions}", flush=True)
        before = _audit(old)  # now, before a fault rolls its state back
        with closing(new):
            self._strike(new, faults[half:], self._events - self._events // 2)
            new.finish()
        check_witnesses(new.log)
        return before, _audit(new, old.log)

    def _strike(self, harness: AnyHarness, faults: Sequence[Fault], events: int) -> None:
        load = harness.begin(self._feed, self._rate)
        harness.begin_calls()

        def send_until(total: int) -> None:
            while (before := load.sent) < total:
                harness.until("the load to go on", lambda: load.sent > before)

        for number, fault in enumerate(faults, 1):
            send_until(events * number // (len(faults) + 1))
            name = fault.__name__.replace("_", " ")
            with harness.releasing() as command:
                print(
                    f"{number:3}  at {load.sent:9,}  {name}, during {command}: ", end="", flush=True
                )
                print(fault(harness, self._rng), flush=True)
                harness.settle_callers()
        send_until(events)


def _audit(harness: AnyHarness, moved_from: KafkaLog | None = None) -> Audit:
    for log in filter(None, (harness.log, moved_from)):
        log.close()  # its clients may remember leaders from before the faults
    result = audit(harness.log, harness.store, load_bundle(harness.bundle), moved_from)
    audit_calls(harness.log, harness.callers.calls, result)
    result.slowest_after_seconds = harness.slowest_after_seconds
    if harness.load and result.events < (sent := harness.load.sent):
        raise SoakFailed(f"{sent:,} events were sent, and Kafka holds {result.events:,}")
    return result

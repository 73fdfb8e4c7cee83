"""Every metric of a worker. Counts are of what was committed; no label names an account."""

from collections import Counter as Tally
from collections.abc import Mapping, Sequence

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from paynopay_engine.core.engine import Outcome
from paynopay_engine.stream.log import Message
from paynopay_engine.stream.store import StoreError

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._events = Counter(
            "paynopay_events", "Events, by what became of them.", ["result"], registry=registry
        )
        self._decisions = Counter(
            "paynopay_decisions", "Decisions.", ["action", "decided_by"], registry=registry
        )
        self._rejects = Counter(
            "paynopay_rejects", "Rejected events.", ["cause"], registry=registry
        )
        self._faults = Counter(
            "paynopay_faults", "Faults that led to a recovery.", ["source"], registry=registry
        )
        self._lag = Gauge(
            "paynopay_lag_events", "Events not yet read.", ["partition"], registry=registry
        )
        self._latency = Histogram(
            "paynopay_commit_latency_seconds",
            "From the broker taking a batch's oldest event to its commit.",
            buckets=_SECONDS,
            registry=registry,
        )

    def committed(self, outcome: Outcome, messages: Sequence[Message], now: float) -> None:
        self._events.labels("decided").inc(len(outcome.decisions))
        self._events.labels("applied").inc(outcome.applied)
        self._events.labels("repeat").inc(outcome.repeats)
        self._events.labels("rejected").inc(len(outcome.rejects))
        for labels, count in Tally((d.action, d.decided_by) for d in outcome.decisions).items():
            self._decisions.labels(*labels).inc(count)
        for cause, count in Tally(reject.cause for reject in outcome.rejects).items():
            self._rejects.labels(cause).inc(count)
        self._latency.observe(now - messages[0][1])

    def fault(self, fault: Exception) -> None:
        self._faults.labels("redis" if isinstance(fault, StoreError) else "kafka").inc()

    def lag(self, by_partition: Mapping[int, int]) -> None:
        self._lag.clear()
        for partition, events in by_partition.items():
            self._lag.labels(partition).set(events)

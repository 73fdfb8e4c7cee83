"""Every metric of a worker. Counts are of what was committed; no label names an account.

The worker adds to plain numbers, which become Prometheus samples only when they are scraped.
"""

import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from itertools import compress, groupby, repeat
from math import inf
from operator import itemgetter, sub
from typing import NamedTuple, get_args
from weakref import WeakKeyDictionary

import numpy as np
from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import HistogramMetricFamily

from paynopay_contracts.charges import ChargeCause
from paynopay_contracts.decisions import FallbackCause, RejectCause
from paynopay_engine.core import BatchResult
from paynopay_engine.model.drift import Drift
from paynopay_engine.model.scoring import Model
from paynopay_engine.servers.store import StoreError
from paynopay_engine.worker.partition import Partition


class Kind(NamedTuple):
    help: str
    labels: tuple[str, ...] = ()
    # Series that exist from the start, so that an alert sees their first increase.
    known: tuple[str, ...] = ()


COUNTERS = {
    "events": Kind(
        "Events, by what became of them.",
        ("result",),
        ("decided", "applied", "repeat", "question", "rejected"),
    ),
    "decisions": Kind("Decisions, every revision counted.", ("action", "decided_by")),
    "holds": Kind("Decisions on holds and their increments.", ("action",)),
    "charges": Kind(
        "Ends of pending fees. All but `overdrawn` waive.", ("cause",), get_args(ChargeCause)
    ),
    "rejects": Kind("Rejected events.", ("cause",), get_args(RejectCause)),
    "fallbacks": Kind("Decisions left to the fallback.", ("cause",), get_args(FallbackCause)),
    "rule_faults": Kind("Decisions on which a rule or an opt-in could not be applied."),
    "balances_in_doubt": Kind("Uncovered items whose reservations may be counted twice."),
    "lapsed_reservations": Kind("Reservations that ended with no posting or closure."),
    "bound_answers": Kind("Outputs that an earlier worker's answer overruled."),
    "fees_minor": Kind("Fees charged, with tax, in minor units.", ("currency",)),
    "expected_gain_minor": Kind("Expected values above zero of the actions taken.", ("currency",)),
    "expected_loss_minor": Kind(
        "Those below zero. Expected profit is gain less loss.", ("currency",)
    ),
    "stage_seconds": Kind("Time spent in each stage of a batch.", ("stage",)),
    "faults": Kind("Faults that led to a recovery.", ("source",), ("kafka", "redis")),
}
GAUGES = {
    "ready": Kind("1 when in the group, with every assigned partition recovered."),
    "lag_events": Kind("Offsets not yet read.", ("partition",)),
    "checkpoint_age_seconds": Kind(
        "How long committed events have waited for Redis.", ("partition",)
    ),
    "bundle_partitions": Kind("Partitions on which each bundle is live.", ("bundle_id",)),
    "challenger_share": Kind("The share of accounts that a challenger has.", ("bundle_id",)),
    "halted": Kind("1 while payments into overdraft are halted."),
    "reserved_minor": Kind("Promised and not yet seen posted, in minor units.", ("currency",)),
    "reservations": Kind("Open reservations."),
    "old_reservations": Kind("Reservations that the bank should have posted or closed by now."),
    "open_reviews": Kind("Items waiting for review."),
    "overdue_reviews": Kind("Open reviews past their deadline."),
    "pending_fees": Kind("Items that have a fee pending."),
    "drift_psi": Kind(
        "Stability index of the last 10,000 scored items against training.", ("feature",)
    ),
}
HISTOGRAMS = {
    "event_to_answer_seconds": "From the broker taking an event to the end of its batch's answers.",
    "event_to_commit_seconds": "From the broker taking an event to the commit of its batch.",
}
BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)


class Served(NamedTuple):
    """What came of some events of one partition."""

    partition: int
    result: BatchResult
    taken_at: list[float]  # by the broker, of each
    answered_at: float


Values = dict[str, Counter[tuple[str, ...]]]


def _zeroed(kinds: Mapping[str, Kind]) -> Values:
    return {
        name: Counter({(label,): 0 for label in kind.known} if kind.labels else {(): 0})
        for name, kind in kinds.items()
    }


class _Histogram:
    def __init__(self) -> None:
        self._within = [0] * (len(BUCKETS) + 1)  # events no slower than each bucket, then all
        self._sum = 0.0

    def add(self, seconds: Iterable[float]) -> None:
        ordered = sorted(seconds)
        self._sum += max(0.0, sum(ordered))
        for index, most in enumerate((*BUCKETS, inf)):
            self._within[index] += bisect_right(ordered, most)

    def family(self, name: str) -> Metric:
        buckets = list(zip([*map(str, map(float, BUCKETS)), "+Inf"], self._within, strict=True))
        return HistogramMetricFamily(f"paynopay_{name}", HISTOGRAMS[name], buckets, self._sum)


class _Timing:
    """Adds the time inside it to a stage. A generator would cost more than some stages do."""

    def __init__(self) -> None:
        self.seconds = 0.0

    def __enter__(self) -> None:
        self._started = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter() - self._started


class Metrics:
    def __init__(self, old_reservation_days: int = 5) -> None:
        self._old_days = old_reservation_days
        self._counters, self._gauges = _zeroed(COUNTERS), _zeroed(GAUGES)
        self._stages = defaultdict[str, _Timing](_Timing)
        self._answering, self._committing = _Histogram(), _Histogram()
        self._drifts: WeakKeyDictionary[Model, Drift] = WeakKeyDictionary()
        self._drift: Drift | None = None
        self._shares: dict[tuple[str, ...], float] = {}
        self.halted = False
        self._ready: Callable[[], bool] = bool
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def watch(self, ready: Callable[[], bool]) -> None:
        self._ready = ready

    def timing(self, stage: str) -> AbstractContextManager[None]:
        return self._stages[stage]

    def spent(self, seconds: Mapping[str, float]) -> None:
        for stage, more in seconds.items():
            self._stages[stage].seconds += more

    def committed(self, served: list[Served], committed_at: float) -> None:
        """Count a commit's events, and time each from when the broker took it."""
        with self.timing("metrics"):
            whole, taken_at, answering = BatchResult(), list[float](), list[float]()
            for one in served:
                whole.add(one.result)
                taken_at += one.taken_at
                answering += map(sub, repeat(one.answered_at), one.taken_at)
            self._count(whole)
            self._answering.add(answering)
            self._committing.add(map(sub, repeat(committed_at), taken_at))

    def _count(self, result: BatchResult) -> None:
        counters = self._counters
        events, decisions = counters["events"], counters["decisions"]
        events["decided",] += result.decided
        events["applied",] += result.applied
        events["repeat",] += result.repeats
        events["question",] += result.questions
        events["rejected",] += len(result.rejects)
        counters["lapsed_reservations"][()] += result.lapsed
        counters["bound_answers"][()] += result.bound
        for reject in result.rejects:
            counters["rejects"][reject.cause,] += 1
        for charge in result.charges:
            counters["charges"][charge.cause,] += 1
            counters["fees_minor"][charge.currency,] += charge.total_fees_minor
        counts = Counter(result.labels)
        for kind, count in counts.items():
            decisions[kind.action, kind.decided_by] += count
            if kind.hold:
                counters["holds"][kind.action,] += count
            counters["rule_faults"][()] += count * kind.rule_fault
            counters["balances_in_doubt"][()] += count * kind.in_doubt
            if kind.overdraws and kind.action != "review" and kind.fallback_cause:
                counters["fallbacks"][kind.fallback_cause,] += count
        currencies = {kind.currency for kind in counts}
        for currency in currencies:
            own, fees = result.values_minor, result.fees_minor
            if len(currencies) > 1:
                chosen = [kind.currency == currency for kind in result.labels]
                own, fees = list(compress(own, chosen)), list(compress(fees, chosen))
            counters["fees_minor"][currency,] += sum(fees)
            net, gross = sum(own), sum(map(abs, own))
            counters["expected_gain_minor"][currency,] += (gross + net) // 2
            counters["expected_loss_minor"][currency,] += (gross - net) // 2
        for model, batches in groupby(result.scored, itemgetter(0)):
            if model not in self._drifts:
                self._drifts[model] = Drift(model)
            _, *columns = zip(*batches, strict=True)
            features, probabilities, scored = map(np.concatenate, columns)
            self._drifts[model].add(features[scored], probabilities[scored])

    def fault(self, fault: Exception) -> None:
        self._counters["faults"]["redis" if isinstance(fault, StoreError) else "kafka",] += 1

    def observe(self, partitions: Iterable[Partition], lags: Mapping[int, int], now: float) -> None:
        """Take stock of the partitions being served."""
        gauges, drift, old_day = _zeroed(GAUGES), None, now / 86_400 - self._old_days - 1
        gauges["lag_events"].update({(str(number),): lag for number, lag in lags.items()})
        shares = dict[tuple[str, ...], float]()
        for partition in partitions:
            state, bundle = partition.state, partition.engine.bundle
            waited = round(now - (partition.unsaved_since or now))
            gauges["checkpoint_age_seconds"][str(partition.number),] = waited
            gauges["bundle_partitions"][bundle.id,] += 1
            if bundle.trial:
                shares[bundle.trial.challenger_id,] = bundle.trial.share
            for currency, days in state.exposure.items():
                gauges["reserved_minor"][currency,] += sum(minor for _, minor in days.values())
                for day, (count, _) in days.items():
                    gauges["reservations"][()] += count
                    gauges["old_reservations"][()] += count * (day <= old_day)
            deadlines = [at for reviews in state.deadlines.values() for at in reviews.values()]
            gauges["open_reviews"][()] += len(deadlines)
            gauges["overdue_reviews"][()] += sum(at <= now for at in deadlines)
            gauges["pending_fees"][()] += sum(map(len, state.fee_deadlines.values()))
            drift = drift or (self._drifts.get(bundle.model) if bundle.model else None)
        self._gauges, self._drift, self._shares = gauges, drift, shares

    def collect(self) -> Iterator[Metric]:
        drift = self._drift.indices() if self._drift else {}
        values: dict[str, Mapping[tuple[str, ...], float]] = {
            **self._counters,
            **self._gauges,
            "stage_seconds": {(name,): one.seconds for name, one in list(self._stages.items())},
            "ready": {(): float(self._ready())},
            "halted": {(): float(self.halted)},
            "challenger_share": self._shares,
            "drift_psi": {(name,): index for name, index in drift.items()},
        }
        for kinds, kind_name, suffix in ((COUNTERS, "counter", "_total"), (GAUGES, "gauge", "")):
            for name, kind in kinds.items():
                metric = Metric(f"paynopay_{name}", kind.help, kind_name)
                for labels, value in list(values[name].items()):  # the worker may be adding some
                    metric.add_sample(
                        metric.name + suffix, dict(zip(kind.labels, labels, strict=True)), value
                    )
                yield metric
        yield self._answering.family("event_to_answer_seconds")
        yield self._committing.family("event_to_commit_seconds")

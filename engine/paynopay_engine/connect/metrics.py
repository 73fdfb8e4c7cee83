"""Every metric of a connector. Counts are of what was committed; no label names an account."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import get_args

from prometheus_client import CollectorRegistry, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from paynopay_engine.connect.mapper import Result
from paynopay_engine.connect.sources import Sources
from paynopay_engine.servers.source_messages import Place

_PLACE = ["topic", "partition"]
_SIGNS_OF_LIFE = ("mapped", "history")


class ConnectorMetrics:
    def __init__(self, sources: Sources) -> None:
        self.ready, self.overdue_requests, topics = False, 0, sources.topics
        self._feeds = sorted({(source.topic, source.type) for source in sources.source})
        self._heard_at: dict[str, float] = {}  # of the topics that this connector reads
        # Every series exists from the start, so that an alert sees its first increase.
        self.messages = Counter({(t, result): 0 for t in topics for result in get_args(Result)})
        self._faults = Counter(kafka=0, registry=0)
        # For each partition: its committed offset, its lag, and when it last moved or had none.
        self._places: dict[Place, tuple[int, int, float]] = {}
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(self)

    def count(self, messages: Mapping[tuple[str, Result], int]) -> None:
        self.messages.update(messages)
        now = time.monotonic()
        self._heard_at = self._heard_at | {
            t: now for t, result in messages if result in _SIGNS_OF_LIFE
        }

    def fault(self, source: str) -> None:
        self._faults[source] += 1
        self.ready = False

    def follow(self, places: Mapping[Place, tuple[int, int]]) -> None:
        """Take each partition's committed offset and lag."""
        now, found = time.monotonic(), {}
        for place, (offset, lag) in places.items():
            was, had_lag, since = self._places.get(place, (offset, 0, now))
            found[place] = offset, lag, since if had_lag and lag and offset == was else now
        self._places = found
        self._heard_at = {topic: self._heard_at.get(topic, now) for topic, _ in places}

    def collect(self) -> Iterator[Metric]:
        messages = CounterMetricFamily(
            "paynopay_connect_messages", "Messages, by result.", labels=["topic", "result"]
        )
        for labels, count in self.messages.items():
            messages.add_metric(labels, count)
        faults = CounterMetricFamily("paynopay_connect_faults", "Retries.", labels=["source"])
        for source, count in self._faults.items():
            faults.add_metric([source], count)
        lags = GaugeMetricFamily("paynopay_connect_lag_messages", "Not committed.", labels=_PLACE)
        held = GaugeMetricFamily(
            "paynopay_connect_held_seconds", "Since a partition with lag moved.", labels=_PLACE
        )
        for (topic, partition), (_, lag, since) in self._places.items():
            lags.add_metric([topic, str(partition)], lag)
            held.add_metric([topic, str(partition)], time.monotonic() - since if lag else 0)
        silent = GaugeMetricFamily(
            "paynopay_connect_silent_seconds", "Since its last event.", labels=["topic", "type"]
        )
        for topic, kind in self._feeds:
            if heard_at := self._heard_at.get(topic):
                silent.add_metric([topic, kind], time.monotonic() - heard_at)
        overdue = CounterMetricFamily(
            "paynopay_connect_overdue_requests",
            "Requests that could wait no longer for their postings.",
            self.overdue_requests,
        )
        ready = GaugeMetricFamily("paynopay_connect_ready", "1 when in the group.", self.ready)
        yield from (messages, faults, lags, held, silent, overdue, ready)

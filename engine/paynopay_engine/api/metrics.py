"""Every metric of the API. No label names an account or a caller."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from paynopay_engine.api.exchange import Exchange
from paynopay_engine.worker.metrics import BUCKETS


class ApiMetrics:
    def __init__(self, exchange: Exchange) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._calls = Counter("paynopay_api_calls", "Calls.", ["call", "status"], registry=registry)
        self._seconds = Histogram(
            "paynopay_api_call_seconds", "To reply.", ["call"], registry=registry, buckets=BUCKETS
        )
        ready = Gauge("paynopay_api_ready", "1 while Kafka can be used.", registry=registry)
        ready.set_function(lambda: not exchange.gateway.problem)
        waiting = Gauge("paynopay_api_waiting_items", "Answers awaited.", registry=registry)
        waiting.set_function(lambda: exchange.waiting)

    def count(self, call: str, status: int, seconds: float) -> None:
        self._calls.labels(call, status).inc()
        self._seconds.labels(call).observe(seconds)

"""Every metric of the API. No label names an account or a caller."""

from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from paynopay_contracts.api import STATUSES
from paynopay_engine.api.exchange import Exchange
from paynopay_engine.worker.metrics import BUCKETS

_CALLS = "decide", "look_up", "send_event", "list_charges", "get_limit"


class ApiMetrics:
    def __init__(
        self, is_ready: Callable[[], bool], calls_waiting: Callable[[], int], exchange: Exchange
    ) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        calls = Counter("paynopay_api_calls", "Calls.", ["call", "status"], registry=registry)
        seconds = Histogram(
            "paynopay_api_call_seconds", "To reply.", ["call"], registry=registry, buckets=BUCKETS
        )
        # Each starts at zero, or Prometheus would miss its first rise.
        statuses = {200, 202, *(status for status, _ in STATUSES.values())}
        self._calls = {(call, one): calls.labels(call, one) for call in _CALLS for one in statuses}
        self._seconds = {call: seconds.labels(call) for call in _CALLS}
        gauges: dict[str, tuple[str, Callable[[], float]]] = {
            "ready": ("1 while /readyz is 200.", is_ready),
            "waiting_items": ("Calls that have yet to be replied to.", calls_waiting),
            "delay_seconds": (
                "The age of its oldest event unanswered.",
                lambda: exchange.delay_seconds,
            ),
        }
        for name, (text, read) in gauges.items():
            Gauge(f"paynopay_api_{name}", text, registry=registry).set_function(read)

    def count(self, call: str, status: int, seconds: float) -> None:
        self._calls[call, status].inc()
        self._seconds[call].observe(seconds)

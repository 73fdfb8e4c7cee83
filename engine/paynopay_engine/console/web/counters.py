"""What the console counts as it happens."""

from prometheus_client import CollectorRegistry, Counter


class Counters:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self.answers = self._by_result(
            "answers", "Overrides and recommendations", "sent", "unconfirmed", "not_sent"
        )
        self.sign_ins = self._by_result("sign_ins", "Passwords tried", "ok", "wrong", "throttled")

    def _by_result(self, name: str, meaning: str, *results: str) -> dict[str, Counter]:
        counter = Counter(f"paynopay_console_{name}", meaning, ["result"], registry=self.registry)
        return {result: counter.labels(result) for result in results}

"""The real worker on a log and a store in memory."""

from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Bundle
from paynopay_engine.servers.memory import (
    MemoryLog,
    MemoryStore,
    MemoryTransactionalConsumer,
)
from paynopay_engine.worker.loop import Tuning, Worker
from paynopay_engine.worker.metrics import Metrics


class Embedded:
    def __init__(self, bundle: Bundle, partitions: int = 4) -> None:
        self.log, self.store, self.metrics = MemoryLog(partitions), MemoryStore(), Metrics()
        consumer, registry = MemoryTransactionalConsumer(self.log), BundleRegistry(None, bundle)
        self.worker = Worker(
            self.log, consumer, self.store, bundle, registry, self.metrics, Tuning()
        )

    def drain(self) -> None:
        """Work until every event sent so far is committed."""
        while self.worker.step() or not self.worker.ready:
            pass

"""The real worker on a log and a store in memory."""

from paynopay_engine.bundle import Shelf
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.stream.memory import MemoryLog, MemoryStore, MemoryTransactionalConsumer
from paynopay_engine.stream.metrics import Metrics
from paynopay_engine.stream.worker import Tuning, Worker


class Embedded:
    def __init__(self, bundle: Bundle, partitions: int = 4) -> None:
        self.log, self.store, self.metrics = MemoryLog(partitions), MemoryStore(), Metrics()
        consumer, shelf = MemoryTransactionalConsumer(self.log), Shelf(None, bundle)
        self.worker = Worker(self.log, consumer, self.store, bundle, shelf, self.metrics, Tuning())

    def drain(self) -> None:
        """Work until every event sent so far is committed."""
        while self.worker.step() or not self.worker.ready:
            pass

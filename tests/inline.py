"""The real worker on real servers, stepped by the test itself: quicker to start than a process."""

import time

from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.servers.bundles import LoggedBundles
from paynopay_engine.servers.kafka.transactional_consumer import KafkaTransactionalConsumer
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.worker.loop import Tuning, Worker
from paynopay_engine.worker.metrics import Metrics
from tests.bank import rules_only
from tests.streaming import until


class InlineWorker:
    def __init__(self, bank, bundle, registry=None, clock=time.time):
        bundle = rules_only(bundle) if isinstance(bundle, str) else bundle
        self._bank, self.metrics = bank, Metrics()
        parts = bank.log, KafkaTransactionalConsumer(bank.log), RedisStore(bank.connection)
        tuning = Tuning(wait_seconds=0.01, checkpoint_seconds=0.2, identity_seconds=1)
        bundles = LoggedBundles(bank.log, BundleRegistry(registry, bundle))
        self.worker = Worker(*parts, bundle, bundles, self.metrics, tuning, clock=clock)

    def until(self, condition):
        def stepped():
            for _ in range(10):
                self.worker.step()
            return condition()

        return until(stepped)

    def drain(self):
        self.until(lambda: self.worker.ready and self._bank.caught_up())

    def __enter__(self):
        return self

    def __exit__(self, error, *_):
        if error:
            self.worker.lost()
        self.worker.close()

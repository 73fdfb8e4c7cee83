"""Publishes a feed at a steady rate, whatever is happening to the workers."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.publisher import KafkaPublisher
from paynopay_engine.servers.log import LogError
from paynopay_engine.servers.publishing import publish_lines

_BURST_SECONDS = 0.02


class Load:
    def __init__(self, log: KafkaLog, feed: Iterator[bytes], per_second: int) -> None:
        self.sent = 0
        self._log, self._feed = log, feed
        self._burst = max(1, round(per_second * _BURST_SECONDS))
        self._stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1)
        self._running = self._thread.submit(self._run)

    def check(self) -> None:
        """Raise whatever ended the publishing."""
        if self._running.done():
            self._running.result()

    def stop(self) -> None:
        self._stopping.set()
        self._thread.shutdown()

    def _run(self) -> None:
        publisher, wait = KafkaPublisher(self._log), 0.0
        while not self._stopping.wait(wait):
            began = time.monotonic()
            try:
                self.sent += publish_lines(islice(self._feed, self._burst), publisher)["sent"]
            except LogError:  # whatever part of the burst arrived is in the reference too
                publisher = KafkaPublisher(self._log)
            wait = max(0, began + _BURST_SECONDS - time.monotonic())

"""A worker's life: it tells the log of its bundle, and works only while it has the live one."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, Started, encode_event
from paynopay_engine.core import MOST_CLOCK_SKEW_SECONDS, Bundle, BundleMissingError, FindBundle
from paynopay_engine.servers.live_bundle import check_fits, live_record
from paynopay_engine.servers.log import Log, LogError, read_span
from paynopay_engine.servers.publishing import Publisher
from paynopay_engine.servers.store import Store, StoreError, own_checkpoints
from paynopay_engine.worker.loop import Arrival, Worker
from paynopay_engine.worker.metrics import Metrics
from paynopay_engine.worker.recovery import OTHER_ZONE

logger = logging.getLogger(__name__)

_IF_LOST = "If it is lost for good, see --instead-of in docs/operations/releases.md"

Answer = TypeVar("Answer")


class _StoppedError(Exception):
    """We were told to stop while waiting."""


@dataclass
class Service:
    log: Log
    store: Store
    bundle: Bundle
    find_bundle: FindBundle
    metrics: Metrics
    new_publisher: Callable[[], Publisher]
    new_worker: Callable[[Arrival], Worker]
    stop: threading.Event
    retry_seconds: float = 1.0
    worker: Worker | None = None  # None while we are out of the group

    @property
    def ready(self) -> bool:
        return bool((worker := self.worker) and worker.ready)

    @property
    def stuck(self) -> bool:
        return bool((worker := self.worker) and worker.stuck)

    def run(self) -> None:
        """Work until told to stop. Raises PaynopayError where going on would be wrong."""
        with suppress(_StoppedError):
            arrival = Arrival(self._patiently(self._announce), time.time())
            while not self.stop.is_set():
                try:
                    if isinstance(live := self._patiently(self._live), Activate):
                        self.find_bundle(live.bundle_id)
                    self._work(arrival)
                except BundleMissingError as missing:
                    self._await(missing)

    def _announce(self) -> Started | None:
        """Make our bundle the live one, unless one has been promoted."""
        saved = own_checkpoints(self.log, self.store)
        live = live_record(saved)
        if self.log.shadow or isinstance(live, Activate):
            return None
        check_fits(self.bundle, saved, OTHER_ZONE)  # before other workers follow us
        now = datetime.now(UTC)
        if live:  # its worker's clock may have been ahead of ours
            now = max(now, live.time + timedelta(microseconds=1))
        started = Started(time=now, bundle_id=self.bundle.id)
        self._publish(started)
        return started

    def _publish(self, started: Started) -> None:
        """Raise if the other workers will reject it, as we would then be alone in following it."""
        event, publisher = encode_event(started), self.new_publisher()
        before = self.log.spans(0)["events"].stop
        publisher.broadcast(event)
        publisher.flush()
        since = range(before, self.log.spans(0)["events"].stop)
        for _, taken_at, data in read_span(self.log, "events", 0, since):
            ahead = started.time.timestamp() - taken_at
            if data == event and ahead > MOST_CLOCK_SKEW_SECONDS:
                raise PaynopayError(f"our clock is {ahead:.0f} s ahead of the broker's: set them")

    def _work(self, arrival: Arrival) -> None:
        self.worker = worker = self.new_worker(arrival)
        try:
            while not self.stop.is_set():
                worker.step()
        except BaseException:
            worker.abandon()
            raise
        finally:
            self.worker = None
        worker.close()

    def _await(self, missing: BundleMissingError) -> None:
        """Stay out of the group, so that workers which have the bundle take our partitions."""
        logger.error("not ready, and waiting for the live bundle: %s. %s", missing, _IF_LOST)
        before = self._patiently(self._live)
        while not self.stop.wait(self.retry_seconds):
            live = self._patiently(self._live)
            with suppress(BundleMissingError):
                self.find_bundle(live.bundle_id if live and live != before else missing.bundle_id)
                return

    def _live(self) -> Activate | Started | None:
        return live_record(own_checkpoints(self.log, self.store))

    def _patiently(self, call: Callable[[], Answer]) -> Answer:
        while not self.stop.is_set():
            try:
                return call()
            except (LogError, StoreError) as fault:
                logger.warning("%s; trying again", fault)
                self.metrics.fault(fault)
                self.stop.wait(self.retry_seconds)
        raise _StoppedError

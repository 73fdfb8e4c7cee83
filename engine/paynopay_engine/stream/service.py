"""A worker's life: it tells the log of its bundle, and works only while it has the live one."""

import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from paynopay_contracts.events import Activate, Started, encode_event
from paynopay_engine.core import Bundle, BundleMissingError, FindBundle
from paynopay_engine.stream.live_bundle import check_fits, live_record
from paynopay_engine.stream.log import Log, LogError
from paynopay_engine.stream.metrics import Metrics
from paynopay_engine.stream.publishing import Publisher
from paynopay_engine.stream.recovery import OTHER_ZONE
from paynopay_engine.stream.store import Store, StoreError, own_checkpoints
from paynopay_engine.stream.worker import Worker

logger = logging.getLogger(__name__)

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
    new_worker: Callable[[Started | None], Worker]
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
            started = self._patiently(self._announce)
            while not self.stop.is_set():
                try:
                    if isinstance(live := self._patiently(self._live), Activate):
                        self.find_bundle(live.bundle_id)
                    self._work(started)
                except BundleMissingError as missing:
                    self._await(missing)

    def _announce(self) -> Started | None:
        """Make our bundle the live one, unless one has been promoted."""
        saved = own_checkpoints(self.log, self.store)
        live = live_record(saved)
        if self.log.shadow or isinstance(live, Activate):
            return None
        check_fits(self.bundle, saved, OTHER_ZONE)  # before other workers follow us
        time = datetime.now(UTC)
        if live:  # its worker's clock may have been ahead of ours
            time = max(time, live.time + timedelta(microseconds=1))
        started, publisher = Started(time=time, bundle_id=self.bundle.id), self.new_publisher()
        publisher.broadcast(encode_event(started))
        publisher.flush()
        return started

    def _work(self, started: Started | None) -> None:
        self.worker = worker = self.new_worker(started)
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
        logger.error("not ready, and waiting for the live bundle: %s", missing)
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

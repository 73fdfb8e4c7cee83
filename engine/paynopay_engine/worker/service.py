"""A worker's life: it tells the log of its bundles, and then works until it is stopped."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TypeVar

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Started, encode_event
from paynopay_engine.core import Bundle, BundleUnusableError, FindBundle, is_dated_ahead
from paynopay_engine.servers.bundles import BundleLoadError, LoggedBundles
from paynopay_engine.servers.halts import LOST, Halts
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.live_bundle import check_fits, releases_in
from paynopay_engine.servers.log import Log, LogError, read_span
from paynopay_engine.servers.publishing import Publisher
from paynopay_engine.servers.store import Checkpoint, Store, StoreError, own_checkpoints
from paynopay_engine.worker.loop import Worker
from paynopay_engine.worker.metrics import Metrics
from paynopay_engine.worker.recovery import OTHER_ZONE

logger = logging.getLogger(__name__)

_IF_UNUSABLE = "See docs/operations/releases.md#a-live-bundle-that-cannot-be-used"

Answer = TypeVar("Answer")


class _StoppedError(Exception):
    """We were told to stop while waiting."""


@dataclass
class Service:
    log: Log
    store: Store
    bundle: Bundle
    bundles: LoggedBundles
    metrics: Metrics
    new_publisher: Callable[[], Publisher]
    new_worker: Callable[[Started | None], Worker]
    stop: threading.Event
    retry_seconds: float = 1.0
    # Makes the release topics. That needs the checkpoints, so it must wait out a Redis outage.
    open_topics: Callable[[Sequence[Checkpoint]], None] | None = None
    worker: Worker | None = None  # None until we join the group

    @property
    def ready(self) -> bool:
        return bool((worker := self.worker) and worker.ready)

    @property
    def stuck(self) -> bool:
        return bool((worker := self.worker) and worker.stuck)

    def run(self) -> None:
        """Work until told to stop. Raises PaynopayError where going on would be wrong."""
        try:
            with suppress(_StoppedError):
                self._work(self._patiently(self._announce))
        except (BundleUnusableError, BundleLoadError) as error:
            raise PaynopayError(f"{error}. {_IF_UNUSABLE}") from None

    def _announce(self) -> Started | None:
        """Make our bundle the live one, unless one has been promoted or approvers are named."""
        saved = own_checkpoints(self.log, self.store)
        if self.log.shadow:
            return None
        if self.open_topics:
            self.open_topics(saved)
        releases = releases_in(saved)
        for bundle_id in releases.bundle_ids:  # releases before 0.13 kept them only in a folder
            with suppress(BundleUnusableError):
                if not self.bundles.holds(bundle_id):
                    self.bundles.find_and_share(bundle_id)
        if releases.activations or releases.approvers:
            return None
        check_fits(self.bundle, saved, OTHER_ZONE)  # before other workers follow us
        self.bundles.put(self.bundle)
        now = datetime.now(UTC)
        if live := releases.started:  # its worker's clock may have been ahead of ours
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
            if data == event and is_dated_ahead(started, taken_at):
                ahead = started.time.timestamp() - taken_at
                raise PaynopayError(f"our clock is {ahead:.0f} s ahead of the broker's: set them")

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

    def _patiently(self, call: Callable[[], Answer]) -> Answer:
        while not self.stop.is_set():
            try:
                return call()
            except (LogError, StoreError) as fault:
                logger.warning("%s; trying again", fault)
                self.metrics.fault(fault)
                self.stop.wait(self.retry_seconds)
        raise _StoppedError


def with_stand_in(find_bundle: FindBundle, lost_id: str | None, own: Bundle) -> FindBundle:
    """Let our own bundle stand in for one that is lost, fails to load, or has another zone.

    It never does for one that can be used: that would be a release that nobody approved.
    """

    def find(bundle_id: str) -> Bundle:
        if bundle_id != lost_id:
            return find_bundle(bundle_id)
        with suppress(BundleUnusableError, BundleLoadError):
            if (found := find_bundle(bundle_id)).policy.calendar.zone == own.policy.calendar.zone:
                return found
        return own

    return find


def open_release_topics(log: KafkaLog, saved: Sequence[Checkpoint]) -> None:
    """Make any that is missing. Raise if the checkpoints show that the halts topic was lost."""
    if log.has("halts"):
        is_lost = any(one.approvers for one in saved) and not Halts(log).read().approvers
    else:
        # Every version that records itself in a checkpoint has also made this topic.
        is_lost = any(one.engine_version for one in saved)
    if is_lost:
        raise PaynopayError(LOST)
    log.open_release_topics()

"""Which bundle workers decide with, and how they come by it. Each runs on a thread, in memory."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from paynopay_contracts.decisions import parse_decision, parse_reject
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import encode_event
from paynopay_engine.admin.restore import partition_at_start
from paynopay_engine.admin.verify import verify_partition
from paynopay_engine.bundle.files import id_of
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Bundle
from paynopay_engine.servers.bundles import LoggedBundles, messages_for
from paynopay_engine.servers.log import messages_of
from paynopay_engine.servers.memory import (
    MemoryLog,
    MemoryStore,
    MemoryTransactionalConsumer,
)
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.worker.loop import Tuning, Worker
from paynopay_engine.worker.metrics import Metrics
from paynopay_engine.worker.service import Service, with_stand_in
from tests.approving import ANA, BEN, approvers_of
from tests.bank import POLICY, TWO_CURRENCIES, event, line, policy_bundle, request
from tests.streaming import until

A, B = (policy_bundle(f"{POLICY}# {letter}") for letter in "ab")
ACCOUNTS = "ABCDEFGH"


class Deployment:
    """The log in memory is not for threads, so workers take turns."""

    def __init__(self):
        self.log, self.store, self.turn, self.items = (
            MemoryLog(4),
            MemoryStore(),
            threading.RLock(),
            0,
        )

    @contextmanager
    def worker(self, bundle, *others, instead_of=None):
        log, store, turn, stop = self.log, self.store, self.turn, threading.Event()
        registry, metrics = LoggedBundles(log, BundleRegistry(None, bundle, *others)), Metrics()
        find = with_stand_in(registry.find_and_share, instead_of and instead_of.id, bundle)

        class TakingTurns(Worker):
            def step(self):
                stop.wait(0.002)
                with turn:
                    return super().step()

            def abandon(self):
                with turn:
                    super().abandon()

        def new_worker(started):
            parts = log, MemoryTransactionalConsumer(log), store, bundle, find, metrics
            return TakingTurns(*parts, Tuning(checkpoint_seconds=0.01), started=started)

        service = Service(
            log, store, bundle, registry, metrics, lambda: log, new_worker, stop, 0.01
        )
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(service.run)
            try:
                until(lambda: running.done() or service.ready)
                yield service
            finally:
                stop.set()
        running.result()

    def ask(self, **fields):
        self.items += 1
        with self.turn:
            asked = (request(str(self.items), 1, 9, account=one, **fields) for one in ACCOUNTS)
            publish_lines(map(line, asked), self.log)

    def lose_bundles(self):
        self.log.records["bundles", 0].clear()

    def read(self, topic, parse):
        with self.turn:
            return [parse(data) for _, (_, _, data) in messages_of(self.log, topic)]

    def deciders(self):
        """The bundles that decided the last items."""

        def last():
            found = [
                d for d in self.read("decisions", parse_decision) if d.item_id == str(self.items)
            ]
            return len(found) == len(ACCOUNTS) and {one.bundle_id for one in found}

        return until(last)


@pytest.fixture
def bank():
    return Deployment()


def test_a_restart_with_another_bundle_switches_to_it_for_the_waiting_items_too(bank):
    for bundle in (A, B, A):
        bank.ask()
        with bank.worker(bundle):
            assert bank.deciders() == {bundle.id}


def test_workers_started_with_different_bundles_all_follow_the_later(bank):
    with bank.worker(A) as earlier:
        with bank.worker(B):
            until(lambda: earlier.ready and len(bank.log.consumers) == 2)
            bank.ask()
            assert bank.deciders() == {B.id}
        bank.ask()
        assert bank.deciders() == {B.id}
    assert bank.read("rejects", parse_reject) == []


def test_a_start_dated_ahead_is_rejected_and_stops_nobody(bank):
    with bank.worker(A):
        bank.log.broadcast(line(event("started", "2099-01-01T00:00:00Z", bundle_id="f" * 16)))
        bank.ask()
        assert bank.deciders() == {A.id}
    assert {reject.cause for reject in bank.read("rejects", parse_reject)} == {"future"}


def test_a_worker_does_not_start_without_a_currency_that_has_open_items(bank):
    both = policy_bundle(TWO_CURRENCIES)
    with bank.worker(both):
        bank.ask(currency="USD")
        bank.deciders()
    events = bank.read("events", bytes)
    with pytest.raises(PaynopayError, match="items are open in USD"), bank.worker(A):
        pass
    assert bank.read("events", bytes) == events  # so no other worker follows it
    bank.store = MemoryStore()
    with pytest.raises(PaynopayError, match="items are open in USD"), bank.worker(A):
        pass


def test_a_stand_in_for_a_lost_bundle_decides_in_its_own_name_and_verify_says_so(bank):
    with bank.worker(A, B):
        bank.log.broadcast(line(event("activate", bundle_id=B.id)))
        bank.ask()
        assert bank.deciders() == {B.id}
    with bank.worker(A, instead_of=B):  # it is not lost, so nothing stands in for it
        bank.ask()
        assert bank.deciders() == {B.id}
    bank.lose_bundles()
    with pytest.raises(PaynopayError, match="not in the bundles topic"), bank.worker(A):
        pass
    with bank.worker(A, instead_of=B):
        bank.ask()
        assert bank.deciders() == {A.id}
    differences = [
        finding.difference
        for n in range(4)
        for finding in verify_partition(
            bank.log,
            partition_at_start(bank.log, n, A, "", None),
            bank.log.committed(n),
            BundleRegistry(None, A, B),
            bool,
        )
        if finding.difference
    ]
    assert len(differences) == len(ACCOUNTS)
    assert f"bundle {A.id} decided it, while {B.id} was live" in differences[0]


def test_a_worker_finds_in_the_log_a_bundle_that_was_promoted_while_none_ran(bank):
    LoggedBundles(bank.log, BundleRegistry(None)).put(B)
    bank.log.broadcast(line(event("activate", bundle_id=B.id)))
    bank.ask()
    with bank.worker(A):
        assert bank.deciders() == {B.id}


def test_an_activation_of_a_bundle_that_is_nowhere_is_rejected_and_stops_nobody(bank):
    bank.log.broadcast(line(event("activate", bundle_id=B.id)))
    bank.ask()
    with bank.worker(A):
        assert bank.deciders() == {A.id}
    assert [one.cause for one in bank.read("rejects", parse_reject)] == ["bundle_unusable"] * 4


def test_once_approvers_are_named_a_restart_with_another_bundle_switches_nothing(bank):
    with bank.worker(A):
        bank.log.broadcast(encode_event(approvers_of(ANA, BEN)))
        bank.ask()
        bank.deciders()
    for store in (bank.store, MemoryStore()):  # without checkpoints, it even says that it started
        bank.store = store
        bank.ask()
        with bank.worker(B):
            assert bank.deciders() == {A.id}


def test_a_bundle_in_the_log_that_fails_to_load_stops_a_worker_until_another_stands_in(bank):
    files = {"policy.toml": b"a_later_setting = 1"}
    bank.log.write("bundles", messages_for(broken := Bundle(id_of(files), A.policy, None, files)))
    bank.log.broadcast(line(event("activate", bundle_id=broken.id)))
    bank.ask()
    with pytest.raises(PaynopayError, match="cannot-be-used"), bank.worker(A) as service:
        until(lambda: service.worker is None)
    with bank.worker(A, instead_of=broken):
        assert bank.deciders() == {A.id}


def test_a_worker_whose_clock_is_far_ahead_does_not_start(bank):
    bank.log = MemoryLog(4, lambda: time.time() - 600)
    with pytest.raises(PaynopayError, match="ahead of the broker's"), bank.worker(A):
        pass


def test_a_stand_in_needs_the_currencies_that_have_open_items(bank):
    both = policy_bundle(TWO_CURRENCIES)
    with bank.worker(A, both):
        bank.log.broadcast(line(event("activate", bundle_id=both.id)))
        bank.ask(currency="USD")
        bank.deciders()
    bank.lose_bundles()
    with pytest.raises(PaynopayError, match="open in USD"), bank.worker(A, instead_of=both):
        pass


def test_a_start_in_a_file_is_not_published(bank):
    counts = publish_lines([line(event("started", bundle_id=B.id))], bank.log)
    assert (counts["left_out"], bank.read("events", bytes)) == (1, [])

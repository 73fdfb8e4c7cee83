"""A checkpoint is taken when it is needed, and not for every commit."""

from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.servers.memory import MemoryLog, MemoryStore, MemoryTransactionalConsumer
from paynopay_engine.worker import checkpoints
from paynopay_engine.worker.loop import Tuning, Worker
from paynopay_engine.worker.metrics import Metrics
from tests.bank import event, line, posting, request, rules_only


class Busy:
    """A worker on a clock of ours, which has taken its first checkpoint."""

    def __init__(self, **tuning):
        self.log, self.store, bundle, self.now = MemoryLog(1), MemoryStore(), rules_only(), 1_000.0
        parts = self.log, MemoryTransactionalConsumer(self.log), self.store, bundle
        self.worker = Worker(
            *parts, BundleRegistry(None, bundle), Metrics(), Tuning(**tuning), lambda: self.now
        )
        while not self.worker.ready:
            self.worker.step()
        self.sent = 0
        self.post()
        assert self.behind == 0

    def take(self, *events, seconds=0.5):
        self.now += seconds
        for one in events:
            self.log.send(one["account_id"], line(one))
        self.sent += len(events)
        self.worker.step()

    def post(self, account="A"):
        self.take(posting(f"p{self.sent}", 1, self.sent, account=account))

    @property
    def behind(self):
        return self.log.committed(0) - self.store.checkpoint(0).offsets["events"]


def test_a_busy_partition_is_saved_every_fifteen_seconds():
    busy, behind = Busy(), []
    for _ in range(40):
        busy.post()
        behind.append(busy.behind)
    assert behind == [*range(1, 31), *range(10)]


def test_a_pause_brings_one_on():
    busy = Busy()
    busy.post()
    busy.take()
    assert busy.behind > 0
    busy.take()
    assert busy.behind == 0


def test_so_does_work_that_would_make_a_recovery_slow(monkeypatch):
    monkeypatch.setattr(checkpoints, "MOST_TO_REPLAY", 20)
    busy = Busy()
    for number in range(3):
        busy.take(request(f"i{number}", 5, 0))
    assert busy.behind > 0
    for number in range(3, 6):
        busy.take(request(f"i{number}", 5, 0))
        if busy.behind == 0:
            return
    raise AssertionError("six decisions are thirty events' work")


def test_accounts_leave_memory_by_way_of_one():
    busy = Busy(cache_accounts=5)
    for account in "BCDE":
        busy.post(account)
    assert busy.behind > 0
    busy.post("F")
    assert busy.behind == 0
    assert sorted(busy.worker.serving[0].state.accounts) == [*"CDEF"]
    assert sorted(busy.store.partitions[0].accounts) == [*"ABCDEF"]


def test_accounts_that_fit_the_cache_stay_in_it():
    busy = Busy(cache_accounts=5)
    for account in "BCDE":
        busy.post(account)
    busy.take(seconds=2)
    assert busy.behind == 0
    assert sorted(busy.worker.serving[0].state.accounts) == [*"ABCDE"]


def test_an_operator_does_not_wait_for_a_busy_partition():
    busy = Busy()
    busy.post("B")
    busy.take(event("erase", account="A"))
    busy.post("B")
    assert sorted(busy.store.partitions[0].accounts) == ["B"]

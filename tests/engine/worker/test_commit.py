"""Deciding goes on while a commit is in flight, and Redis gets only what Kafka has committed."""

import pytest

from paynopay_contracts.answers import parse_answer
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Account
from paynopay_engine.servers.log import messages_of
from paynopay_engine.servers.memory import (
    MemoryLog,
    MemoryStore,
    MemoryTransactionalConsumer,
)
from paynopay_engine.worker.loop import Tuning, Worker
from paynopay_engine.worker.metrics import Metrics
from tests.bank import POLICY, line, request, rules_only, run
from tests.simulation.world import LateCommitter


class Held:
    """A worker whose commits end only when the test lets them, or when it waits for one."""

    def __init__(self, **tuning):
        self.log, self.store, bundle = MemoryLog(1), MemoryStore(), rules_only()
        self.consumer = MemoryTransactionalConsumer(self.log)
        parts = self.log, self.consumer, self.store, bundle, BundleRegistry(None, bundle), Metrics()
        self.commit = LateCommitter(self.consumer, self.store)
        self.worker = Worker(*parts, Tuning(checkpoint_seconds=0, **tuning), committer=self.commit)
        while not self.worker.ready:
            self.worker.step()
        self.commit.run()

    def take(self, *items):
        for item in items:
            self.log.send("A", line(request(item, 5, 0)))
        self.worker.step()

    def seen(self):
        answers = [parse_answer(data).item_id for _, data, _ in self.log.records["answers", 0]]
        return answers, self.log.committed(0), len(list(messages_of(self.log, "decisions")))


def test_requests_are_answered_while_a_commit_is_in_flight_and_committed_together_after_it():
    held = Held()
    for item in "abc":
        held.take(item)
    assert held.seen() == (["a", "b", "c"], 0, 0)
    held.commit.run()
    assert held.seen() == (["a", "b", "c"], 1, 1)
    held.take()
    held.commit.run()
    assert held.seen() == (["a", "b", "c"], 3, 3)


def test_a_checkpoint_holds_nothing_that_was_decided_after_its_commit_began():
    held = Held()
    held.take("a")
    held.take("b")
    held.commit.run()
    checkpoint = held.store.checkpoint(0)
    assert checkpoint.offsets["events"] == 1
    assert list(checkpoint.exposure["EUR"].values()) == [(1, 5)]
    assert [
        minor for _, minor in Account.read(held.store.partitions[0].accounts["A"]).exposure()
    ] == [5]


def test_an_account_that_changed_during_a_checkpoint_stays_in_memory():
    held = Held(cache_accounts=0)
    held.take("a")
    held.take("b")
    held.commit.run()
    held.take()
    held.take("c")
    held.worker.close()
    *_, (_, (_, _, last)) = messages_of(held.log, "decisions")
    assert b'"balance_used_minor":-10,' in last


def test_deciding_waits_once_it_is_a_whole_batch_ahead():
    held = Held(batch_size=2)
    held.take("a")
    held.take("b", "c", "d")
    assert held.seen() == (["a", "b", "c"], 1, 1)


def test_a_clean_stop_commits_all_that_was_answered():
    held = Held()
    held.take("a")
    held.take("b")
    held.worker.close()
    assert held.seen() == (["a", "b"], 2, 2)


def test_a_replaced_workers_answer_that_lands_before_ours_is_the_one_that_is_committed():
    held = Held(retry_seconds=0)
    held.log.append(
        "answers", 0, run([request("a", 5, 0)], POLICY.replace("pay", "return")).answers[0]
    )
    held.take("a")
    for _ in range(10):
        held.commit.run()
        held.take()
    ((_, (_, _, decision)),) = messages_of(held.log, "decisions")
    assert b'"action":"return","decided_by":"answer"' in decision


@pytest.mark.parametrize("new_items", [(), ("d",)])
def test_a_worker_stops_rather_than_take_an_event_that_is_delivered_again(new_items):
    held = Held()
    held.take("a", "b", "c")
    held.commit.run()
    held.consumer.follow({0: 2})
    with pytest.raises(
        PaynopayError, match="going back from offset 3 to 2 would decide items twice"
    ):
        held.take(*new_items)
    assert (held.seen(), held.log.open) == ((["a", "b", "c"], 3, 3), set())

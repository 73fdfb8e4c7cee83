"""Faults that need an exact moment, which a worker stepped by the test can be given."""

import threading

import pytest
import redis
from confluent_kafka import KafkaError, KafkaException, Producer

from ops.stack import Redis
from paynopay_contracts.decisions import encode_output
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.servers.kafka import transactional_producer
from paynopay_engine.servers.memory import MemoryLog, MemoryStore, Transaction
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.worker.partition import Partition
from paynopay_engine.worker.recovery import recover
from tests.bank import POLICY, by_account, line, request, rules_only, run
from tests.inline import InlineWorker
from tests.streaming import until

EVENTS = [request(f"i{number}", 200, 100) for number in range(4)]


def faults(inline, source):
    return inline.metrics.registry.get_sample_value("paynopay_faults_total", {"source": source})


@pytest.mark.parametrize("went_through", [True, False])
def test_a_commit_error_that_is_neither_abortable_nor_fatal_loses_and_doubles_nothing(
    bank, monkeypatch, went_through
):
    errors = [KafkaError(KafkaError._STATE, fatal=False, retriable=False, txn_requires_abort=False)]

    class Unsure(Producer):
        def commit_transaction(self, timeout):
            self.flush()
            if went_through or not errors:
                super().commit_transaction(timeout)
            if errors:
                raise KafkaException(errors.pop())

    monkeypatch.setattr(transactional_producer, "Producer", Unsure)
    with InlineWorker(bank, POLICY) as inline:
        for half in (EVENTS[:2], EVENTS[2:]):
            bank.publish(half)
            inline.drain()
        assert faults(inline, "kafka") == 1
    assert by_account(bank.read("decisions")) == by_account(run(EVENTS).decisions)


def test_a_client_call_that_outstays_its_timeout_does_not_hang_the_worker(bank, monkeypatch):
    stuck, released, returned = threading.Event(), threading.Event(), threading.Event()

    class Hanging(Producer):
        def send_offsets_to_transaction(self, offsets, membership, timeout):
            if stuck.is_set():
                return super().send_offsets_to_transaction(offsets, membership, timeout)
            stuck.set()
            released.wait(120)
            try:
                return super().send_offsets_to_transaction(offsets, membership, timeout)
            finally:
                returned.set()

    monkeypatch.setattr(transactional_producer, "Producer", Hanging)
    monkeypatch.setattr(transactional_producer, "TIMEOUT_SECONDS", 1)
    with InlineWorker(bank, POLICY) as inline:
        bank.publish(EVENTS[:2])
        inline.drain()
        assert (stuck.is_set(), returned.is_set()) == (True, False)
        released.set()
        assert returned.wait(120)
        bank.publish(EVENTS[2:])
        inline.drain()
    assert by_account(bank.read("decisions")) == by_account(run(EVENTS).decisions)


def test_an_idle_worker_notices_that_redis_is_down_or_emptied_and_waits_out_a_full_one(
    deploy, kafka, name, start_server, tmp_path
):
    server = start_server(Redis(tmp_path / "redis"))
    bank = deploy(kafka.address, server.url, name, partitions=1)
    store = RedisStore(bank.connection)
    with InlineWorker(bank, POLICY) as inline, redis.Redis.from_url(server.url) as client:
        bank.publish(EVENTS[:2])
        inline.until(lambda: (saved := store.checkpoint(0)) and saved.offsets["events"] == 2)
        server.kill()
        inline.until(lambda: not inline.worker.ready)
        server.start()
        inline.until(lambda: store.checkpoint(0))
        client.flushall()
        inline.until(lambda: store.checkpoint(0))

        client.config_set("maxmemory", 1)
        before = faults(inline, "redis")
        bank.publish(EVENTS[2:])
        inline.until(lambda: faults(inline, "redis") > before)
        client.config_set("maxmemory", 0)
        inline.until(lambda: store.checkpoint(0).offsets["events"] == 4)
    assert by_account(bank.read("decisions")) == by_account(run(EVENTS).decisions)


@pytest.mark.slow
def test_a_worker_that_starts_while_redis_is_down_waits_for_it(
    deploy, kafka, name, start_server, tmp_path
):
    server = start_server(Redis(tmp_path / "redis"))
    bank = deploy(kafka.address, server.url, name, partitions=1)
    (tmp_path / "policy").write_text(POLICY)
    server.kill()
    worker = bank.serve("--policy", tmp_path / "policy")
    until(lambda: worker.alive() and "trying again" in worker.output)
    server.start()
    worker.ready()


def test_a_new_owner_waits_for_the_last_owners_commit_marker_before_it_writes():
    # Kafka answers a commit before it has written the markers, and writes them in any order. The
    # checkpoint counts the marker's offset, so a decision that took it would be lost to recovery.
    log, store, bundle = MemoryLog(1), MemoryStore(), rules_only()
    unmarked = Transaction(touched={("decisions", 0)})
    log.open.add(unmarked)
    log.send("A", line(EVENTS[0]))
    log.append("decisions", 0, encode_output(run(EVENTS).decisions[0]), unmarked)
    log.offsets[0] = 1
    last_owner = Partition(0, 1, None, bundle, BundleRegistry(None, bundle))
    last_owner.offsets |= {"events": 1, "decisions": 2}
    last_owner.save(store, 0)

    recovery = recover(log, store, 0, bundle, BundleRegistry(None, bundle), 10)
    assert [next(recovery, "recovered") for _ in range(5)] == [False] * 5
    log.end(unmarked, "committed")
    assert list(recovery) == [True]

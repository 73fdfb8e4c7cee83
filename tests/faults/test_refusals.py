"""Where going on would lose or double decisions, a worker stops and says what to do."""

from functools import partial

import pytest
import redis
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from ops.stack import Redis
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.kafka.group import set_offsets
from paynopay_engine.servers.kafka.transactional_consumer import KafkaTransactionalConsumer
from paynopay_engine.servers.log import TOPICS
from paynopay_engine.servers.redis import RedisStore
from tests.bank import POLICY, posting, request
from tests.inline import InlineWorker
from tests.streaming import until


def requests(*items):
    return [request(item, 5, 9) for item in items]


@pytest.fixture
def served(bank):
    """Three items decided and saved, and two waiting."""
    bank.publish(requests("a", "b", "c"))
    with InlineWorker(bank, POLICY) as inline:
        inline.drain()
    bank.publish(requests("d", "e"))
    return bank


def refusal(bank, policy=POLICY):
    """What a new worker says as it stops, having published nothing."""
    before = bank.log.spans(0)
    with pytest.raises(PaynopayError) as stopped, InlineWorker(bank, policy) as inline:
        inline.until(lambda: inline.worker.ready)
    after = bank.log.spans(0)
    assert (after["decisions"], after["rejects"]) == (before["decisions"], before["rejects"])
    return str(stopped.value)


def empty_redis(bank):
    RedisStore(bank.connection).delete(0)


def expire(admin, bank, topic, before):
    (answer,) = admin.delete_records(
        [TopicPartition(bank.connection.topic(topic), 0, before)]
    ).values()
    assert answer.result().low_watermark == before


def add_partition(admin, bank, topics):
    names = [bank.connection.topic(topic) for topic in topics]
    for answer in admin.create_partitions([NewPartitions(name, 2) for name in names]).values():
        answer.result()
    for name in names:
        until(
            lambda name=name: len(admin.list_topics(name, timeout=10).topics[name].partitions) == 2
        )


def test_events_that_expired_unread_are_never_skipped(served, admin):
    expire(admin, served, "events", before=4)
    assert "events topic now starts at offset 4, and the state needs it from 3" in refusal(served)


def test_retention_may_take_all_that_the_checkpoint_holds_while_the_checkpoint_lasts(served, admin):
    expire(admin, served, "events", before=3)
    expire(admin, served, "decisions", before=4)
    with InlineWorker(served, POLICY) as inline:
        inline.drain()
    assert [decision["item_id"] for decision in served.read("decisions")] == ["d", "e"]
    empty_redis(served)
    assert "paynopay state restore" in refusal(served)


def test_state_is_not_rebuilt_without_the_decisions_that_were_published(served, admin):
    expire(admin, served, "decisions", before=1)
    empty_redis(served)
    assert "decisions topic now starts at offset 1" in refusal(served)


def test_a_posting_whose_reject_is_lost_is_refused_again_in_recovery(bank, admin):
    owners, store = ["A", "B", "C"], RedisStore(bank.connection)
    bank.publish([posting("p", 5, 5, account=owner) for owner in owners])
    bank.publish([posting(f"late {days}", 7, 7, -days) for days in (45, 400, 15_000)])
    with InlineWorker(bank, POLICY) as inline:
        inline.drain()
    assert [reject["cause"] for reject in bank.read("rejects")] == ["too_late"] * 3
    before, topic = dict(store.accounts(0)), bank.connection.topic("rejects")
    admin.delete_topics([topic])[topic].result()
    until(lambda: not admin.create_topics([NewTopic(topic, 1)])[topic].exception())
    empty_redis(bank)
    with InlineWorker(bank, POLICY) as inline:
        inline.drain()
    assert (dict(store.accounts(0)), sorted(before)) == (before, owners)


def test_a_missing_group_offset_never_has_items_decided_again(served, admin):
    admin.delete_consumer_groups([served.connection.name])[served.connection.name].result()
    with_state = refusal(served)
    empty_redis(served)
    for said in (with_state, refusal(served)):
        assert "the group's offset is missing" in said
        assert "paynopay state repair" in said


def test_a_group_offset_that_was_moved_never_has_items_decided_again_or_skipped(served):
    set_offsets(served.log, {0: 5})
    assert "offset 3 was processed, but its decision is not on its topic" in refusal(served)
    set_offsets(served.log, {0: 1})
    assert "offset is 1, behind the checkpoint's 3. Stop the workers and run" in refusal(served)
    empty_redis(served)
    assert "offset is 1, behind what is published" in refusal(served)


def test_added_partitions_are_refused_even_with_redis_emptied(served, admin):
    add_partition(admin, served, TOPICS)
    served.log.open(create=False)
    with_state = refusal(served)
    empty_redis(served)
    for said in (with_state, refusal(served)):
        assert "is for 1 partitions" in said
        assert "start again under a new --name" in said


def test_a_running_worker_stops_when_partitions_are_added(served, admin, monkeypatch):
    monkeypatch.setattr(
        "tests.inline.KafkaTransactionalConsumer",
        partial(KafkaTransactionalConsumer, session_seconds=2),
    )
    with InlineWorker(served, POLICY) as inline:
        inline.drain()
        add_partition(admin, served, ["events"])
        with pytest.raises(PaynopayError, match="Adding partitions moves accounts"):
            inline.until(lambda: False)
    with pytest.raises(PaynopayError, match="equal numbers of partitions"):
        served.log.open(create=True)


def test_a_policy_in_another_time_zone_is_refused(served):
    said = refusal(served, POLICY + '[calendar]\ntime_zone = "Europe/Prague"\n')
    assert "counts days in UTC and the policy in Europe/Prague" in said


def test_a_redis_that_may_evict_is_refused(deploy, kafka, name, start_server, tmp_path):
    server = start_server(Redis(tmp_path / "redis", {"maxmemory-policy": "allkeys-lru"}))
    bank = deploy(kafka.address, server.url, name, partitions=1)
    bank.publish(requests("a"))
    assert "maxmemory-policy is allkeys-lru. Set it to noeviction" in refusal(bank)
    with redis.Redis.from_url(server.url) as client:
        client.config_set("maxmemory-policy", "volatile-lru")
    with InlineWorker(bank, POLICY) as inline:
        inline.drain()
    assert len(bank.read("decisions")) == 1


def test_serve_refuses_a_compacted_topic(admin, deploy, kafka, redis_server, name, tmp_path):
    topic = NewTopic(f"{name}.events", 1, config={"cleanup.policy": "compact,delete"})
    admin.create_topics([topic])[topic.topic].result()
    until(lambda: topic.topic in admin.list_topics(timeout=10).topics)
    bank = deploy(kafka.address, redis_server.url, name, partitions=1)
    (tmp_path / "policy.toml").write_text(POLICY)
    assert (
        f"{name}.events is compacted" in bank.serve("--policy", tmp_path / "policy.toml").refusal()
    )

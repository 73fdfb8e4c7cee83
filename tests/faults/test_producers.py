"""The ways in which a bank's own producers may write the events topic."""

import json
import subprocess
from datetime import UTC, datetime
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import NewTopic

from ops.stack import Kafka
from paynopay_engine.servers.log import partition_of
from paynopay_engine.servers.redis import RedisStore
from tests.bank import POLICY, line, request
from tests.inline import InlineWorker
from tests.streaming import until

BROKER_LIMIT_BYTES = 1_048_588  # the default message.max.bytes


def producer_for(bank, **settings):
    named = {key.replace("_", "."): value for key, value in settings.items()}
    return Producer({"bootstrap.servers": bank.connection.kafka, **named})


def decide_all(bank):
    with InlineWorker(bank, POLICY) as inline:
        inline.drain()
    return bank.read("decisions"), bank.read("rejects")


def test_kafkas_java_client_puts_every_account_where_workers_expect_it(
    deploy, kafka, redis_server, name, tmp_path
):
    bank = deploy(kafka.address, redis_server.url, name, partitions=3)
    stems = ["A", "Účet ž", "口座", "حساب", "💶", "nul\0", "x" * 200]
    accounts = [stem + "1" * length for stem in stems for length in range(8)]
    lines = (
        f"{a}\t{json.dumps(request('i', 5, 9, account=a), ensure_ascii=False)}\n" for a in accounts
    )
    (tmp_path / "events.tsv").write_text("".join(lines), encoding="utf-8")
    source = Path(__file__).with_name("BankProducer.java")
    arguments = [kafka.address, bank.connection.topic("events"), tmp_path / "events.tsv"]
    java = [*Kafka.java_command(), "-XX:TieredStopAtLevel=1"]
    subprocess.run([*java, source, *arguments], check=True, timeout=180)
    decisions, rejects = decide_all(bank)
    assert rejects == []
    assert sorted(decision["account_id"] for decision in decisions) == sorted(accounts)
    assert {decision["source_partition"] for decision in decisions} == {0, 1, 2}


def test_librdkafkas_default_partitioner_gets_rejects_that_name_the_right_one(
    deploy, kafka, redis_server, name
):
    bank = deploy(kafka.address, redis_server.url, name, partitions=3)
    producer, accounts, landed = producer_for(bank), [f"A{n}" for n in range(30)], []
    for account in accounts:
        event, topic = line(request("i", 5, 9, account=account)), bank.connection.topic("events")
        producer.produce(topic, event, account, on_delivery=lambda _, sent: landed.append(sent))
    producer.flush()
    astray = {
        m.key().decode() for m in landed if m.partition() != partition_of(m.key().decode(), 3)
    }
    assert 0 < len(astray) < len(accounts)
    decisions, rejects = decide_all(bank)
    assert {json.loads(reject["event"])["account_id"] for reject in rejects} == astray
    assert all(r["cause"] == "wrong_partition" and "murmur2_random" in r["detail"] for r in rejects)
    assert {decision["account_id"] for decision in decisions} == set(accounts) - astray


def test_joined_events_tombstones_and_the_largest_messages_are_rejected_one_by_one(bank):
    # Each control character takes six bytes in a reject, and the last message shrinks to fit.
    largest, inflating = b"\1" * (BROKER_LIMIT_BYTES - 200), b" " * 20_000_000
    joined = line(request("a", 5, 9)) + b"," + line(request("b", 5, 9))
    topic = bank.connection.topic("events")
    plain = producer_for(bank, message_max_bytes=BROKER_LIMIT_BYTES)
    for value in (joined, None, b"", *[largest] * 4):
        plain.produce(topic, value, "A")
        plain.flush()
    packing = producer_for(bank, message_max_bytes=30_000_000, compression_type="lz4")
    for value in (inflating, line(request("c", 5, 9))):
        packing.produce(topic, value, "A")
    packing.flush()
    decisions, rejects = decide_all(bank)
    assert [(d["item_id"], d["source_offset"]) for d in decisions] == [("c", 8)]
    assert [(r["source_offset"], r["cause"]) for r in rejects] == [(n, "invalid") for n in range(8)]
    assert [reject["truncated"] for reject in rejects] == [False] * 3 + [True] * 5
    assert rejects[0]["event"] == joined.decode()
    assert "tombstone" in rejects[1]["detail"]


def test_lag_reaches_zero_behind_a_transactional_producer_whose_aborts_go_undecided(bank):
    producer, topic = (
        producer_for(bank, transactional_id=bank.connection.name),
        bank.connection.topic("events"),
    )
    producer.init_transactions()
    for item, end in (("a", producer.commit_transaction), ("b", producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(topic, line(request(item, 5, 9)), "A")
        producer.flush()
        end()
    until(lambda: bank.log.spans(0)["events"].stop == 4)
    # The second worker has nothing to read, and the third folds over the markers.
    for forget in (False, False, True):
        if forget:
            RedisStore(bank.connection).delete(0)
        with InlineWorker(bank, POLICY) as inline:
            inline.drain()
            lag = inline.metrics.registry.get_sample_value
            inline.until(lambda lag=lag: lag("paynopay_lag_events", {"partition": "0"}) == 0)
    assert bank.log.committed(0) == 4
    assert [decision["item_id"] for decision in bank.read("decisions")] == ["a"]


def test_on_a_topic_with_create_time_a_producers_clock_decides_nothing(
    admin, deploy, kafka, redis_server, name
):
    topic = NewTopic(
        f"{name}.events",
        1,
        config={
            "message.timestamp.type": "CreateTime",
            "message.timestamp.after.max.ms": str(2**62),
            "retention.ms": "-1",
        },
    )
    admin.create_topics([topic])[topic.topic].result()
    until(lambda: topic.topic in admin.list_topics(timeout=10).topics)
    bank = deploy(kafka.address, redis_server.url, name, partitions=1)
    producer = producer_for(bank)
    stamped = {
        1990: request("clock behind", 5, 9),
        2099: request("clock ahead", 5, 9, "2099-01-01T00:00:00Z"),
    }
    for year, event in stamped.items():
        milliseconds = int(datetime(year, 1, 1, tzinfo=UTC).timestamp() * 1000)
        producer.produce(topic.topic, line(event), "A", timestamp=milliseconds)
    producer.flush()
    decisions, rejects = decide_all(bank)
    assert [decision["item_id"] for decision in decisions] == ["clock behind"]
    assert [reject["cause"] for reject in rejects] == ["future"]

"""`paynopay state` and `paynopay rejects`, on real servers."""

import gzip
import json

import pytest
import redis
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.rejects import rejects
from paynopay_engine.cli.state import state
from paynopay_engine.servers.kafka.group import set_offsets
from paynopay_engine.servers.log import TOPICS, partition_of
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import CHECKPOINT_FORMAT
from tests.bank import POLICY, by_account, line, posting, request, run, untidy_events, update
from tests.engine.admin.commands import empty_redis, serve
from tests.inline import InlineWorker

EVENTS = untidy_events(7, 900, accounts=20)


def drop_the_past(bank):
    places = [
        TopicPartition(bank.connection.topic(topic), partition)
        for topic in TOPICS
        for partition in range(bank.log.partitions)
    ]
    for place in places:
        place.offset = -1
    admin = AdminClient({"bootstrap.servers": bank.connection.kafka})
    for answer in admin.delete_records(places).values():
        answer.result()


def test_show_gives_an_account_s_features_by_name(bank, command):
    history = [
        posting("pay", 900_00, 900_00, -20),
        update(-9, segment="firm"),
        request("a", 70, 900_00),
    ]
    serve(bank, history)
    shown = json.loads(command(state, "show", "A", "--on", "2025-03-05", "--amount-minor", 950_00))
    assert (shown["reserved_minor"], shown["attributes"]) == (70, {"segment": "firm"})
    assert [item["item_id"] for item in shown["open_items"]] == ["a"]
    decision = run([*history, request("b", 950_00, 900_00, day=2)]).decisions[-1]
    assert shown["features"] == decision.feature_values()
    with pytest.raises(PaynopayError, match="no account 'a'"):
        command(state, "show", "a")


def test_a_backup_stands_in_for_the_part_of_the_log_that_is_gone(bank, command, tmp_path):
    old, backup = tmp_path / "old.gz", tmp_path / "backup.gz"
    serve(bank, EVENTS[:300])
    command(state, "backup", "-o", old)
    serve(bank, EVENTS[300:500])
    assert "20 accounts" in command(state, "backup", "-o", backup)
    assert backup.stat().st_mode & 0o077 == 0
    decisions = bank.read("decisions")
    drop_the_past(bank)
    serve(bank, EVENTS[500:700])
    assert "restored" not in command(state, "restore", backup)

    empty_redis(bank)
    with pytest.raises(PaynopayError, match="state restore"):
        serve(bank, EVENTS[700:])
    with pytest.raises(PaynopayError, match="no backup was written"):
        command(state, "backup", "-o", backup)
    with pytest.raises(PaynopayError, match="newer backup is needed"):
        command(state, "restore", old)
    (tmp_path / "cut.gz").write_bytes(backup.read_bytes()[:-20])
    with pytest.raises(PaynopayError, match="not a whole backup"):
        command(state, "restore", tmp_path / "cut.gz")
    newer = gzip.decompress(backup.read_bytes()).replace(
        b'"format_version":%d' % CHECKPOINT_FORMAT, b'"format_version":99'
    )
    (tmp_path / "newer.gz").write_bytes(gzip.compress(newer))
    with pytest.raises(PaynopayError, match="format 99"):
        command(state, "restore", tmp_path / "newer.gz")
    client = redis.Redis.from_url(bank.environment["PAYNOPAY_REDIS"])
    assert not client.keys(f"{bank.connection.name}:*")

    assert command(state, "restore", backup).count("restored") == 3
    serve(bank, [])
    assert by_account(decisions + bank.read("decisions")) == by_account(run(EVENTS).decisions)


@pytest.mark.parametrize("loss", ["deleted", "rewound, with Redis emptied"])
def test_repair_finds_the_offset_from_which_nothing_is_lost_or_doubled(bank, command, loss):
    serve(bank, EVENTS[:500])
    if loss == "deleted":
        admin = AdminClient({"bootstrap.servers": bank.connection.kafka})
        admin.delete_consumer_groups([bank.connection.name])[bank.connection.name].result()
    else:
        set_offsets(bank.log, dict.fromkeys(range(3), 5))
        empty_redis(bank)
    with pytest.raises(PaynopayError, match="state repair"):
        serve(bank, EVENTS[500:])
    assert "Repaired 3 of 3" in command(state, "repair")
    with InlineWorker(bank, POLICY) as worker:
        worker.drain()
        with pytest.raises(PaynopayError, match="stop them first"):
            command(state, "repair")
    assert by_account(bank.read("decisions")) == by_account(run(EVENTS).decisions)
    assert len(bank.read("rejects")) == len(run(EVENTS).rejects)


def test_rebuild_makes_the_same_state_and_can_change_the_time_zone(bank, command, tmp_path):
    def stored():
        return [dict(RedisStore(bank.connection).accounts(partition)) for partition in range(3)]

    policy, tokyo = tmp_path / "policy.toml", POLICY + '[calendar]\ntime_zone = "Asia/Tokyo"'
    serve(bank, EVENTS)
    before, decisions = stored(), bank.read("decisions")
    empty_redis(bank)
    policy.write_text(POLICY)
    command(state, "rebuild", "--policy", policy)
    assert any(before)
    assert stored() == before

    with pytest.raises(PaynopayError, match="state rebuild"):
        serve(bank, [], tokyo)
    policy.write_text(tokyo)
    command(state, "rebuild", "--policy", policy)
    serve(bank, [], tokyo)
    assert stored() != before
    assert bank.read("decisions") == decisions


def test_rejects_are_listed_and_decided_once_corrected(bank, command, tmp_path):
    producer = Producer({"bootstrap.servers": bank.connection.kafka})
    elsewhere = (partition_of("A", 3) + 1) % 3
    producer.produce(bank.connection.topic("events"), line(request("astray", 5, 9)), "B", elsewhere)
    producer.flush()
    serve(bank, [request("typo", -5, 9), b"\xff\x1b[2J"])
    table = command(rejects, "list")
    assert "wrong_partition" in table
    assert "\x1b" not in table
    assert json.loads(command(rejects, "list", "--as", "json", "--cause", "wrong_partition"))[
        "event"
    ]

    fixes = tmp_path / "fixes.jsonl"
    lines = [
        text for text in command(rejects, "list", "--as", "events").splitlines() if "{" in text
    ]
    fixes.write_text("\n".join(lines))
    with pytest.raises(PaynopayError, match=r"nothing was sent(.|\n)*amount_minor"):
        command(rejects, "resend", fixes)
    fixes.write_text(fixes.read_text().replace("-5", "5"))
    command(rejects, "resend", fixes)
    serve(bank, [])
    assert sorted(decision["item_id"] for decision in bank.read("decisions")) == ["astray", "typo"]

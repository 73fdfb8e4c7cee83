"""Real `paynopay connect` processes on a real broker. The bank is synthetic."""

import json
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import Producer, TopicPartition

from paynopay_engine.servers.kafka import source_consumer
from paynopay_engine.servers.kafka.connector_group import Subscription
from paynopay_engine.servers.kafka.source_consumer import SourceConsumer
from paynopay_engine.servers.kafka.source_reader import SourceReader
from paynopay_engine.servers.log import LogError, messages_of, partition_of
from tests.bank import START, paynopay
from tests.engine.connect.feeds import as_bytes, caught_up, entry, item, metric, source
from tests.streaming import until

ALL = "decide_from = 2025-01-01T00:00:00Z\n"
WAITS = "idle_seconds = 0.2\nmax_wait_seconds = 0.2\n"
QUICK = ALL + WAITS
SHORT_SESSION = "--session-seconds", 3


def at(minutes):
    return (START + timedelta(minutes=minutes)).isoformat()


def fill(topics, count, partitions=(2, 3), first=0, names=None):
    """Requests and postings that take turns in time. Give their topics, and each account's ids."""
    clearing, ledger = names or map(topics.make, ("clearing", "ledger"), partitions)
    numbers, expected = range(first, first + count), {}
    requests = [item(n, f"A{n % 50}", at(2 * n)) for n in numbers]
    postings = [entry(n, f"A{n % 50}", at(2 * n + 1)) for n in numbers]
    topics.send(clearing, requests, lambda value: value["debtor"]["account"])
    topics.send(ledger, postings, lambda value: value["account"])
    for number in numbers:
        expected.setdefault(f"A{number % 50}", []).extend((f"i{number}", str(number)))
    return clearing, ledger, expected


def both(clearing, ledger, head=QUICK):
    return head + source(clearing) + source(ledger, "posting")


def ids(bank):
    found = {}
    for partition, (_, _, data) in messages_of(bank.log, "events"):
        event = json.loads(data)
        assert partition == partition_of(event["account_id"], bank.log.partitions)
        own = event.get("posting_id") or event["item_id"]
        found.setdefault(event["account_id"], []).append(own)
    return found


def has_mapped(connector, count):
    until(lambda: metric(connector, "messages_total", result="mapped") >= count)


def test_topics_are_merged_by_time_and_a_restart_goes_on_from_its_place(bank, topics):
    clearing, ledger, expected = fill(topics, 500)
    first = bank.connect(both(clearing, ledger))
    caught_up(bank, first, clearing, ledger)
    assert (first.get("/readyz")[0], first.get("/healthz")[0]) == (200, 200)
    has_mapped(first, 1_000)
    until(lambda: metric(first, "lag_messages") == 0)
    first.stop()
    assert "stopped, with 1,000 mapped" in first.output
    *_, later = fill(topics, 50, first=500, names=(clearing, ledger))
    caught_up(bank, bank.connect(both(clearing, ledger)), clearing, ledger)
    assert ids(bank) == {account: own + later[account] for account, own in expected.items()}


@pytest.mark.heavy
def test_kills_freezes_and_rebalances_lose_double_and_reorder_nothing(bank, topics):
    clearing, ledger, expected = fill(topics, 150_000)
    sources = both(clearing, ledger)
    for _ in range(2):
        has_mapped(connector := bank.connect(sources, *SHORT_SESSION), 20_000)
        connector.kill()
    has_mapped(frozen := bank.connect(sources, *SHORT_SESSION), 20_000)
    frozen.freeze()
    has_mapped(second := bank.connect(sources, *SHORT_SESSION), 20_000)
    frozen.thaw()
    caught_up(bank, second, clearing, ledger)
    assert frozen.alive()
    assert ids(bank) == expected


def test_a_second_connector_stands_by_and_takes_over(bank, topics):
    clearing, ledger, expected = fill(topics, 100)
    pair = [bank.connect(both(clearing, ledger)) for _ in range(2)]

    def roles():
        return sorted(pair, key=lambda one: "standing by" in one.ready().output.splitlines()[-1])

    until(lambda: "standing by" in roles()[1].output.splitlines()[-1])
    active, standby = roles()
    caught_up(bank, active, clearing, ledger)
    active.stop()
    *_, later = fill(topics, 50, first=100, names=(clearing, ledger))
    caught_up(bank, standby, clearing, ledger)
    assert ids(bank) == {account: own + later[account] for account, own in expected.items()}


def test_co_partitioned_topics_are_shared_and_each_accounts_order_holds(bank, topics):
    clearing, ledger, _ = fill(topics, 0, partitions=(4, 4))
    shared = both(clearing, ledger, "co_partitioned = true\nidle_seconds = 30\n")
    pair = [bank.connect(shared) for _ in range(2)]
    for connector in pair:
        until(lambda one=connector: one.alive() and f"2 of {clearing}" in one.output)
    assert "must agree on co_partitioned" in bank.connect(both(clearing, ledger)).refusal()
    *_, expected = fill(topics, 1_000, names=(clearing, ledger))
    for connector in pair:
        has_mapped(connector, 500)
    for account, own in ids(bank).items():  # the last few wait until the sources are idle
        assert own == expected[account][: len(own)]
    odd = source(clearing) + source(topics.make("odd", 3))
    assert "equal numbers of partitions" in bank.connect("co_partitioned = true\n" + odd).refusal()


def test_a_live_request_passes_an_idle_source_and_aborted_messages_are_not_read(
    bank, topics, kafka
):
    clearing, ledger = topics.make("clearing"), topics.make("ledger")
    connector = bank.connect(both(clearing, ledger)).ready()
    producer = Producer({"bootstrap.servers": kafka.address, "transactional.id": clearing})
    producer.init_transactions()
    for number, end in enumerate((producer.commit_transaction, producer.abort_transaction)):
        producer.begin_transaction()
        producer.produce(clearing, as_bytes(item(number, received=datetime.now(UTC).isoformat())))
        producer.flush()
        end()
    caught_up(bank, connector, clearing, ledger)
    assert ids(bank) == {"A": ["i0"]}


def test_history_warms_accounts_and_leaves_later_requests_to_be_decided(bank, topics):
    clearing, ledger, _ = fill(topics, 3)
    warming = bank.connect(both(clearing, ledger, WAITS), "--history")
    assert warming.process.wait(120) == 0, warming.output
    assert "3 mapped, 3 history" in warming.output
    topics.send(clearing, [item(9, "A0", at(99))])
    caught_up(bank, bank.connect(both(clearing, ledger, WAITS)), clearing, ledger)
    assert ids(bank) == {"A0": ["0", "i9"], "A1": ["1"], "A2": ["2"]}
    assert "has been read live" in bank.connect(both(clearing, ledger), "--history").refusal()


def test_connectors_with_files_of_other_topics_run_side_by_side(bank, topics):
    clearing, ledger, _ = fill(topics, 2)
    caught_up(bank, bank.connect(QUICK + source(clearing)), clearing)
    caught_up(bank, bank.connect(QUICK + source(ledger, "posting")), ledger)
    assert ids(bank) == {"A0": ["i0", "0"], "A1": ["i1", "1"]}


@pytest.mark.heavy
def test_after_a_stall_no_live_request_overtakes_a_posting_that_was_written_first(bank, topics):
    clearing, ledger = topics.make("clearing"), topics.make("ledger")
    connector, accounts = bank.connect(both(clearing, ledger)).ready(), []
    for turn in range(5):
        connector.freeze()
        time.sleep(0.3)  # for its last fetch to come back empty
        accounts += (own := [f"A{turn}-{number}" for number in range(8_000)])
        topics.send(ledger, [entry(1, one, datetime.now(UTC).isoformat()) for one in own])
        topics.send(clearing, [item(1, one, datetime.now(UTC).isoformat()) for one in own])
        connector.thaw()
        caught_up(bank, connector, clearing, ledger)
        time.sleep(0.3)  # until it has seen both ends
    assert ids(bank) == {account: ["1", "i1"] for account in accounts}


def test_what_cannot_be_mapped_is_listed_and_mapped_again_once(bank, topics, tmp_path):
    clearing = topics.make("clearing")
    large = item(4, amt="4,00", memo="x" * 700_000)
    topics.send(clearing, [item(1), item(2, amt="2,50"), b"\xff\x1b[2J", large, None, item(5)])
    connector = bank.connect(QUICK + source(clearing))
    caught_up(bank, connector, clearing)
    until(lambda: metric(connector, "messages_total", result="unmapped") == 3)
    assert "2,50" not in connector.output
    listed = bank.run("rejects", "list")
    assert f"{clearing} 0:1 unmappable       amount: '2,50' is not a number" in listed.stdout
    assert "\x1b" not in listed.stdout
    assert "0 rejects, and 3 unmapped" in listed.stderr

    (fixed := tmp_path / "fixed.toml").write_text(
        source(clearing, amount="value.amt.replace(',', '.')")
    )
    for mapped in (2, 0):
        again = bank.run("rejects", "remap", fixed, check=False)
        assert f"Mapped {mapped} messages" in again.stdout
        assert "1 are still unmapped" in again.stderr
    assert ids(bank) == {"A": ["i1", "i5", "i2", "i4"]}
    (left,) = map(json.loads, bank.run("rejects", "list", "--as", "json").stdout.splitlines())
    assert (left["cause"], left["source_offset"], left["value"]) == ("unreadable", 2, "/xtbMko=")


def test_lost_offsets_and_deleted_messages_stop_it_with_the_way_on(bank, topics):
    clearing = topics.make("clearing")
    topics.send(clearing, [item(1)])
    caught_up(bank, first := bank.connect(QUICK + source(clearing)), clearing)
    first.stop()
    topics.send(clearing, [item(2), item(3)])
    for done in topics.admin.delete_records([TopicPartition(clearing, 0, 2)]).values():
        done.result()
    assert "deleted before they were read" in bank.connect(QUICK + source(clearing)).refusal()
    for done in topics.admin.delete_consumer_groups([f"{bank.connection.name}.connect"]).values():
        done.result()
    assert "--reset-offsets" in bank.connect(QUICK + source(clearing)).refusal()
    assert ids(bank) == {"A": ["i1"]}


def test_a_draft_is_checked_and_nothing_is_written(topics, kafka, name, tmp_path):
    def connect(*arguments, **options):
        return paynopay("connect", *arguments, "--kafka", kafka.address, "--name", name, **options)

    clearing, path = topics.make("clearing", 2), tmp_path / "sources.toml"
    topics.send(clearing, [item(1, ccy="EUR"), item(2, ccy="EUR", amt=1.005)], partition=1)
    path.write_text(connect("--suggest", clearing).stdout)
    assert '"amount_minor":20050' in connect(path, "--check", "--count", 1).stdout
    checked = connect(path, "--check", check=False)
    assert f"{clearing} 1:1  unmappable: amount: 1.005 has more decimals" in checked.stdout
    assert (checked.returncode, "1 of 2 messages" in checked.stderr) == (1, True)
    assert f"Did you mean `{clearing}`?" in connect("--suggest", clearing + "s", check=False).stderr
    assert [topic for topic in topics.admin.list_topics().topics if name in topic] == [clearing]


def test_a_missing_source_is_refused_before_any_topic_is_made(bank, name):
    assert "there is no topic none" in bank.connect(source("none")).refusal()
    assert "cannot be a source" in bank.connect(source(f"{name}.events")).refusal()
    with (
        closing(SourceReader(bank.connection)) as reader,
        pytest.raises(Exception, match="no topic"),
    ):
        reader.places([f"{name}.unmapped"])


def test_a_consumer_that_falls_silent_with_messages_waiting_is_given_up(bank, topics, monkeypatch):
    topics.send(clearing := topics.make("clearing"), [item(1)])
    bank.log.open_unmapped()
    with closing(SourceConsumer(bank.log, Subscription([clearing]))) as consumer:
        consumer.join()
        until(lambda: consumer.poll(9, 0.1))
        monkeypatch.setattr(source_consumer, "_SILENCE_SECONDS", 0)
        consumer._consumer.pause([TopicPartition(clearing, 0)])  # as if it had lost its brokers
        consumer.look(now=True)
        consumer.poll(9, 0.1)
        topics.send(clearing, [item(2)])
        consumer.look(now=True)
        with pytest.raises(LogError, match="none arrives"):
            consumer.poll(9, 0.1)

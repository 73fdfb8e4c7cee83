"""What a connector must not do unasked, on a real broker. The bank is synthetic."""

import time
from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, TopicPartition

from paynopay_engine.servers.kafka.connector_group import connector_group
from tests.bank import POLICY, event, request
from tests.engine.connect.feeds import caught_up, entry, item, metric, source
from tests.engine.connect.test_connector import QUICK, WAITS, both, ids
from tests.inline import InlineWorker
from tests.streaming import until


def ago(**span):
    return (datetime.now(UTC) - timedelta(**span)).isoformat()


def set_offset(bank, topics, *place):
    offsets = ConsumerGroupTopicPartitions(
        connector_group(bank.connection), [TopicPartition(*place)]
    )
    for done in topics.admin.alter_consumer_group_offsets([offsets]).values():
        done.result()


def test_a_first_run_stops_at_old_requests_and_asks_which_to_decide(bank, topics):
    clearing = topics.make("clearing")
    topics.send(clearing, [item(1, received=ago(seconds=9)), item(2, received=ago(days=30))])
    said = bank.connect(WAITS + source(clearing)).refusal()
    assert ("decide_from = " in said, "--history" in said, ids(bank)) == (True, True, {})
    since = f"decide_from = {ago(days=1)}\n"
    caught_up(bank, bank.connect(since + WAITS + source(clearing)), clearing)
    assert ids(bank) == {"A": ["i1"]}


@pytest.mark.parametrize("head", [WAITS, QUICK], ids=["no decide_from", "the first run's"])
def test_so_does_an_added_topic_whose_history_can_then_be_read_alone(bank, topics, head):
    clearing, cheques = topics.make("clearing"), topics.make("cheques")
    topics.send(clearing, [item(1, received=ago(seconds=9))])
    caught_up(bank, first := bank.connect(head + source(clearing)), clearing)
    first.stop()
    topics.send(cheques, [item(2, received=ago(days=30))])
    topics.send(clearing, [item(3, received=ago(days=2))])  # it waited while we were stopped
    sources = head + source(clearing) + source(cheques)
    assert f"{cheques} goes back to" in bank.connect(sources).refusal()
    assert bank.connect(sources, "--history").process.wait(120) == 0
    caught_up(bank, bank.connect(sources), clearing, cheques)
    assert ids(bank) == {"A": ["i1", "i3"]}


def test_so_does_a_run_after_a_history_that_was_cut_short(bank, topics):
    topics.send(clearing := topics.make("clearing"), [item(1), item(2)])
    set_offset(bank, topics, clearing, 0, 1, "history")
    assert "goes back to 2025-03-03" in bank.connect(source(clearing)).refusal()


@pytest.mark.parametrize("running", [True, False])
def test_a_topic_that_was_made_anew_stops_it_and_loses_no_request(bank, topics, running):
    clearing, ledger = topics.make("clearing"), topics.make("ledger")
    topics.send(clearing, map(item, range(20)))
    caught_up(bank, connector := bank.connect(both(clearing, ledger)), clearing, ledger)
    connector.freeze() if running else connector.stop()
    topics.admin.delete_topics([clearing])[clearing].result()
    time.sleep(1)
    topics.send(topics.make("clearing"), map(item, range(20, 50)))
    if running:
        connector.thaw()
        assert f"{clearing} was deleted and made anew" in connector.refusal()
    assert "--to-earliest" in bank.connect(both(clearing, ledger)).refusal()
    set_offset(bank, topics, clearing, 0, 0)
    caught_up(bank, bank.connect(both(clearing, ledger)), clearing, ledger)
    assert ids(bank) == {"A": [f"i{number}" for number in range(50)]}


def test_a_request_waits_for_a_feed_that_is_behind_and_the_metrics_say_how_it_stands(bank, topics):
    clearing, ledger = topics.make("clearing"), topics.make("ledger", 2)
    sources = both(clearing, ledger, "idle_seconds = 0\nmax_wait_seconds = 5\n")
    first = bank.connect(sources).ready()
    topics.send(ledger, [entry(1, booked=ago(seconds=60))])
    caught_up(bank, first, ledger)
    first.stop()
    connector = bank.connect(sources).ready()  # which must know the delay that the first saw
    topics.send(clearing, [item(1, received=ago(seconds=0))])
    time.sleep(1)
    topics.send(ledger, [entry(2, booked=ago(seconds=30))])
    caught_up(bank, connector, clearing, ledger)
    assert ids(bank) == {"A": ["1", "2", "i1"]}
    until(lambda: metric(connector, "overdue_requests_total") == 1)
    assert metric(connector, "silent_seconds", topic=ledger, type="posting") > 2


def test_a_remap_brings_back_no_erased_account(deploy, kafka, redis_server, name, topics, tmp_path):
    bank, ledger = deploy(kafka.address, redis_server.url, name), topics.make("ledger")
    topics.send(ledger, [entry(1, account, amount="1,50") for account in ("gone", "open", "kept")])
    caught_up(bank, bank.connect(QUICK + source(ledger, "posting")), ledger)
    erasures = [event("erase", account=account) for account in ("gone", "open")]
    bank.publish([request("a", 5, 0, account="open"), *erasures])
    with InlineWorker(bank, POLICY) as worker:
        worker.drain()
    fixed = source(ledger, "posting", amount="value.amount.replace(',', '.')")
    (path := tmp_path / "fixed.toml").write_text(fixed)
    said = bank.run("rejects", "remap", path).stdout
    assert said == "Mapped 2 messages, and passed over 1, 1 of them of erased accounts\n"
    posted = {one["account_id"] for one in bank.read("events") if one["type"] == "posting"}
    assert posted == {"open", "kept"}
    assert bank.run("rejects", "list", "--cause", "unmappable").stderr == "0 rejects\n"

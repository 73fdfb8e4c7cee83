"""State belongs to the topics from which it was made."""

import pytest
from confluent_kafka.admin import AdminClient

from ops.stack import StockKafka
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.releases import releases
from paynopay_engine.cli.state import state
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.log import TOPICS
from paynopay_engine.servers.redis import RedisStore
from tests.bank import POLICY, posting, request
from tests.engine.admin.commands import empty_redis, invoke, serve
from tests.inline import InlineWorker
from tests.streaming import until


def stored(bank):
    store = RedisStore(bank.connection)
    return [(store.checkpoint(n), dict(store.accounts(n))) for n in range(bank.log.partitions)]


def delete_topics(bank, *topics):
    admin = AdminClient({"bootstrap.servers": bank.connection.kafka})
    names = [bank.connection.topic(topic) for topic in topics]
    for answer in admin.delete_topics(names).values():
        answer.result()
    until(lambda: not admin.list_topics(timeout=60).topics.keys() & names)


@pytest.mark.heavy
def test_nothing_uses_or_overwrites_the_state_of_another_cluster(
    bank, deploy, start_server, redis_server, name, tmp_path
):
    policy, backup = tmp_path / "policy.toml", tmp_path / "backup.gz"
    policy.write_text(POLICY)
    serve(bank, [posting("p", 9_000_00, 9_000_00)])
    invoke(bank, state, "backup", "-o", backup)
    before = stored(bank)
    other = deploy(start_server(StockKafka(tmp_path / "kafka")).address, redis_server.url, name)
    other.publish([request("a", 500_00, 0, -1), request("b", 1, 0, account="B")])
    assert "belongs to the Kafka cluster" in other.serve("--policy", policy).refusal()
    for words in (
        [state, "repair"],
        [state, "repair", "--new-topics"],
        [state, "rebuild", "--policy", policy],
        [state, "restore", backup, "--replace"],
        [state, "show", "A"],
        [state, "import", backup, "--from-backup"],
        [releases],
    ):
        with pytest.raises(PaynopayError, match="belongs to the Kafka cluster"):
            invoke(other, *words)
    assert (stored(bank), other.read("decisions")) == (before, [])
    empty_redis(bank)
    with pytest.raises(PaynopayError, match="belongs to the Kafka cluster"):
        invoke(other, state, "restore", backup)


def test_deleted_topics_are_not_made_again_and_new_ones_are_not_taken_for_them(
    bank, command, tmp_path
):
    (tmp_path / "policy.toml").write_text(POLICY)
    serve(bank, [posting("p", 5, 5)])
    delete_topics(bank, *TOPICS)
    assert "it was deleted" in bank.serve("--policy", tmp_path / "policy.toml").refusal()
    bank.log.open(create=True, partitions=3)
    with pytest.raises(PaynopayError, match=r"the events .* made anew"):
        serve(bank, [])
    with pytest.raises(PaynopayError, match=r"the events topic was made anew"):
        command(state, "repair", "--new-topics")
    assert "1 accounts" in command(state, "backup", "-o", tmp_path / "backup.gz")


def test_workers_go_on_without_a_deleted_output_topic_only_when_told_to(bank, command):
    serve(bank, [request("a", 60_00, 100_00)])
    with InlineWorker(bank, POLICY) as running:
        running.drain()
        delete_topics(bank, "decisions")
        bank.log.open(create=True, again=True)
        with pytest.raises(PaynopayError, match="decisions topic was made anew"):
            running.until(lambda: False)
    with pytest.raises(PaynopayError, match=r"decisions topic was made anew.*--new-topics"):
        serve(bank, [request("b", 1, 100_00)])
    assert "with a new" in command(state, "repair", "--new-topics")
    serve(bank, [])
    assert [(d["item_id"], d["balance_used_minor"]) for d in bank.read("decisions")] == [
        ("b", 40_00)
    ]


def test_workers_go_on_without_a_deleted_charges_topic_only_when_told_to(bank, command):
    serve(bank, [request("a", 60_00, 100_00)])
    delete_topics(bank, "charges")
    bank.log = KafkaLog(bank.connection).open(create=False)
    with pytest.raises(PaynopayError, match=r"charges topic was made anew.*--new-topics"):
        serve(bank, [])
    assert "with a new" in command(state, "repair", "--new-topics")
    serve(bank, [request("b", 1, 100_00)])
    assert len(bank.read("decisions")) == 2

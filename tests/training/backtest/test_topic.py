"""`--topic`, on real Kafka and Redis."""

import json

import pytest
import redis
import typer
from confluent_kafka import Producer, TopicPartition
from confluent_kafka.admin import AdminClient
from typer.testing import CliRunner

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.state import state
from paynopay_engine.servers.log import partition_of
from paynopay_training.cli.backtest import backtest
from tests.bank import line, request, untidy_events, with_model, write_events
from tests.inline import InlineWorker
from tests.training.backtest.past import FEE, RETURNING, on

pytestmark = pytest.mark.usefixtures("no_report")

EVENTS = untidy_events(5, 1_500, accounts=12, days=200)
PAST = 500  # these events are all before day 70
POLICY = RETURNING + FEE


@pytest.fixture
def command(tmp_path):
    app = typer.Typer()
    app.command()(backtest)
    with_model(tmp_path / "bundle", POLICY, {"mean_balance_3m_minor": 1e-3}, 2.0)

    def run(*source, first=70):
        words = [*source, "--from", on(first), "--to", on(150), "--bundle", tmp_path / "bundle"]
        words += ["-o", tmp_path / "out"]
        result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads((tmp_path / "out" / "summary.json").read_text())

    return run


def serve(bank, events):
    bank.publish(events)
    with InlineWorker(bank, POLICY) as worker:
        worker.drain()


@pytest.mark.heavy
def test_a_topic_gives_the_file_s_result_on_a_cluster(bank, command, dask, tmp_path):
    serve(bank, EVENTS)
    topic = "--topic", bank.connection.name, "--kafka", bank.connection.kafka
    from_file = command(write_events(tmp_path / "log", EVENTS))
    assert command(*topic, "--cluster", dask.address) == from_file


def test_a_topic_gives_the_file_s_result_and_nothing_live_is_touched(bank, command, tmp_path):
    serve(bank, EVENTS[:PAST])
    bank.publish(EVENTS[PAST:])
    name, admin = bank.connection.name, AdminClient({"bootstrap.servers": bank.connection.kafka})
    store = redis.Redis.from_url(bank.environment["PAYNOPAY_REDIS"])

    def live():
        return (
            [(bank.log.committed(n), bank.log.spans(n)) for n in range(bank.log.partitions)],
            set(admin.list_topics().topics),
            {group.group_id for group in admin.list_consumer_groups().result().valid},
            {key: store.dump(key) for key in store.keys(f"{name}:*")},
        )

    before, kafka = live(), ("--kafka", bank.connection.kafka)
    from_file = command(write_events(tmp_path / "log", EVENTS))
    assert from_file["disagreements"]
    assert command("--topic", f"{name}.events", *kafka, "--processes", 2) == from_file
    with pytest.raises(PaynopayError, match="no topic"):
        command("--topic", f"{name}-not", *kafka)
    assert all(before)
    assert live() == before

    producer = Producer({"bootstrap.servers": bank.connection.kafka})
    astray = line(request("astray", 500, 0, 80, account="B"))
    producer.produce(f"{name}.events", astray, "B", (partition_of("B", 3) + 1) % 3)
    producer.flush()
    from_topic = command("--topic", name, *kafka)
    assert from_topic["rejects"]["wrong_partition"] == 1
    assert from_topic["results"] == from_file["results"]


def test_a_topic_whose_start_is_gone_needs_a_backup(bank, command, tmp_path):
    def back_up(name):
        words = ["backup", "-o", str(tmp_path / name)]
        assert CliRunner().invoke(state, words, env=bank.environment).exit_code == 0
        return tmp_path / name

    serve(bank, EVENTS[:100])
    too_old = back_up("old.gz")
    serve(bank, EVENTS[100:PAST])
    backup = back_up("backup.gz")
    whole = [TopicPartition(bank.connection.topic("events"), n, -1) for n in range(3)]
    admin = AdminClient({"bootstrap.servers": bank.connection.kafka})
    for answer in admin.delete_records(whole).values():
        answer.result()
    bank.publish(EVENTS[PAST:])

    topic = "--topic", bank.connection.name, "--kafka", bank.connection.kafka
    with pytest.raises(PaynopayError, match="history is gone: give --backup"):
        command(*topic)
    with pytest.raises(PaynopayError, match="a backup made within"):
        command(*topic, "--backup", too_old)
    with pytest.raises(PaynopayError, match=r"use --from 2025-05-\d\d or later"):
        command(*topic, "--backup", backup, first=10)
    assert not (tmp_path / "out").exists()

    resumed = command(*topic, "--backup", backup)
    from_file = command(write_events(tmp_path / "log", EVENTS))
    assert resumed["items"] == from_file["items"]
    # The limits and the replay alone differ, having had no earlier items to rest on.
    for result in (resumed["results"]["bundle"], from_file["results"]["bundle"]):
        del result["against"]["fixed_limit"], result["against"]["limit_matrix"]
        del result["realised"], result["standing"]
    assert resumed["results"]["bundle"] == from_file["results"]["bundle"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ((), "found neither"),
        (("log", "--topic", "live"), "found log and --topic live"),
        (("log", "--backup", "file"), "--backup goes with --topic"),
    ],
)
def test_there_must_be_exactly_one_source(command, source, message):
    with pytest.raises(PaynopayError, match=message):
        command(*source)

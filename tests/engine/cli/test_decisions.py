"""`paynopay decisions`, on real Kafka."""

import json
import signal
import subprocess
from contextlib import contextmanager

import typer
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from typer.testing import CliRunner

from paynopay_engine.cli.decisions import decisions
from paynopay_engine.servers.log import partition_of
from tests.bank import PAYNOPAY, request, run

RETURNING = 'currency = "EUR"\n'


def write(producer, bank, requests, commit=True):
    """Publish the requests' decisions in one transaction, as a worker does."""
    result = run(requests, RETURNING)
    producer.begin_transaction()
    for account, message in zip(result.account_ids, result.messages, strict=True):
        partition = partition_of(account, bank.log.partitions)
        producer.produce(bank.connection.topic("decisions"), message, account, partition)
    producer.flush()
    (producer.commit_transaction if commit else producer.abort_transaction)()
    return result.messages


def transactional(bank):
    own = {"transactional.id": bank.connection.name, "retry.backoff.ms": 2}
    producer = Producer({"bootstrap.servers": bank.connection.kafka} | own)
    producer.init_transactions(60)
    return producer


def printed(bank, options):
    app = typer.Typer()
    app.command()(decisions)
    done = CliRunner().invoke(app, options, env=bank.environment, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def items(bank, options):
    lines = printed(bank, f"{options} --as json").stdout.splitlines()
    return [json.loads(line)["item_id"] for line in lines]


@contextmanager
def following(bank, *options):
    command, pipe = [PAYNOPAY, "decisions", "--follow", *options], subprocess.PIPE
    with subprocess.Popen(command, env=bank.environment, stdout=pipe, stderr=pipe) as process:
        try:
            yield process
        finally:
            process.kill()


def test_the_latest_committed_come_in_order_from_all_partitions_and_can_be_filtered(bank):
    assert printed(bank, "").stderr == "No decisions.\n"
    producer = transactional(bank)
    write(producer, bank, [request("early", 5, 0)])
    write(producer, bank, [request(f"a{number}", 5, 9_000) for number in range(200)])
    assert len({partition_of(account, 3) for account in "ABCDE"}) > 1
    for day, account in enumerate("EDCB", 1):
        write(producer, bank, [request(account, 5, 9, day, account=account)])
    write(producer, bank, [request("aborted", 5, 0)], commit=False)
    assert items(bank, "--last 6") == ["a198", "a199", "E", "D", "C", "B"]
    assert items(bank, "--last 2 --action return") == ["early"]
    assert items(bank, "--account C") == ["C"]


def test_a_row_is_safe_for_a_terminal_and_a_stray_message_is_passed_over(bank):
    write(transactional(bank), bank, [request("a\x1b[2J\n\u202e", 1_250_00, 0)])
    stray = Producer({"bootstrap.servers": bank.connection.kafka})
    stray.produce(bank.connection.topic("decisions"), b"\xff", partition=0)
    stray.flush()
    done = printed(bank, "")
    _, row = done.stdout.splitlines()
    assert " ".join(row.split()).startswith(
        "2025-03-03 09:00:00 A a\\x1b[2J\\n\\u202e EUR 1,250.00 return fallback "
    )
    assert "which is no decision" in done.stderr


def test_following_prints_each_commit_joins_no_group_and_ends_quietly(bank):
    producer = transactional(bank)
    (old,) = write(producer, bank, [request("old", 5, 0)])
    with following(bank, "--as", "json") as kept, following(bank) as piped:
        assert kept.stdout.readline() == old + b"\n"
        assert piped.stdout.readline().startswith(b"time")
        piped.stdout.close()
        write(producer, bank, [request("aborted", 5, 0)], commit=False)
        (new,) = write(producer, bank, [request("new", 5, 0, account="B")])
        assert kept.stdout.readline() == new + b"\n"
        admin = AdminClient({"bootstrap.servers": bank.connection.kafka})
        groups = admin.list_consumer_groups().result().valid
        assert bank.connection.name not in [group.group_id for group in groups]
        kept.send_signal(signal.SIGINT)
        assert (kept.wait(60), kept.stdout.read(), kept.stderr.read()) == (130, b"", b"")
        assert (piped.wait(60), piped.stderr.read()) == (1, b"")

"""The grants in docs/operations/security.md are enough for each role, and none is spare."""

import json
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from confluent_kafka import Producer

from paynopay_contracts.decisions import encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import load_rules_only
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.cli.publish import publish
from paynopay_engine.cli.rejects import list_
from paynopay_engine.cli.state import rebuild
from paynopay_engine.servers.bundles import LoggedBundles
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.group import require_no_workers, set_offsets
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.log import LogError, messages_of
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import Checkpoint, StoreError, UnexpectedCheckpointError
from tests.bank import POLICY, by_account, line, paynopay, request, run, write_events
from tests.engine.clearing.files import batch, nacha
from tests.security.deployment import command, connection, working
from tests.security.grants import KAFKA_GRANTS, REDIS_RULES, ROLES, Grant
from tests.streaming import Serving, running_api

API_PAGE = Path(__file__).parents[2] / "docs/reference/api.md"
EVENTS = [request("good", 70, 100), request("typo", -5, 100)]
CORRECTED = request("typo", 5, 100)
OPERATOR_S_GROUP = Grant("operator", "Read", "Group", "NAME")
RELEASING = "NAME.bundles", "NAME.halts"
NOT_ALWAYS_MISSED = (
    Grant("worker", "Write", "Topic", "NAME.events"),  # only when a deadline passes
    Grant("reader", "Describe", "Group", "NAME"),  # a short read can end before the denial comes
    Grant("worker", "Read", "Topic", "NAME.answers"),  # only when some were not committed
    Grant("reader", "Read", "Topic", "NAME.answers"),  # for the bank's own consumer
    Grant("operator", "Read", "Topic", "NAME.answers"),  # for `verify`
    Grant("worker", "Write", "Topic", "NAME.replies"),  # these two are for the API alone
    Grant("operator", "Create", "Topic", "NAME.replies"),
    Grant("worker", "Write", "Topic", "NAME.charges"),  # only when a pending fee ends
    Grant("worker", "Read", "Topic", "NAME.charges"),  # only when it recovers past a charge
    Grant("reader", "Read", "Topic", "NAME.charges"),  # for the bank's own consumer
    # The test of a halt and a promotion uses these.
    *(g for g in KAFKA_GRANTS if g.resource in RELEASING and g.operation != "DescribeConfigs"),
    OPERATOR_S_GROUP,  # see its own test
)


def decisions(own):
    log = KafkaLog(own).open(create=False)
    return [json.loads(data) for _, (_, _, data) in messages_of(log, "decisions")]


def leave_work_to_recover(bank):
    """EVENTS were served and Redis lacks them. More are waiting, so all topics are needed."""
    served, producer = run(EVENTS), Producer({"bootstrap.servers": bank.connection.kafka})
    for topic, values in {
        "events": map(line, [*EVENTS, CORRECTED, b"[]"]),
        "decisions": map(encode_output, served.decisions),
        "rejects": map(encode_output, served.rejects),
    }.items():
        for value in values:
            producer.produce(bank.connection.topic(topic), value, partition=0)
    producer.flush()
    set_offsets(bank.log, {0: len(EVENTS)})


def test_each_role_does_its_work_with_the_documented_grants(secured, deploy, tmp_path):
    secured.kafka.allow(secured.name, KAFKA_GRANTS)
    operator, backup, policy = secured.as_("operator"), tmp_path / "backup", tmp_path / "policy"
    policy.write_text(POLICY)

    command(operator, "publish", write_events(tmp_path / "empty", []), "--partitions", 1)
    bank = deploy(secured.kafka.address, "", secured.name, partitions=1)
    command(secured.as_("producer"), "publish", write_events(tmp_path / "log", EVENTS))
    command(operator, "rejects", "resend", write_events(tmp_path / "fixes", [CORRECTED]))
    with working(connection(secured.as_("worker")), bank) as worker:
        worker.drain()
        with pytest.raises(PaynopayError, match="stop them first"):
            command(operator, "state", "repair")
    assert "typo" in command(secured.as_("reader"), "rejects", "list")
    assert "1 accounts" in command(operator, "state", "backup", "-o", backup)
    secured.redis.admin.flushall()
    assert "restored" in command(operator, "state", "restore", backup)
    secured.kafka.admin.delete_consumer_groups([secured.name])[secured.name].result()
    assert "Repaired 1 of 1" in command(operator, "state", "repair")
    assert "Rebuilt 1" in command(operator, "state", "rebuild", "--policy", policy)
    assert json.loads(command(operator, "state", "show", "A"))["reserved_minor"] == 75
    limits = "limits", "-o", tmp_path / "limits.csv", "--policy", policy
    assert "of 1 accounts" in paynopay(*limits, env=operator).stdout
    LoggedBundles(bank.log, BundleRegistry(None)).put(load_rules_only(policy))  # as `serve` does
    (file := tmp_path / "in").write_text(nacha(batch((27, "nobody", 1))))
    assert (
        "unknown accounts" in paynopay("clear", file, "-o", tmp_path / "out", env=operator).stdout
    )


@pytest.mark.slow
def test_an_operator_halts_and_promotes_and_a_worker_follows_with_those_grants(secured, tmp_path):
    releasing = Grant("operator", "Write", "TransactionalId", "NAME.release-*")
    secured.kafka.allow(secured.name, [*KAFKA_GRANTS, releasing])
    operator = secured.as_("operator")
    for name in ("old", "new"):
        (tmp_path / name).write_text(f"{POLICY}# {name}")
    command(operator, "publish", write_events(tmp_path / "log", EVENTS), "--partitions", 1)
    worker = Serving(["--policy", tmp_path / "old"], secured.as_("worker"), tmp_path / "output")
    try:
        worker.ready()
        command(operator, "halt", "--yes")
        assert "live on 1 of 1" in command(operator, "promote", tmp_path / "new", "--yes")
        assert "paynopay_halted 1.0" in worker.get("/metrics")[1]
    finally:
        worker.kill()


def test_a_worker_with_no_grant_on_the_answers_says_what_it_needs(secured, tmp_path):
    lacking = ("worker", "NAME.answers")
    secured.kafka.allow(secured.name, [g for g in KAFKA_GRANTS if (g.role, g.resource) != lacking])
    log = write_events(tmp_path / "log", EVENTS)
    command(secured.as_("operator"), "publish", log, "--partitions", 1)
    with pytest.raises(PaynopayError, match=r"(?s)need their grants on it.*--create"):
        KafkaLog(connection(secured.as_("worker"))).open(create=False).open_output("answers")


def test_the_api_asks_and_looks_up_with_its_documented_grants(secured, bank):
    rows = re.findall(r"^\| (Topic|Group) `(\S+)` \| (.+) \|", API_PAGE.read_text(), re.MULTILINE)
    own = [
        Grant("reader", one, kind, name) for kind, name, some in rows for one in some.split(", ")
    ]
    secured.kafka.allow(secured.name, [*own, *(g for g in KAFKA_GRANTS if g.role == "worker")])
    view = SimpleNamespace(folder=secured.folder, environment=secured.as_("reader"))
    with (
        working(connection(secured.as_("worker")), bank, replying=True) as worker,
        running_api(view) as (api, _),
        ThreadPoolExecutor(1) as pool,
    ):
        calls = [pool.submit(api.post, "/v1/decisions", json=one) for one in EVENTS[:1] * 2]
        worker.until(calls[-1].done)
    assert [call.result().json()["action"] for call in calls] == ["pay", "pay"]


def test_a_worker_recovers_and_serves_on_client_certificates(secured, bank, certificates_only):
    secured.kafka.allow(secured.name, KAFKA_GRANTS)
    leave_work_to_recover(bank)
    with working(connection(secured.by_certificate("worker")), bank) as worker:
        worker.drain()
    published = decisions(connection(secured.by_certificate("reader")))
    assert by_account(published) == by_account(run([*EVENTS, CORRECTED]).decisions)


def work(role, name, bank, folder):
    """Each role's commands, by the settings in the environment."""
    if role == "worker":
        with working(Connection.of(name=name), bank) as worker:
            worker.drain()
    elif role == "reader":
        list_(name=name)
        decisions(Connection.of(name=name))
    else:
        publish(write_events(folder / name, EVENTS), name=name, partitions=1)
    if role == "operator":
        rebuild(policy=folder / "policy", name=name)


@pytest.mark.parametrize("role", ROLES)
def test_a_missing_kafka_grant_stops_its_role_and_says_so(secured, deploy, tmp_path, caplog, role):
    own = [grant for grant in KAFKA_GRANTS if grant.role == role]
    tried = [grant for grant in own if grant not in NOT_ALWAYS_MISSED]
    (tmp_path / "policy").write_text(POLICY)
    secured.redis.allow(f"{secured.name}-*")

    def without(missing):
        name, bank = f"{secured.name}-{own.index(missing)}", None
        secured.kafka.allow(name, [grant for grant in own if grant != missing])
        if missing.operation != "Create":
            bank = deploy(secured.kafka.address, "", name, partitions=1)
            leave_work_to_recover(bank)
        return name, bank

    # Side by side, as each spends most of its time waiting for connections.
    with ThreadPoolExecutor(len(tried)) as pool:
        prepared = dict(zip(tried, pool.map(without, tried), strict=True))
        with mock.patch.dict(os.environ, secured.as_(role), clear=True):
            outcomes = {m: pool.submit(work, role, *prepared[m], tmp_path) for m in tried}
            pool.shutdown()
    for missing, outcome in outcomes.items():
        refusal = outcome.exception()
        if "publishing failed: the FATAL line" in str(refusal):
            assert "Topic authorization failed" in caplog.text, missing
            continue
        assert "Kafka denied" in str(refusal), missing
        assert missing.kind.upper() in str(refusal).replace("_", ""), missing
        assert not isinstance(refusal, LogError), f"a worker would retry for ever: {missing}"


def test_an_operator_who_cannot_see_the_group_does_not_take_it_for_idle(secured, bank):
    secured.kafka.allow(secured.name, [g for g in KAFKA_GRANTS if g != OPERATOR_S_GROUP])
    with pytest.raises(PaynopayError, match=r"Kafka denied .*GROUP"):
        require_no_workers(KafkaLog(connection(secured.as_("operator"))))


def use_redis(secured, role):
    own = connection(secured.as_(role))
    live, spare = RedisStore(own), RedisStore(own, area="spare")
    checkpoint = Checkpoint(partitions=1, time_zone="UTC", offsets={"events": 1})
    live.checkpoint(0)
    live.write(0, None, checkpoint, {"A": b"state", "erased": b""})
    live.read({0: (1, ["A"])})
    with pytest.raises(UnexpectedCheckpointError):
        live.write(0, None, checkpoint, {})
    if role == "operator":
        live.copy_to(spare, 0)
        list(spare.accounts(0))
        spare.move_to(live, 0)
        spare.delete(0)


@pytest.mark.parametrize(
    ("role", "missing"),
    [(role, r[1:]) for role, rules in REDIS_RULES.items() for r in rules if r.startswith("+")],
)
def test_a_missing_redis_grant_stops_its_role_and_is_named(secured, role, missing):
    secured.redis.admin.execute_command("ACL", "SETUSER", role, f"-{missing}")
    with pytest.raises(PaynopayError, match=f"Redis refused .*'{missing}'") as refusal:
        use_redis(secured, role)
    assert not isinstance(refusal.value, StoreError), "a worker would retry this for ever"


def test_a_worker_cannot_touch_another_deployment_s_keys(secured):
    with pytest.raises(PaynopayError, match=r"Redis refused .*key"):
        RedisStore(connection(secured.as_("worker", name="another"))).checkpoint(0)

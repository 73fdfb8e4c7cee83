"""`paynopay doctor`, on real servers."""

import pytest
import redis
import typer
from confluent_kafka.admin import AdminClient, NewTopic
from typer.testing import CliRunner

from ops.stack import Redis, free_port
from ops.stack.ports import HOST
from paynopay_engine.cli.doctor import doctor
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.log import LogIdentity
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.redis.checks import check_redis, version
from paynopay_engine.servers.store import Checkpoint
from tests.bank import POLICY, untidy_events
from tests.inline import InlineWorker
from tests.security.grants import REDIS_RULES
from tests.streaming import until

PROGRAM = typer.Typer()
PROGRAM.command()(doctor)


def report(kafka, redis_url, name, *more):
    words = ["--kafka", kafka, "--redis", redis_url, "--name", name, *more]
    result = CliRunner().invoke(PROGRAM, words, catch_exceptions=False)
    assert result.exit_code == ("FAIL" in result.stdout), result.output
    return result.stdout


def findings(url, status):
    found = check_redis(Connection.of(redis=url, name="bank"), 8)
    return {finding.check: finding.text for finding in found if finding.status == status}


def make_topics(kafka, name, partitions, *topics):
    admin = AdminClient({"bootstrap.servers": kafka.address})
    admin.create_topics([NewTopic(f"{name}.{topic}", partitions) for topic in topics])
    until(lambda: {f"{name}.{topic}" for topic in topics} <= set(admin.list_topics().topics))


@pytest.fixture
def own(start_server, tmp_path):
    return start_server(Redis(tmp_path))


@pytest.fixture
def admin(own):
    return redis.Redis.from_url(own.url)


def test_sound_servers_pass_before_the_first_start_and_nothing_changes(kafka, own, admin, name):
    text = report(kafka.address, own.url, name)
    assert "ok    Kafka topics: none yet" in text
    assert "Failed: 0" in text
    topics = AdminClient({"bootstrap.servers": kafka.address}).list_topics().topics
    assert not [topic for topic in topics if topic.startswith(name)]
    assert admin.info()["rdb_changes_since_last_save"] == 0


def test_a_deployment_that_runs_passes(bank, name):
    bank.publish(untidy_events(7, 100, accounts=20))
    with InlineWorker(bank, POLICY) as worker:
        worker.drain()
    text = report(bank.connection.kafka, bank.environment["PAYNOPAY_REDIS"], name)
    assert "Redis state: checkpoints of 3 of 3 partitions" in text
    assert "Failed: 0" in text


def test_unsafe_topics_fail_with_their_mend_though_redis_is_down(kafka, name):
    make_topics(kafka, name, 2, "events", "decisions", "rejects")
    text = report(kafka.address, f"redis://{HOST}:{free_port()}", name)
    assert text.count("FAIL  Kafka topics") == text.count("kafka-configs.sh") == 3
    assert "FAIL  Redis connection" in text


def test_a_topic_that_a_producer_caused_fails_before_the_first_start(kafka, redis_server, name):
    make_topics(kafka, name, 1, "events")
    assert "has one partition" in report(kafka.address, redis_server.url, name)
    assert "Failed: 0" in report(kafka.address, redis_server.url, name, "--partitions", "1")


def test_the_state_of_another_cluster_fails(bank, name):
    log = LogIdentity("another", bank.log.identity().topics)
    checkpoint = Checkpoint(partitions=3, time_zone="UTC", offsets={"events": 1}, log=log)
    RedisStore(bank.connection).write(1, None, checkpoint, {})
    text = report(bank.connection.kafka, bank.environment["PAYNOPAY_REDIS"], name)
    assert "FAIL  Redis state: the stored state belongs to the Kafka cluster another" in text


def test_state_without_its_topics_fails(kafka, redis_server, name):
    checkpoint = Checkpoint(partitions=1, time_zone="UTC", offsets={"events": 1})
    RedisStore(Connection.of(redis=redis_server.url, name=name)).write(0, None, checkpoint, {})
    assert "FAIL  Redis state" in report(kafka.address, redis_server.url, name)


@pytest.mark.heavy
def test_redis_is_checked_though_kafka_is_down(redis_server, name):
    text = report(f"{HOST}:{free_port()}", redis_server.url, name)
    assert "FAIL  Kafka connection" in text
    assert "ok    Redis commands" in text


def test_eviction_and_lack_of_room_are_found(own, admin):
    assert not findings(own.url, "fail")
    admin.setrange("ballast", 20_000_000, "x")
    used = admin.info()["used_memory"]
    admin.config_set("maxmemory", int(1.5 * used))
    assert "restore" in findings(own.url, "warn")["memory"]
    admin.config_set("maxmemory", int(1.05 * used), "maxmemory-policy", "allkeys-lru")
    assert findings(own.url, "fail").keys() == {"memory", "eviction"}


def test_a_server_that_keeps_nothing_or_takes_no_writes_is_found(own, admin):
    assert "persistence" in findings(own.url, "warn")
    admin.config_set("save", "3600 1", "min-replicas-to-write", 1)
    assert findings(own.url, "ok")["persistence"] == "snapshots"
    assert "NOREPLICAS" in findings(own.url, "fail")["writes"]


def test_a_server_that_cannot_copy_fails():
    versions = ("5.0.14", "6.0.20", "6.2.0", "10.0.1")
    statuses = [version({"redis_version": number}).status for number in versions]
    assert statuses == ["fail", "fail", "ok", "ok"]


def test_each_command_that_a_user_lacks_is_named_and_none_is_run(own, admin):
    url = own.url.replace("//", "//user:secret@")

    def allow(role, *changes):
        rules = [r.replace("NAME", "bank").replace("PASSWORD", "secret") for r in REDIS_RULES[role]]
        admin.execute_command("ACL", "SETUSER", "user", "reset", *rules, *changes)

    allow("operator")
    assert findings(url, "ok")["commands"] == "enough for a worker and an operator"
    allow("operator", "-copy")
    assert findings(url, "ok")["commands"].endswith("also needs ~bank:* +copy")
    for command in ("hget", "hmget", "hset", "hdel", "watch", "unwatch", "multi", "exec"):
        allow("worker", f"-{command}")
        assert findings(url, "fail")["commands"].endswith(f"state:* +{command}")
    assert admin.info()["rdb_changes_since_last_save"] == 0

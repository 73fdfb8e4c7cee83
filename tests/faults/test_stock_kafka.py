"""Brokers with Kafka's own settings: one alone, and a cluster of three."""

import json
import re
import shlex
import subprocess
from contextlib import closing

import pytest
from confluent_kafka.admin import NewTopic

from ops.stack import Kafka, KafkaCluster, StockKafka
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.kafka import checks
from paynopay_engine.servers.kafka.group import set_offsets
from paynopay_engine.servers.kafka.transactional_consumer import KafkaTransactionalConsumer
from paynopay_engine.servers.log import TOPICS, LogError, settled_offset
from tests.conftest import _serve
from tests.engine.worker.test_contract import Told
from tests.engine.worker.test_kafka_topics import Topics, refusal
from tests.streaming import until

pytestmark = [pytest.mark.heavy, pytest.mark.servers]


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    yield from _serve(StockKafka(tmp_path_factory.mktemp("stock")))


@pytest.fixture
def topics(stock, name):
    return Topics(stock.address, name)


def test_new_topics_and_a_new_coordinator_can_be_used_at_once(topics):
    # First in the file: the broker has not yet made its topic for offsets.
    for run in range(4):
        log = topics.log(name=f"{topics.name}-{run}").open(create=True)
        assert not any(span for n in reversed(range(8)) for span in log.spans(n).values())
        set_offsets(log, {0: 0})
        assert settled_offset(log, 0) == 0


def test_a_topic_that_the_bank_s_producer_caused_is_refused_and_the_command_mends_it(topics):
    topics.write("events")
    assert "has one partition" in refusal(lambda: topics.log().open(create=True))
    log = topics.log().open(create=True, partitions=1)
    (mend,) = re.findall(r"kafka-configs\.sh (.*)", refusal(log.refuse_unsafe))
    tool = [*Kafka.java_command(), "-XX:TieredStopAtLevel=1", "kafka.admin.ConfigCommand"]
    subprocess.run([*tool, *shlex.split(mend)], check=True, capture_output=True)
    until(lambda: not checks.topic_problems(log))
    log.refuse_unsafe()


@pytest.mark.parametrize("seconds", [5, 901, 1_801, 3_601, float("inf")])
def test_a_session_that_the_broker_does_not_allow_stops_a_worker(topics, seconds):
    log = topics.log().open(create=True, partitions=1)

    def start():
        with closing(KafkaTransactionalConsumer(log, seconds)) as consumer:
            consumer.join(told := Told())
            consumer.reset()
            until(lambda: consumer.poll(1, 0.05) or told.held, 30)

    with pytest.raises(PaynopayError, match="--session-seconds") as raised:
        start()
    assert not isinstance(raised.value, LogError), "a worker would retry for ever"
    assert "--session-seconds" in checks.broker_problems(log, seconds)[0]


def test_three_brokers_get_three_replicas_and_fewer_are_refused(start_server, tmp_path, name):
    cluster = start_server(KafkaCluster(tmp_path))
    topics = Topics(cluster.address, name)
    log = topics.log().open(create=True)
    assert not any(span for n in range(8) for span in log.spans(n).values())
    made = cluster.metadata().topics
    assert {len(p.replicas) for t in TOPICS for p in made[f"{name}.{t}"].partitions.values()} == {3}
    assert checks.topic_problems(log) + checks.broker_problems(log) == []
    assert checks.version_doubts(log) == []

    lone = NewTopic(f"{name}-lone.events", 2, config={"retention.ms": "-1"})
    topics.admin.create_topics([lone])[lone.topic].result()
    log = topics.log(name=f"{name}-lone")
    until(lambda: log.replicas(lone.topic))
    said = refusal(log.open(create=True).refuse_unsafe)
    plan = json.loads(re.search("echo '(.*)'", said)[1])["partitions"]
    assert [sorted(partition["replicas"]) for partition in plan] == [[1, 2, 3]] * 2
    assert "min.insync.replicas=2" in said
    meant = topics.log(name=f"{name}-lone", replication_factor="1").open(create=False)
    assert "replica" not in str(checks.topic_problems(meant))

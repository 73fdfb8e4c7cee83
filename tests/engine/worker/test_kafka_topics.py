"""Topics are made safe, unsafe ones are refused with their mend, and none is made twice."""

import re
from math import inf

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.checks import broker_problems, topic_problems
from paynopay_engine.servers.kafka.group import set_offsets
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.log import TOPICS, MissingTopicError
from tests.streaming import until

SAFE = {"retention.ms": "-1", "message.timestamp.type": "LogAppendTime"}


class Topics:
    """A deployment's topics, as the bank's own Kafka team handles them."""

    def __init__(self, address, name):
        self.address, self.name = address, name
        self.admin = AdminClient({"bootstrap.servers": address, "log_level": 0})

    def log(self, **settings):
        return KafkaLog(Connection.of(**{"kafka": self.address, "name": self.name} | settings))

    def existing(self):
        return {t for t in TOPICS if f"{self.name}.{t}" in self.admin.list_topics().topics}

    def make(self, topic, partitions, settings):
        new = NewTopic(f"{self.name}.{topic}", partitions, config=settings)
        self.admin.create_topics([new])[new.topic].result()
        until(lambda: topic in self.existing())

    def delete(self, topic):
        self.admin.delete_topics([name := f"{self.name}.{topic}"])[name].result()
        until(lambda: topic not in self.existing())

    def write(self, topic):
        producer = Producer({"bootstrap.servers": self.address})
        producer.produce(f"{self.name}.{topic}", b"{}")
        producer.flush()


@pytest.fixture
def topics(kafka, name):
    return Topics(kafka.address, name)


def refusal(action):
    with pytest.raises(PaynopayError) as raised:
        action()
    return str(raised.value)


@pytest.mark.parametrize(("days", "seconds"), [(None, None), ("90", 90 * 86_400)])
def test_new_topics_are_safe_and_keep_messages_for_as_long_as_was_asked(topics, days, seconds):
    log = topics.log(retention_days=days).open(create=True, partitions=1)
    assert log.retention_seconds() == dict.fromkeys(TOPICS, seconds) | {
        "answers": min(seconds or inf, 7 * 86_400)
    }
    assert topic_problems(log) == []


@pytest.mark.parametrize("days", ["0", "-1", "nan", "inf", "a week"])
def test_a_retention_that_is_no_number_of_days_is_refused(days):
    assert "PAYNOPAY_RETENTION_DAYS" in refusal(lambda: Connection.of(retention_days=days))


def test_a_new_deployment_is_told_all_that_is_unsafe_in_one_command(topics):
    unsafe = {"retention.bytes": "1000000", "unclean.leader.election.enable": "true"}
    topics.make("events", 2, unsafe)
    said = refusal(topics.log().open(create=True).refuse_unsafe)
    assert re.findall("kafka-configs.*", said) == [
        f"kafka-configs.sh --bootstrap-server {topics.address} --alter --entity-type topics"
        f" --entity-name {topics.name}.events --add-config retention.ms=-1,retention.bytes=-1,"
        "message.timestamp.type=LogAppendTime,unclean.leader.election.enable=false"
    ]


def test_a_bank_can_say_that_it_chose_one_partition_and_a_finite_retention(topics):
    topics.make("events", 1, SAFE | {"retention.ms": str(36 * 3_600_000)})
    assert "--partitions 1" in refusal(lambda: topics.log().open(create=True))
    assert "--delete --topic" in refusal(lambda: topics.log().open(create=True, partitions=8))
    assert topics.existing() == {"events"}
    for days in (None, "2"):
        log = topics.log(retention_days=days).open(create=True, partitions=1)
        assert "PAYNOPAY_RETENTION_DAYS=1.5" in refusal(log.refuse_unsafe)
    topics.log(retention_days="1.5").open(create=True).refuse_unsafe()


def test_the_topics_that_a_broker_made_are_refused_for_their_one_partition_too(topics):
    for topic in TOPICS:
        topics.make(topic, 1, {})
    assert refusal(topics.log().open(create=True).refuse_unsafe).count("--delete --topic") == 4


def test_a_deployment_that_has_run_is_warned_and_so_is_its_new_shadow(topics, caplog):
    topics.make("events", 1, {})
    log = topics.log().open(create=True, partitions=1)
    set_offsets(log, {0: 0})
    for started in (topics.log(), topics.log(name=f"{topics.name}.shadow")):
        caplog.clear()
        started.open(create=True).refuse_unsafe()
        assert "--add-config retention.ms=-1" in caplog.text


def test_compaction_is_refused_even_to_a_deployment_that_has_run(topics):
    topics.make("events", 2, SAFE | {"cleanup.policy": "compact"})
    log = topics.log().open(create=True)
    set_offsets(log, {0: 0})
    assert "--add-config cleanup.policy=delete" in refusal(log.refuse_unsafe)


@pytest.mark.parametrize("deleted", ["events", "decisions"])
def test_a_deleted_topic_is_made_again_only_on_purpose(topics, deleted):
    set_offsets(topics.log().open(create=True, partitions=2), {1: 0})
    if deleted == "events":  # the group's offsets go with it
        topics.write("decisions")
    topics.delete(deleted)
    with pytest.raises(MissingTopicError, match=rf"\.{deleted} was deleted.*runbook"):
        topics.log().open(create=True)
    assert deleted not in topics.existing()
    assert topics.log().open(create=True, again=True).partitions == 2


def test_kafka_s_own_topics_need_as_many_replicas_as_ours(topics):
    assert broker_problems(topics.log()) == []
    offsets, transactions, least = broker_problems(topics.log(replication_factor="3"))
    assert "offsets" in offsets
    assert "transaction" in transactions
    assert "transaction.state.log.min.isr is 1" in least

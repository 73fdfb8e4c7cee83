"""Answers on real Kafka: a deployment may lack their topic, and one that was published binds."""

import re
import time

import pytest
from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from paynopay_contracts.answers import parse_answer
from paynopay_engine.bundle.files import load_rules_only
from paynopay_engine.cli.verify import verify
from paynopay_engine.servers.kafka.transactional_consumer import KafkaTransactionalConsumer
from paynopay_engine.servers.log import LogError, MissingTopicError, read_span
from tests.bank import POLICY, request, run
from tests.engine.worker.test_shadow_and_verify import invoke
from tests.inline import InlineWorker
from tests.streaming import until

RETURNS = 'currency = "EUR"\nfallback = "return"\n'


@pytest.fixture
def bank(deploy, kafka, redis_server, name):
    return deploy(kafka.address, redis_server.url, name, partitions=1)


def answered(bank):
    messages = read_span(bank.log, "answers", 0, bank.log.answers(0))
    return [(one.item_id, one.action) for one in (parse_answer(data) for *_, data in messages)]


def write_answer(bank, data):
    producer = Producer({"bootstrap.servers": bank.connection.kafka})
    producer.produce(bank.connection.topic("answers"), data, partition=0)
    producer.flush()


def test_an_answer_binds_the_next_owner_and_verify_checks_them_all(bank, tmp_path):
    class Killed(BaseException):
        pass

    def die():
        until(lambda: answered(bank))
        raise Killed

    policies = tmp_path / "pays.toml", tmp_path / "returns.toml"
    for file, text in zip(policies, (POLICY, RETURNS), strict=True):
        file.write_text(text)
    first = InlineWorker(bank, load_rules_only(policies[0]))
    first.drain()
    first.worker._consumer.commit = die
    bank.publish([request("a", 200, 100)])
    with pytest.raises(Killed):
        first.drain()
    first.worker.abandon()
    assert (answered(bank), bank.read("decisions")) == ([("a", "pay")], [])

    bank.publish([request("b", 50, 100), request("c", 0, 100)])
    with InlineWorker(bank, load_rules_only(policies[1])) as heir:
        heir.drain()
        assert heir.metrics.registry.get_sample_value("paynopay_bound_answers_total") == 1
    assert answered(bank) == [("a", "pay"), ("a", "pay"), ("b", "return"), ("c", "reject")]
    made = [(one["decided_by"], one["balance_used_minor"]) for one in bank.read("decisions")]
    assert made == [("answer", 100), ("fallback", -100)]

    options = "--policy", policies[0], "--policy", policies[1]
    result = invoke(bank, verify, *options)
    assert result.exit_code == 0
    assert "4 answers agree with what was committed, 0 do not" in result.output
    assert "1 decisions bound by an earlier worker's answer differ" in result.stdout
    write_answer(bank, run([request("a", 200, 100)], RETURNS).answers[0])
    result = invoke(bank, verify, *options)
    assert result.exit_code == 1
    assert "its answer's action was 'return', and 'pay' was committed" in result.stdout


def test_answers_that_earlier_topics_of_this_name_left_bind_nothing(bank):
    write_answer(bank, run([request("a", 200, 100)], RETURNS).answers[0])
    bank.publish([request("a", 200, 100)])
    with InlineWorker(bank, POLICY) as worker:
        worker.drain()
    assert [one["action"] for one in bank.read("decisions")] == ["pay"]


def delete_answers(bank):
    admin = AdminClient({"bootstrap.servers": bank.connection.kafka})
    topic = bank.connection.topic("answers")
    admin.delete_topics([topic])[topic].result()
    until(lambda: bank.log.output_problem("answers"))
    return admin, topic


def test_a_worker_makes_the_topic_where_a_deployment_lacks_it(bank, tmp_path):
    delete_answers(bank)
    bank.publish([request("a", 5, 0)])
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    worker = bank.serve("--policy", policy)
    until(lambda: worker.alive() and bank.read("decisions"))
    assert answered(bank) == [("a", "pay")]
    assert bank.log.retention_seconds()["answers"] == 7 * 86_400


def test_no_worker_runs_without_it(bank, tmp_path):
    admin, topic = delete_answers(bank)
    how = rf"kafka-topics.sh .* --topic {topic} --create --partitions 1 "
    with pytest.raises(MissingTopicError, match=how), InlineWorker(bank, POLICY) as worker:
        worker.drain()
    admin.create_topics([NewTopic(topic, 3)])[topic].result()
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    assert re.search(
        f"has 3 partitions, not 1(.|\n)*{how}", bank.serve("--policy", policy).refusal()
    )


def test_a_worker_that_stood_still_for_its_session_does_not_answer(bank, monkeypatch):
    consumer = KafkaTransactionalConsumer(bank.log, 30)
    consumer.reset()
    assert consumer.publish("answers", 0, [("A", b"one"), ("A", b"two")])() == 2
    monkeypatch.setattr(time, "monotonic", lambda now=time.monotonic: now() + 30)
    with pytest.raises(LogError, match="stood still"):
        consumer.publish("answers", 0, [("A", b"late")])
    consumer.close()

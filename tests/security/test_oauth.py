"""Kafka by OAuth's client-credentials flow, against a broker that checks the tokens."""

import logging
import time

import pytest

from tests.bank import by_account, request, run
from tests.security.deployment import connection, working
from tests.security.grants import KAFKA_GRANTS
from tests.security.servers import PASSWORDS, Authority
from tests.security.test_refusals import WRONG, from_kafka

EVENTS = [request("first", 70, 100), request("second", 5, 100)]


def test_a_worker_serves_on_tokens_and_logs_no_secret(secured, bank, issuer, caplog):
    secured.kafka.allow(secured.name, KAFKA_GRANTS)
    bank.publish(EVENTS)
    caplog.set_level(logging.DEBUG)
    settings = "debug=security,conf\nconsumer.client.rack=east"
    with working(connection(secured.by_token("worker", kafka_settings=settings)), bank) as worker:
        worker.drain()
    assert by_account(bank.read("decisions")) == by_account(run(EVENTS).decisions)
    assert "client.rack = east" in caplog.text
    assert not [secret for secret in (PASSWORDS["worker"], *issuer.issued) if secret in caplog.text]


@pytest.mark.heavy
def test_a_worker_outlives_its_first_token(secured, bank, issuer, monkeypatch):
    secured.kafka.allow(secured.name, KAFKA_GRANTS)
    monkeypatch.setattr(issuer, "lifetime_seconds", 5)
    with working(connection(secured.by_token("worker")), bank) as worker:
        for event in EVENTS:
            bank.publish([event])
            worker.drain()
            expired_at = time.monotonic() + (6 if event is EVENTS[0] else 0)
            worker.until(lambda at=expired_at: time.monotonic() > at)
    assert by_account(bank.read("decisions")) == by_account(run(EVENTS).decisions)


def test_a_wrong_client_secret_is_refused(secured, caplog):
    variables = secured.by_token("reader", kafka_password_file=None, kafka_password=WRONG)
    assert "token endpoint refused" in from_kafka(variables)
    assert WRONG not in caplog.text


def test_a_token_for_another_audience_is_refused(secured):
    variables = secured.by_token("reader", kafka_oauth_scope="ledger")
    assert "Kafka refused the OAuth token" in from_kafka(variables)


def test_a_secret_is_never_sent_to_an_endpoint_that_nothing_vouches_for(secured, tmp_path):
    for trusted in (Authority(tmp_path).file, None):
        variables = secured.by_token("reader", kafka_oauth_ca_file=trusted)
        said = from_kafka(variables)
        assert "PAYNOPAY_KAFKA_OAUTH_CA_FILE" in said
        assert "trust anchors" not in said, "the system's authorities were not found"

"""A wrong password or certificate ends in its cause, and is not retried as an outage is."""

import traceback

import pytest

from ops.stack.ports import HOST
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.log import LogError
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import StoreError
from tests.security.deployment import command, connection
from tests.security.servers import PASSWORDS, Authority

WRONG = "a-wrong-password"


@pytest.fixture
def stranger(tmp_path):
    """An authority that neither server knows."""
    return Authority(tmp_path)


def refusal(action):
    with pytest.raises(PaynopayError) as raised:
        action()
    assert not isinstance(raised.value, LogError | StoreError), raised.value
    shown = "".join(traceback.format_exception(raised.value))
    assert not [password for password in (WRONG, *PASSWORDS.values()) if password in shown]
    return str(raised.value)


def from_kafka(variables):
    return refusal(lambda: command(variables, "rejects", "list"))


def from_redis(variables):
    return refusal(lambda: RedisStore(connection(variables)).checkpoint(0))


def test_kafka_refuses_a_wrong_password(secured):
    variables = secured.as_("reader", kafka_password_file=None, kafka_password=WRONG)
    assert "refused this user or password" in from_kafka(variables)


def test_kafka_names_the_mechanisms_that_it_offers(secured):
    message = from_kafka(secured.as_("reader", kafka_mechanism="PLAIN"))
    assert "PAYNOPAY_KAFKA_MECHANISM" in message
    assert "SCRAM-SHA-512" in message


def test_a_broker_from_another_authority_is_refused(secured, stranger):
    assert "Kafka's certificate" in from_kafka(secured.as_("reader", kafka_ca_file=stranger.file))


def test_a_password_is_never_sent_to_a_broker_that_nothing_vouches_for(secured):
    assert "Kafka's certificate" in from_kafka(secured.as_("reader", kafka_ca_file=None))


def test_a_broker_with_another_host_s_certificate_is_refused(secured):
    variables = secured.by_certificate("reader", kafka=secured.kafka.listeners["MISNAMED"])
    assert "host name" in from_kafka(variables)


def test_kafka_refuses_a_client_from_another_authority(secured, stranger):
    assert "client certificate" in from_kafka(secured.by_certificate("reader", stranger))


def test_redis_refuses_a_wrong_password_or_none(secured):
    url = f"rediss://worker:{WRONG}@{HOST}:{secured.redis.tls_port}"
    unset = {"redis_username": None, "redis_password": None}
    for changes in ({"redis_password": WRONG}, {"redis": url, **unset}, unset):
        assert "Redis refused this user" in from_redis(secured.as_("worker", **changes))


def test_a_redis_from_another_authority_is_refused(secured, stranger):
    for trusted in (stranger.file, None):
        assert "Redis's certificate" in from_redis(secured.as_("worker", redis_ca_file=trusted))


def test_a_redis_with_another_host_s_certificate_is_refused(secured):
    admin, own = secured.redis.admin, secured.redis.settings
    certificate, key = map(str, secured.authority.issue("elsewhere.invalid"))
    admin.config_set("tls-cert-file", certificate, "tls-key-file", key)
    try:
        assert "mismatch" in from_redis(secured.as_("worker"))
    finally:
        admin.config_set(
            "tls-cert-file", str(own["tls-cert-file"]), "tls-key-file", str(own["tls-key-file"])
        )


def test_redis_refuses_a_client_from_another_authority_or_none(
    secured, stranger, certificates_only
):
    for variables in (secured.by_certificate("worker", stranger), secured.as_("worker")):
        assert "PAYNOPAY_REDIS_CERT_FILE" in from_redis(variables)


def test_a_file_that_is_no_certificate_is_named(secured, tmp_path):
    (file := tmp_path / "notes.txt").write_text("not PEM")
    assert "_CA_FILE" in from_redis(secured.as_("worker", redis_ca_file=file))
    with pytest.raises(PaynopayError, match=r"ssl\.ca\.location"):
        command(secured.as_("reader", kafka_ca_file=file), "rejects", "list")

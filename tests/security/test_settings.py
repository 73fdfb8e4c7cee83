"""Settings that are missing, unsafe or malformed are refused before anything connects."""

import socket
import traceback

import pytest
from prometheus_client import CollectorRegistry

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.kafka.clients import (
    client_settings,
    consumer_settings,
    producer_settings,
)
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.worker.endpoint import Endpoint
from tests.bank import POLICY, write_events
from tests.security.deployment import command, connection, environment

SECRET = "73519"  # digits, so that a careless parser takes it for a port
CLIENT = {"kafka_username": "me", "kafka_password": SECRET}


def refusal(build, **settings):
    with pytest.raises(PaynopayError) as raised:
        build(connection(environment(**settings)))
    assert SECRET not in "".join(traceback.format_exception(raised.value))
    return str(raised.value)


def test_with_nothing_configured_each_command_says_what_to_set(tmp_path, monkeypatch):
    monkeypatch.setattr("signal.signal", lambda *_: None)  # `serve` would take the tests' own
    log, policy = write_events(tmp_path / "log", []), tmp_path / "policy.toml"
    policy.write_text(POLICY)
    for variable, *arguments in [
        ("PAYNOPAY_KAFKA", "publish", log),
        ("PAYNOPAY_KAFKA", "rejects", "list"),
        ("PAYNOPAY_KAFKA", "rejects", "resend", log),
        ("PAYNOPAY_REDIS", "serve", "--policy", policy),
        ("PAYNOPAY_REDIS", "state", "show", "A"),
    ]:
        with pytest.raises(PaynopayError, match=variable):
            command(environment(), *arguments)


@pytest.mark.parametrize("words", ["serve", "publish", "state show", "rejects list"])
def test_help_shows_no_secret(words):
    variables = environment(
        redis=f"redis://me:{SECRET}@127.0.0.1", redis_password=SECRET, kafka_password=SECRET
    )
    text = command(variables | {"COLUMNS": "200"}, *words.split(), "--help")
    assert "PAYNOPAY_KAFKA" in text
    assert SECRET not in text


@pytest.mark.parametrize(
    "url",
    [
        "me:{}@127.0.0.1:1",
        "http://me:{}@127.0.0.1:1",
        "redis://me:{}@127.0.0.1:port",
        "redis://me:{}@127.0.0.1:99999",
        "redis://me:{}@[::1",
        "redis://me:{}@",
        "redis://me:{}@a..b",
        "redis://me:1/{}@127.0.0.1:1",
        "redis://me:1#{}@127.0.0.1:1",
        "redis://me:1?{}=x@127.0.0.1:1",
        "redis://127.0.0.1:1/{}x",
        "rediss://me:{}@127.0.0.1:1?ssl_cert_reqs=none",
        "redis://",
    ],
)
def test_a_malformed_redis_url_is_refused_and_not_quoted(url):
    assert "Redis URL" in refusal(RedisStore, redis=url.format(SECRET))


@pytest.mark.parametrize(
    ("settings", "advice"),
    [
        ({"kafka": f"me:{SECRET}@127.0.0.1:1"}, "HOST:PORT alone"),
        ({"kafka_password": SECRET}, "SASL needs"),
        ({"kafka_username": "me"}, "SASL needs"),
        ({"kafka_username": "me", "kafka_password": SECRET, "kafka_security": "ssl"}, "SASL needs"),
        ({"kafka_password_file": SECRET}, "PAYNOPAY_KAFKA_PASSWORD_FILE"),
        ({"kafka_security": SECRET}, "PAYNOPAY_KAFKA_SECURITY: it must be 'plaintext', 'ssl'"),
        ({"kafka_mechanism": SECRET}, "PAYNOPAY_KAFKA_MECHANISM: it must be 'SCRAM-SHA-512'"),
        ({"kafka_key_file": __file__}, "set both"),
        ({"kafka_oauth_url": "https://127.0.0.1:1"}, "OAuth needs"),
        (CLIENT | {"kafka_mechanism": "OAUTHBEARER"}, "OAuth needs"),
        (CLIENT | {"kafka_oauth_url": "http://127.0.0.1:1"}, "https://HOST/PATH"),
        (CLIENT | {"kafka_oauth_url": f"https://me:{SECRET}@127.0.0.1:1"}, "https://HOST/PATH"),
        ({"kafka_settings": "acks=1"}, "acks cannot be set here: exactly-once"),
        ({"kafka_settings": "producer.topic.request.required.acks=1"}, "acks cannot be set"),
        ({"kafka_settings": "consumer.isolation.level=read_uncommitted"}, "level cannot be set"),
        ({"kafka_settings": "enable.ssl.certificate.verification=false"}, "always checked"),
        ({"kafka_settings": f"sasl.password={SECRET}"}, "has a PAYNOPAY_KAFKA variable"),
        ({"kafka_settings": f"# ours\n{SECRET}"}, "SETTINGS, line 2: write NAME=VALUE"),
        ({"kafka_settings": f"{SECRET}=="}, "no such setting"),
        ({"kafka_settings": "logger=mine"}, "no such setting"),
        ({"kafka_settings": f"error_cb={SECRET}"}, "value for error_cb"),
        ({"kafka_settings": f"compression.type={SECRET}"}, "value for compression.type"),
    ],
)
def test_kafka_credentials_are_never_ignored_or_quoted(settings, advice):
    assert advice in refusal(client_settings, **{"kafka": "127.0.0.1:1"} | settings)


def test_further_kafka_settings_override_our_tuning_and_the_variable_overrides_the_file(tmp_path):
    (file := tmp_path / "kafka.properties").write_text(
        "client.id = east\nproducer.compression.type=zstd\nconsumer.fetch.wait.max.ms=20\n"
    )
    own = connection(
        environment(kafka="127.0.0.1:1", kafka_settings_file=file, kafka_settings="client.id=a=b")
    )
    consumer, producer = consumer_settings(own), producer_settings(own)
    assert consumer["client.id"] == producer["client.id"] == "a=b"
    assert (consumer["fetch.wait.max.ms"], producer["compression.type"]) == ("20", "zstd")
    assert "compression.type" not in consumer


def test_redis_certificates_are_never_ignored():
    assert "rediss://" in refusal(RedisStore, redis="redis://127.0.0.1:1", redis_ca_file=__file__)


@pytest.mark.parametrize("content", [b"\n", SECRET.encode("utf-16")])
def test_a_password_file_must_hold_text(tmp_path, content):
    (file := tmp_path / "password").write_bytes(content)
    assert str(file) in refusal(RedisStore, redis="redis://127.0.0.1:1", redis_password_file=file)


def test_a_key_with_a_passphrase_is_refused_rather_than_prompted_for(tmp_path):
    (key := tmp_path / "key").write_text("-----BEGIN ENCRYPTED PRIVATE KEY-----")
    files = {"redis_cert_file": key, "redis_key_file": key}
    assert "passphrase" in refusal(RedisStore, redis="rediss://127.0.0.1:1", **files)


def test_an_empty_metrics_host_does_not_mean_every_address():
    with pytest.raises(PaynopayError, match="--metrics-host"):
        Endpoint("", 0, CollectorRegistry())


def test_the_metrics_listener_asks_dns_nothing(monkeypatch):
    asked = []
    monkeypatch.setattr(socket, "gethostbyaddr", lambda at: asked.append(at) or ("here", [], []))
    Endpoint("127.0.0.1", 0, CollectorRegistry()).close()
    assert not asked

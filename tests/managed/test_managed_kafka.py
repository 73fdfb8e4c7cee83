"""What Amazon MSK and Azure Event Hubs ask of a client, on Apache Kafka made to ask it too."""

import base64
import logging
import os
import re
import subprocess
import time
from pathlib import Path

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from confluent_kafka import Consumer, Producer
from confluent_kafka.admin import AdminClient, ConfigEntry, ConfigResource, ResourceType
from confluent_kafka.admin import AlterConfigOpType as Operation

from ops.stack import Kafka, free_port
from ops.stack.ports import HOST
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import load_rules_only
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka import aws_iam, clients
from paynopay_engine.servers.kafka.cluster import Cluster
from paynopay_engine.servers.kafka.log import KafkaLog
from tests.bank import POLICY, by_account, request, run
from tests.conftest import _serve
from tests.security.servers import Authority
from tests.streaming import until

UNCLEAN, IN_SYNC = "unclean.leader.election.enable", "min.insync.replicas"


class LikeMsk(Kafka):
    def __init__(self, folder):
        super().__init__(folder)
        authority, address = Authority(folder), f"{HOST}:{free_port()}"
        self.by_iam = {
            "kafka": address,
            "kafka_ca_file": str(authority.file),
            "kafka_aws_region": "eu-west-1",
        }
        own, oauth = "listener.name.iam.oauthbearer", "org.apache.kafka.common.security.oauthbearer"
        plain = f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{self.controller_port}"
        self.settings = {
            "listeners": f"IAM://{address},{plain}",
            "listener.security.protocol.map": (
                "IAM:SASL_SSL,PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT"
            ),
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": authority.issue(HOST)[1],
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            f"{own}.sasl.jaas.config": f"{oauth}.OAuthBearerLoginModule required;",
            f"{own}.sasl.server.callback.handler.class": "LikeMsk$Tokens",
            "create.topic.policy.class.name": "LikeMsk$Topics",
        }

    def java_command(self):
        java, option, jars = Kafka.java_command()
        compiler = [java, "--module", "jdk.compiler/com.sun.tools.javac.Main", "-proc:none"]
        source = Path(__file__).with_name("LikeMsk.java")
        # Only the launchers expand a * in a class path.
        listed = os.pathsep.join(map(str, Path(jars).parent.glob("*.jar")))
        subprocess.run([*compiler, option, listed, "-d", self.folder, source], check=True)
        return [java, option, f"{jars}{os.pathsep}{self.folder}", "-XX:TieredStopAtLevel=1"]


@pytest.fixture(scope="module")
def msk(tmp_path_factory):
    yield from _serve(LikeMsk(tmp_path_factory.mktemp("msk")))


@pytest.fixture(autouse=True)
def made_up_credentials(monkeypatch):
    """AWS's library finds these, and looks in no file and at no address."""
    for variable in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(variable)
    for variable in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(variable, os.devnull)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "WORKER")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "made up")
    aws_iam.signer_for.cache_clear()


def own_settings(log, topic):
    entries = Cluster(log.connection).settings(ResourceType.TOPIC, log.connection.topic(topic))
    return {entry.name: entry.value for entry in entries if entry.source == 1}


@pytest.mark.heavy
def test_a_worker_signs_in_by_iam_to_topics_that_were_made_without_the_refused_settings(
    deploy, msk, redis_server, name, tmp_path
):
    bank = deploy(redis=redis_server.url, name=name, **msk.by_iam)
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    worker = bank.serve("--policy", policy).ready()
    bank.publish(events := [request("first", 70, 100), request("second", 50, 100)])
    bank.drain(worker)
    worker.stop()
    expected = run(events, load_rules_only(policy)).decisions
    assert by_account(bank.read("decisions")) == by_account(expected)
    start_of_any_token = base64.urlsafe_b64encode(b"https://kafka.e").decode()
    assert aws_iam.signer_for("eu-west-1")("")[0].startswith(start_of_any_token)
    assert not re.search(f"made up|{start_of_any_token}", worker.output)
    assert own_settings(bank.log, "events") == {
        "cleanup.policy": "delete",
        "message.timestamp.type": "LogAppendTime",
        "retention.bytes": "-1",
        "retention.ms": "-1",
    }


@pytest.mark.heavy
def test_only_the_settings_that_must_go_are_left_out_and_another_refusal_stands(msk, name):
    log = KafkaLog(Connection.of(kafka=msk.address, name=f"lenient-{name}")).open(create=True)
    assert {UNCLEAN, IN_SYNC} & own_settings(log, "events").keys() == {IN_SYNC}
    with pytest.raises(PaynopayError, match="too many partitions"):
        KafkaLog(Connection.of(kafka=msk.address, name=name)).open(create=True, partitions=101)


@pytest.mark.heavy
def test_an_unsafe_value_of_the_service_s_own_is_still_refused(msk, name):
    admin = AdminClient({"bootstrap.servers": msk.address})

    def set_default(value):
        entry = ConfigEntry(UNCLEAN, value, incremental_operation=Operation.SET)
        broker = ConfigResource(ResourceType.BROKER, "1", incremental_configs=[entry])
        admin.incremental_alter_configs([broker])[broker].result()
        until(lambda: admin.describe_configs([broker])[broker].result()[UNCLEAN].value == value)

    set_default("true")
    try:
        log = KafkaLog(Connection.of(kafka=msk.address, name=name)).open(create=True)
        with pytest.raises(PaynopayError, match="lets a replica that lacks messages take the lead"):
            log.refuse_unsafe()
    finally:
        set_default("false")


@pytest.mark.heavy
def test_an_identity_that_kafka_denies_is_told_at_the_start(msk, name, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "STRANGER")
    with pytest.raises(PaynopayError, match="Kafka refused this IAM identity"):
        KafkaLog(Connection.of(name=name, **msk.by_iam))


def test_a_token_is_shared_for_a_time_and_then_signed_with_the_newest_credentials(monkeypatch):
    signer = aws_iam.signer_for("eu-west-1")
    first = signer("")
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "ROTATED")
    assert signer("") == first
    monkeypatch.setattr(aws_iam, "_REUSE_SECONDS", 0)
    token, expiry = signer("")
    assert token != first[0]
    assert expiry == pytest.approx(time.time() + 900, abs=60)


def test_credentials_that_are_missing_are_told_plainly(monkeypatch, caplog):
    running = aws_iam.Signer("eu-west-1")
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    monkeypatch.setattr(aws_iam, "_REUSE_SECONDS", 0)
    with pytest.raises(PaynopayError):
        running("")
    assert "needs AWS credentials" in caplog.text
    with pytest.raises(PaynopayError, match=r"needs AWS credentials .*AWS_SECRET_ACCESS_KEY"):
        aws_iam.signer_for("eu-west-1")
    # What the signer does when the search has found nothing.
    monkeypatch.setattr(MSKAuthTokenProvider, "__load_default_credentials__", lambda: None)
    with pytest.raises(PaynopayError, match="none were found"):
        aws_iam.signer_for("eu-west-1")


@pytest.mark.parametrize(
    "other",
    [
        {"kafka_username": "worker", "kafka_password": "word"},
        {"kafka_security": "sasl_plaintext"},
        {"kafka_mechanism": "PLAIN"},
    ],
)
def test_iam_is_not_mixed_with_another_way_in_nor_used_in_the_clear(kafka, other):
    with pytest.raises(PaynopayError, match="signs in by IAM, under TLS"):
        KafkaLog(Connection.of(kafka=kafka.address, kafka_aws_region="eu-west-1", **other))


@pytest.mark.parametrize("session_seconds", [6, 900])
def test_no_client_keeps_metadata_for_as_long_as_event_hubs_forbids(kafka, session_seconds, caplog):
    caplog.set_level(logging.DEBUG)
    connection, group = (
        Connection.of(kafka=kafka.address, kafka_settings="debug=conf"),
        {"group.id": "g"},
    )
    for kind, settings in (
        (AdminClient, clients.client_settings(connection)),
        (Producer, clients.producer_settings(connection)),
        (Consumer, clients.consumer_settings(connection) | group),
        (Consumer, clients.member_settings(connection, session_seconds) | group),
    ):
        caplog.clear()
        kind(settings).poll(0.1)
        used = {key: int(ms) for key, ms in re.findall(r"(\S*metadata\S*ms) = (\d+)", caplog.text)}
        assert used["topic.metadata.refresh.interval.ms"] < used["metadata.max.age.ms"] < 240_000

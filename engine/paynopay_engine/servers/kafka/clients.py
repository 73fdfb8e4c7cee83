"""The settings that all our Kafka clients share, and what their errors mean."""

import logging
import re
import ssl
import time
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, Consumer, KafkaError, KafkaException
from confluent_kafka import Message as Record
from confluent_kafka.admin import AdminClient

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.connection import Connection, secret
from paynopay_engine.servers.kafka.aws_iam import signer_for
from paynopay_engine.servers.kafka.further_settings import further_settings
from paynopay_engine.servers.log import DeniedError, LogError, Message

TIMEOUT_SECONDS = 10
_LONGEST_SESSION_SECONDS = 3_600  # librdkafka's own limit
# Azure Event Hubs allows metadata an age of under four minutes. It is renewed well before that.
_METADATA_AGE_MS, _METADATA_REFRESH_MS = 180_000, 60_000

Settings = dict[str, Any]
_Answer = TypeVar("_Answer")

CONSUMER: Settings = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",  # never skip events, or go over them again, in silence
    # A backlog stays in Kafka, not in our memory. This also bounds a fetch, which may unpack to
    # many times its size.
    "queued.max.messages.kbytes": 1024,
    "fetch.queue.backoff.ms": 10,  # by default a full queue stops fetching for a second
    "fetch.wait.max.ms": 100,
}
PRODUCER: Settings = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",
    "compression.type": "lz4",
}
AT_ONCE: Settings = PRODUCER | {
    "linger.ms": 0,
    "retry.backoff.ms": 10,
    "compression.type": "none",  # for one small message, it costs the broker more than all else
}
TRANSACTIONS: Settings = PRODUCER | {
    "retry.backoff.ms": 2,  # the default stalls back-to-back transactions for 100 ms
    "linger.ms": 10,  # no event waits this out: a commit sends what is queued at once
}

_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}
# While a partition or a group moves to another broker, or is new.
_MOVING = {
    KafkaError.NOT_LEADER_FOR_PARTITION,
    KafkaError.LEADER_NOT_AVAILABLE,
    KafkaError.OFFSET_NOT_AVAILABLE,
    KafkaError.FENCED_LEADER_EPOCH,
    KafkaError.UNKNOWN_LEADER_EPOCH,
    KafkaError.NOT_COORDINATOR,
    KafkaError.COORDINATOR_LOAD_IN_PROGRESS,
    KafkaError.COORDINATOR_NOT_AVAILABLE,
    KafkaError._WAIT_COORD,
}
_SESSION_LIMITS = {
    KafkaError.INVALID_SESSION_TIMEOUT: (
        "group.min.session.timeout.ms and group.max.session.timeout.ms"
    ),
    KafkaError.INVALID_TRANSACTION_TIMEOUT: "transaction.max.timeout.ms",
}
# A connection that drops during the handshake has the same codes, so only the text tells.
_REFUSALS = {
    "invalid_token": "Kafka refused the OAuth token: check its audience, issuer and scope",
    "Access denied": "Kafka refused this IAM identity: check its kafka-cluster:Connect and region",
    "Authentication failed": "Kafka refused this user or password",
    "Unsupported SASL mechanism": "Kafka does not offer PAYNOPAY_KAFKA_MECHANISM",
    "certificate verify failed": (
        "Kafka's certificate is not from an authority in PAYNOPAY_KAFKA_CA_FILE, or is out of"
        " date, or is not for this host name"
    ),
    "alert (bad certificate|certificate|unknown ca)": "Kafka wants a client certificate it trusts",
}
_TOKEN_REFUSALS = {
    "(?s)BEARER token: .*(invalid_(client|scope|grant|request)|unauthorized_|access_denied)": (
        "the OAuth token endpoint refused this client id, secret or scope"
    ),
    "BEARER token: .*(SSL certificate|trust anchors|subject name)": (
        "the OAuth token endpoint's certificate is not from an authority in"
        " PAYNOPAY_KAFKA_OAUTH_CA_FILE, or is out of date, or is not for this host name"
    ),
}
_FIRST_TRIES_SECONDS = (0.1, 0.2, 0.2, 0.5, 1, 1, 2, 5)

_logger = logging.getLogger("kafka")


class MovingError(LogError):
    """A partition's leader or a group's coordinator is not in place yet."""


def client_settings(connection: Connection) -> Settings:
    """Return the settings for any client. The first call tries a secured connection.

    It raises PaynopayError if that is refused.
    """
    settings = _settings(connection)
    if settings["security.protocol"] != "plaintext":
        _check_admitted(connection)
    return settings


def consumer_settings(connection: Connection, defaults: Settings | None = None) -> Settings:
    further = further_settings(connection)
    return CONSUMER | (defaults or {}) | client_settings(connection) | further["consumer"]


def member_settings(
    connection: Connection,
    session_seconds: float,
    defaults: Settings | None = None,
    stall_seconds: float = 60,
) -> Settings:
    """Settings for a member of a group, which loses its place after silence or a long stall."""
    if not session_seconds <= _LONGEST_SESSION_SECONDS:
        raise PaynopayError(
            f"--session-seconds cannot be over {_LONGEST_SESSION_SECONDS:,}, and a stock broker"
            " allows 6 to 900"
        )
    session_ms = round(session_seconds * 1000)
    return consumer_settings(connection, defaults) | {
        "enable.partition.eof": True,  # which tells how far the markers reach
        # Under an eager rebalance the group cannot move on in the middle of our commit unless we
        # are really gone, and our generation is fixed for the whole assignment.
        "group.protocol": "classic",
        "session.timeout.ms": session_ms,
        "heartbeat.interval.ms": min(1_000, session_ms // 4),
        "max.poll.interval.ms": max(round(stall_seconds * 1000), session_ms),
        # So that added partitions are noticed within a session.
        "topic.metadata.refresh.interval.ms": min(session_ms, _METADATA_REFRESH_MS),
    }


def producer_settings(connection: Connection, defaults: Settings = PRODUCER) -> Settings:
    further = further_settings(connection)
    return defaults | client_settings(connection) | further["producer"]


def _settings(connection: Connection) -> Settings:
    if not connection.kafka:
        raise PaynopayError("name the Kafka brokers: --kafka HOST:PORT, or PAYNOPAY_KAFKA")
    # Credentials or certificates mean TLS, unless plain text is asked for by name.
    uses_sasl = connection.kafka_username or connection.kafka_aws_region
    uses_tls = connection.kafka_ca_file or connection.kafka_cert_file
    implied = "sasl_ssl" if uses_sasl else "ssl" if uses_tls else "plaintext"
    security = connection.kafka_security or implied
    settings = {
        "bootstrap.servers": connection.kafka,
        "client.id": connection.name,
        "security.protocol": security,
        "ssl.ca.location": connection.kafka_ca_file,
        "ssl.certificate.location": connection.kafka_cert_file,
        "ssl.key.location": connection.kafka_key_file,
    }
    if region := connection.kafka_aws_region:
        signing_in = _iam(connection, security, region)
    else:
        signing_in = _sasl(connection, security)
    defaults = {
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 1_000,
        "metadata.max.age.ms": _METADATA_AGE_MS,
        "topic.metadata.refresh.interval.ms": _METADATA_REFRESH_MS,
        "logger": _logger,
    }
    given = {
        key: value if callable(value) else str(value)
        for key, value in (settings | signing_in).items()
        if value
    }
    return given | defaults | further_settings(connection)["all"]


def _iam(connection: Connection, security: str, region: str) -> Settings:
    if (
        security != "sasl_ssl"
        or connection.kafka_username
        or connection.kafka_oauth_url
        or connection.kafka_mechanism not in (None, "OAUTHBEARER")
    ):
        raise PaynopayError(
            "PAYNOPAY_KAFKA_AWS_REGION signs in by IAM, under TLS: unset PAYNOPAY_KAFKA_USERNAME,"
            " _MECHANISM, _OAUTH_URL and _SECURITY"
        )
    return {"sasl.mechanism": "OAUTHBEARER", "oauth_cb": signer_for(region)}


def _sasl(connection: Connection, security: str) -> Settings:
    password = secret(connection.kafka_password, connection.kafka_password_file)
    if not bool(connection.kafka_username) == bool(password) == security.startswith("sasl"):
        raise PaynopayError(
            "SASL needs PAYNOPAY_KAFKA_USERNAME, PAYNOPAY_KAFKA_PASSWORD or its _FILE, and"
            " PAYNOPAY_KAFKA_SECURITY unset or sasl_…: some are set, and some are not"
        )
    user, url, mechanism = (
        connection.kafka_username,
        connection.kafka_oauth_url,
        connection.kafka_mechanism,
    )
    oauth = (url, connection.kafka_oauth_scope, connection.kafka_oauth_ca_file)
    if not any(oauth) and mechanism != "OAUTHBEARER":
        return {
            "sasl.mechanism": user and (mechanism or "SCRAM-SHA-512"),
            "sasl.username": user,
            "sasl.password": password,
        }
    if not url or not user or mechanism not in (None, "OAUTHBEARER"):
        raise PaynopayError(
            "OAuth needs PAYNOPAY_KAFKA_OAUTH_URL, the client's id and secret as"
            " PAYNOPAY_KAFKA_USERNAME and PAYNOPAY_KAFKA_PASSWORD or its _FILE, and"
            " PAYNOPAY_KAFKA_MECHANISM unset or OAUTHBEARER"
        )
    scheme = "https?" if security == "sasl_plaintext" else "https"
    if not re.fullmatch(rf"{scheme}://[^@\s]+", url):  # librdkafka logs it
        raise PaynopayError(
            "PAYNOPAY_KAFKA_OAUTH_URL must be the token endpoint as https://HOST/PATH, with no"
            " user or password in it"
        )
    return {
        "sasl.mechanism": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.token.endpoint.url": url,
        "sasl.oauthbearer.client.id": user,
        "sasl.oauthbearer.client.secret": password,
        "sasl.oauthbearer.scope": connection.kafka_oauth_scope,
        # Even when told to probe, librdkafka wants the system's authorities at Red Hat's path.
        "https.ca.location": connection.kafka_oauth_ca_file
        or ssl.get_default_verify_paths().cafile,
    }


@cache
def _check_admitted(connection: Connection) -> None:
    """Raise if Kafka refuses our credentials or certificates.

    Its client retries a refusal as it does an outage, and tells only its error callback.
    """
    errors: list[KafkaError] = []
    own: Settings = {"error_cb": errors.append, "log_level": 0}
    with translate_errors("setting up"):
        admin = AdminClient(_settings(connection) | own)
    for seconds in _FIRST_TRIES_SECONDS:
        try:
            admin.list_topics(connection.topic("events"), timeout=seconds)
            return
        except KafkaException:
            admin.poll(0)
        causes = [error.str() for error in errors if error.code() != KafkaError._ALL_BROKERS_DOWN]
        all_tried = len(causes) < len(errors)  # until then, another broker may still admit us
        for pattern, meaning in (_TOKEN_REFUSALS | (_REFUSALS if all_tried else {})).items():
            if cause := next((text for text in causes if re.search(pattern, text)), None):
                raise PaynopayError(f"{meaning}: {cause}")
    cause = causes[-1] if causes else "no answer"
    raise LogError(f"cannot reach Kafka at {connection.kafka}: {cause}")


def failure(error: KafkaError, doing: str) -> Exception:
    """Translate an error: a missing grant or a refused setting stops us; any other may pass."""
    # A producer's fatal error has a code of its own, and quotes the broker's.
    for denial in map(KafkaError, _DENIED):
        if error.code() == denial.code() or denial.str() in error.str():
            return DeniedError(
                f"Kafka denied {doing} ({denial.name()}): grant the ACLs in"
                " docs/operations/security.md"
            )
    for code, limits in _SESSION_LIMITS.items():
        if error.code() == code or KafkaError(code).str() in error.str():
            return PaynopayError(
                f"Kafka refused --session-seconds: give a time within the brokers' {limits}."
                " A stock broker allows 6 to 900"
            )
    if error.code() == KafkaError._INVALID_ARG and error.str().startswith("Failed to create"):
        return PaynopayError(f"librdkafka refused the Kafka settings: {error.str()}")
    kind = MovingError if error.code() in _MOVING else LogError
    return kind(f"Kafka: {doing} failed: {error.str()}")


def patiently(ask: Callable[[], _Answer], passing: type[LogError] = MovingError) -> _Answer:
    """Ask again, for some seconds, while the error is of a kind that passes."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        try:
            return ask()
        except passing:
            if time.monotonic() > deadline:
                raise
        time.sleep(0.1)


class translate_errors:
    """Raises the client's errors as ours. It is no generator, as each batch enters several."""

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def __enter__(self) -> None:
        pass

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        # A SystemError is how the library raises a fatal error when a delivery report comes in the
        # same poll. Sometimes it loses the error too, having logged it.
        cause = error.__cause__ if isinstance(error, SystemError) else error
        if isinstance(cause, KafkaException):
            raise failure(cause.args[0], self._doing) from None
        if isinstance(error, SystemError):
            raise LogError(f"Kafka: {self._doing} failed: the FATAL line above says why") from None


def next_records(consumer: Consumer, limit: int, wait_seconds: float, doing: str) -> list[Record]:
    """Wait for the first record only: `consume` with a timeout would wait to fill its batch."""
    with translate_errors(doing):
        first = consumer.poll(wait_seconds)
        return [] if first is None else [first, *consumer.consume(limit - 1, 0)]


def as_messages(records: list[Record], doing: str) -> tuple[list[Message], int]:
    """Give the messages among one partition's records, and the offset that they reach."""
    reached = (records[-1].offset() or 0) + (records[-1].error() is None)
    if errors := list(filter(None, map(Record.error, records))):
        for error in errors:
            if error.code() != KafkaError._PARTITION_EOF:
                raise failure(error, doing)
        records = [record for record in records if record.error() is None]
    # On a topic that keeps producers' own timestamps, ours is the only clock to be trusted.
    now, stamps = time.time(), map(Record.timestamp, records)
    return [
        (
            record.offset() or 0,
            milliseconds / 1000 if kind == TIMESTAMP_LOG_APPEND_TIME else now,
            record.value() or b"",
        )
        for record, (kind, milliseconds) in zip(records, stamps, strict=True)
    ], reached

"""The settings that all our Kafka clients share, and what their errors mean."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import confluent_kafka
from confluent_kafka import TIMESTAMP_LOG_APPEND_TIME, KafkaError, KafkaException

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.stream.connection import Connection, secret
from paynopay_engine.stream.log import LogError, Message

TIMEOUT_SECONDS = 10

Settings = dict[str, Any]

CONSUMER: Settings = {
    "isolation.level": "read_committed",
    "enable.auto.commit": False,
    "enable.auto.offset.store": False,
    "auto.offset.reset": "error",  # never skip events, or go over them again, in silence
    "queued.max.messages.kbytes": 16 * 1024,  # a backlog stays in Kafka, not in our memory
    "fetch.max.bytes": 8 * 1024 * 1024,
    "fetch.queue.backoff.ms": 10,  # by default a full queue stops fetching for a second
    "fetch.wait.max.ms": 100,
}
PRODUCER: Settings = {
    "enable.idempotence": True,
    "partitioner": "murmur2_random",
    "compression.type": "lz4",
}

_DENIED = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
}


def client_settings(connection: Connection) -> Settings:
    if not connection.kafka:
        raise PaynopayError("name the Kafka brokers: --kafka HOST:PORT, or PAYNOPAY_KAFKA")
    # Credentials or certificates mean TLS, unless plain text is asked for by name.
    uses_tls = connection.kafka_ca_file or connection.kafka_cert_file
    implied = "sasl_ssl" if connection.kafka_username else "ssl" if uses_tls else "plaintext"
    settings = {
        "bootstrap.servers": connection.kafka,
        "client.id": connection.name,
        "security.protocol": connection.kafka_security or implied,
        "ssl.ca.location": connection.kafka_ca_file,
        "ssl.certificate.location": connection.kafka_cert_file,
        "ssl.key.location": connection.kafka_key_file,
        "sasl.mechanism": connection.kafka_username and connection.kafka_mechanism,
        "sasl.username": connection.kafka_username,
        "sasl.password": secret(connection.kafka_password, connection.kafka_password_file),
    }
    return {key: str(value) for key, value in settings.items() if value} | {
        "allow.auto.create.topics": False,
        "enable.metrics.push": False,
        "socket.nagle.disable": True,
        "reconnect.backoff.max.ms": 1_000,
        "logger": logging.getLogger("kafka"),
    }


def failure(error: KafkaError, doing: str) -> Exception:
    """A missing permission stops us. Anything else may pass, whatever its flags say."""
    if error.code() in _DENIED:
        return PaynopayError(
            f"Kafka denied {doing} ({error.name()}): grant the ACLs in docs/security.md"
        )
    return LogError(f"Kafka: {doing} failed: {error.str()}")


@contextmanager
def attempting(doing: str) -> Iterator[None]:
    try:
        yield
    except KafkaException as error:
        raise failure(error.args[0], doing) from None


def as_message(record: confluent_kafka.Message) -> Message:
    kind, milliseconds = record.timestamp()
    # On a topic that keeps producers' own timestamps, ours is the only clock to be trusted.
    taken_at = milliseconds / 1000 if kind == TIMESTAMP_LOG_APPEND_TIME else time.time()
    return record.offset() or 0, taken_at, record.value() or b""

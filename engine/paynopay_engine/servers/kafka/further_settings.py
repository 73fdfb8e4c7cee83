"""The librdkafka settings that an operator adds to ours.

Any part of a line may be a secret, so an error quotes a name only if librdkafka knows it.
"""

from functools import cache
from typing import Literal

from confluent_kafka import KafkaException, Producer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.connection import Connection

Scope = Literal["all", "consumer", "producer"]

_RESERVED_FOR = {
    "exactly-once delivery rests on it": """
        acks request.required.acks enable.idempotence enable.gapless.guarantee transactional.id
        retries message.send.max.retries delivery.timeout.ms message.timeout.ms queuing.strategy
        isolation.level enable.auto.commit auto.commit.enable enable.auto.offset.store
        offset.store.method auto.offset.reset enable.partition.eof delivery.report.only.error
        group.protocol group.protocol.type group.remote.assignor group.instance.id
        partition.assignment.strategy partitioner allow.auto.create.topics test.mock.num.brokers
    """,
    "--session-seconds sets it": """
        session.timeout.ms heartbeat.interval.ms max.poll.interval.ms transaction.timeout.ms
        topic.metadata.refresh.interval.ms
    """,
    "it is three minutes, to outlast each refresh and to suit Event Hubs": "metadata.max.age.ms",
    "--name sets it": "group.id",
    "a server's certificate is always checked": """
        enable.ssl.certificate.verification ssl.endpoint.identification.algorithm
    """,
    "it has a PAYNOPAY_KAFKA variable, in docs/operations/security.md": """
        bootstrap.servers metadata.broker.list security.protocol ssl.ca.location
        ssl.certificate.location ssl.key.location sasl.mechanism sasl.mechanisms sasl.username
        sasl.password sasl.oauthbearer.method sasl.oauthbearer.token.endpoint.url
        sasl.oauthbearer.client.id sasl.oauthbearer.client.secret sasl.oauthbearer.scope
        sasl.oauthbearer.client.credentials.client.id https.ca.location
        sasl.oauthbearer.client.credentials.client.secret
    """,
}
_RESERVED = {name: why for why, names in _RESERVED_FOR.items() for name in names.split()}
_NO_SUCH_SETTING = "paynopay.end"


@cache
def further_settings(connection: Connection) -> dict[Scope, dict[str, str]]:
    """Read the file and then the variable, so that the variable wins."""
    sources = {}
    if file := connection.kafka_settings_file:
        try:
            sources[str(file)] = file.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise PaynopayError(f"{file} must be UTF-8 text") from None
    if connection.kafka_settings:
        sources["PAYNOPAY_KAFKA_SETTINGS"] = connection.kafka_settings.get_secret_value()
    found: dict[Scope, dict[str, str]] = {"all": {}, "consumer": {}, "producer": {}}
    for source, text in sources.items():
        for number, line in enumerate(map(str.strip, text.splitlines()), 1):
            if not line or line.startswith("#"):
                continue
            name, equals, value = map(str.strip, line.partition("="))
            scope: Scope = next(
                (s for s in found if s != "all" and name.startswith(f"{s}.")), "all"
            )
            name = name.removeprefix(f"{scope}.")
            fault = _fault(name, value) if equals and "\0" not in line else "write NAME=VALUE"
            if fault:
                raise PaynopayError(f"{source}, line {number}: {fault}")
            found[scope][name] = value
    return found


def _fault(name: str, value: str) -> str | None:
    # librdkafka takes a topic's settings with this prefix too.
    if why := _RESERVED.get(name) or _RESERVED.get(name.removeprefix("topic.")):
        return f"{name} cannot be set here: {why}"
    said = "No such"
    if name not in ("logger", _NO_SUCH_SETTING):
        try:
            # Settings are applied in order, so the last stops this before any client is made.
            Producer({name: value, _NO_SUCH_SETTING: ""})
        except (KafkaException, TypeError, ValueError) as error:
            said = str(error)
        if _NO_SUCH_SETTING in said:
            return None
    if "No such" in said:
        return "librdkafka has no such setting. Its names are in its CONFIGURATION.md"
    return f"librdkafka does not take this value for {name}"

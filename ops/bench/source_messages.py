"""A synthetic bank's own messages, in each format that the connector is timed on."""

import json
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from ops.bench.harness import ACCOUNTS

Format = Literal["json", "avro", "debezium"]
Encoder = Callable[[str, str], str | bytes | None]  # of a topic's JSON

_POSTINGS_EACH = 9
_START, _YEAR = datetime(2025, 1, 1, tzinfo=UTC), timedelta(days=365)

_SETTINGS = {"json": "", "avro": 'format = "avro"', "debezium": "debezium = true"}
_SOURCES = """
decide_from = 2025-01-01T00:00:00Z

[[source]]
topic = "{name}-clearing"
type = "debit_request"
when = "value.kind == 'DD'"
{setting}
[source.fields]
account_id = "value.debtor.account"
time = "value.received"
item_id = "value.id"
amount = "value.amt"
available = "value.bal"
currency = "'EUR'"
item_type = "'direct_debit'"

[[source]]
topic = "{name}-ledger"
type = "posting"
{setting}
[source.fields]
account_id = "value.account"
time = "value.booked"
posting_id = "value.id"
amount = "value.dc == 'D' ? -value.amt : value.amt"
available = "value.bal"
currency = "value.ccy"
category = "value.code"
"""
_REQUEST = (
    '{{"kind":"DD","id":"E2E-{number}","received":"{time}","amt":{amount},"bal":{balance},'
    '"debtor":{{"account":"{account}","name":"A synthetic customer"}},'
    '"creditor":{{"id":"ZZZ123456","name":"A synthetic utility"}},"mandate":"M-{account}"}}'
)
_POSTING = (
    '{{"id":{number},"account":"{account}","booked":"{time}","dc":"D","amt":"{amount}",'
    '"bal":"{balance}","ccy":"EUR","code":"card","text":"A synthetic shop, receipt {number}"}}'
)
_CHANGE_RECORD = (
    '{"before":null,"after":%s,"source":{"version":"3.2.0.Final","connector":"postgresql",'
    '"name":"core","ts_ms":1735689600000,"snapshot":"false","db":"bank","schema":"public",'
    '"table":"synthetic","txId":771,"lsn":26904832},"transaction":null,"op":"c",'
    '"ts_ms":1735689600412}'
)
_TIMES = {"received", "booked"}
_MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 18, "scale": 2}
_INSTANT = {"type": "long", "logicalType": "timestamp-micros"}


def sources_file(name: str, form: Format) -> str:
    return _SOURCES.format(name=name, setting=_SETTINGS[form])


def messages(count: int) -> Iterator[tuple[str, str, str]]:
    """Give a year of messages: the end of each one's topic, its account, and its JSON."""
    for number in range(count):
        account, when = f"A{number * 7919 % ACCOUNTS:07}", _START + _YEAR * number / count
        asks = number % (1 + _POSTINGS_EACH) == 0
        text = (_REQUEST if asks else _POSTING).format(
            number=number,
            account=account,
            time=when.isoformat(),
            amount=f"{1 + number % 977}.{number % 100:02}",
            balance=f"{number % 3001 - 500}.{number % 97:02}",
        )
        yield "clearing" if asks else "ledger", account, text


def encoder(form: Format, registry_url: str) -> Encoder:
    if form == "avro":
        return _as_avro(SchemaRegistryClient({"url": registry_url}))
    return lambda _topic, text: _CHANGE_RECORD % text if form == "debezium" else text


def _as_avro(registry: SchemaRegistryClient) -> Encoder:
    serializers: dict[str, AvroSerializer] = {}

    def encode(topic: str, text: str) -> bytes | None:
        row = json.loads(text, parse_float=Decimal)
        row |= {name: Decimal(row[name]) for name in ("amt", "bal")}
        row |= {name: datetime.fromisoformat(row[name]) for name in row.keys() & _TIMES}
        if topic not in serializers:
            serializers[topic] = AvroSerializer(registry, json.dumps(_avro_type("row", row)))
        return serializers[topic](row, SerializationContext(topic, MessageField.VALUE))

    return encode


def _avro_type(name: str, value: Any) -> object:
    if not isinstance(value, dict):
        return {str: "string", int: "long", Decimal: _MONEY, datetime: _INSTANT}[type(value)]
    fields = [{"name": key, "type": _avro_type(key, member)} for key, member in value.items()]
    return {"type": "record", "name": name, "fields": fields}

"""A synthetic bank's own messages, and the sources that read them."""

import json
from contextlib import closing

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic
from prometheus_client.parser import text_string_to_metric_families

from paynopay_engine.connect.formats import Formats
from paynopay_engine.connect.mapper import Mapper
from paynopay_engine.connect.sources import parse_sources
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.clients import patiently
from paynopay_engine.servers.kafka.source_reader import SourceReader
from paynopay_engine.servers.source_messages import SourceMessage
from tests.bank import NOW
from tests.streaming import until

CLEARING = {
    "account_id": "value.debtor.account",
    "time": "value.received",
    "item_id": "value.id",
    "amount": "value.amt",
    "currency": "'EUR'",
    "item_type": "'direct_debit'",
}
LEDGER = {
    "account_id": "value.account",
    "time": "value.booked",
    "posting_id": "value.id",
    "amount": "value.amount",
    "available": "value.balance",
    "currency": "'EUR'",
}


def source(topic="clearing", kind="debit_request", head="", base=None, **fields):
    """One [[source]]. A field of None is left out."""
    usual = base if base is not None else CLEARING if kind == "debit_request" else LEDGER
    lines = (f"{name} = {json.dumps(code)}" for name, code in (usual | fields).items() if code)
    table = f'[[source]]\ntopic = "{topic}"\ntype = "{kind}"\n{head}\n[source.fields]\n'
    return table + "\n".join(lines) + "\n"


def item(number=1, account="A", received="2025-03-03T09:00:00Z", amt=200.5, **more):
    own = {"id": f"i{number}", "received": received, "amt": amt}
    return {"kind": "DD", "debtor": {"account": account}} | own | more


def entry(number=1, account="A", booked="2025-03-03T08:00:00Z", amount=1.5, balance=100.25):
    return {
        "id": number,
        "account": account,
        "booked": booked,
        "amount": amount,
        "balance": balance,
    }


def as_bytes(value):
    return value if value is None or isinstance(value, bytes) else json.dumps(value).encode()


def mapper(text, registry=None, history=False, **settings):
    formats = Formats(Connection.of(schema_registry=registry, **settings))
    return Mapper(parse_sources(text, "sources.toml"), formats, history=history)


def message(value, key=None, headers=(), topic="clearing", written_at=NOW):
    return SourceMessage(topic, 0, 7, written_at, as_bytes(key), as_bytes(value), headers)


def became(mapped):
    """The one event as a dict, or why there is none."""
    if mapped.unmapped:
        return f"{mapped.unmapped.cause}: {mapped.unmapped.detail}"
    return json.loads(mapped.events[0][1]) if len(mapped.events) == 1 else mapped.result


def mapped(text, value, **more):
    return became(mapper(text).map(message(value, **more)))


class Topics:
    """The bank's own, on a real broker."""

    def __init__(self, kafka, prefix):
        self._address, self._prefix = kafka.address, prefix
        self.admin = AdminClient({"bootstrap.servers": kafka.address})
        self._producer = Producer({"bootstrap.servers": kafka.address, "enable.idempotence": True})

    def make(self, name, partitions=1, **config):
        topic = f"{self._prefix}-{name}"
        self.admin.create_topics([NewTopic(topic, partitions, config=config)])[topic].result()
        with closing(SourceReader(Connection.of(kafka=self._address))) as reader:
            patiently(lambda: reader.spans(reader.places([topic])), Exception)
        return topic

    def send(self, topic, values, key=lambda _: None, **options):
        for value in values:
            self._producer.produce(topic, as_bytes(value), key(value), **options)
            if len(self._producer) > 50_000:
                self._producer.flush()
        assert self._producer.flush(60) == 0


def all_committed(bank, *topics):
    with closing(SourceReader(bank.connection)) as reader:
        spans = reader.spans(reader.places(topics))
        return reader.committed(spans) == {place: span.stop for place, span in spans.items()}


def caught_up(bank, connector, *topics, seconds=120):
    until(lambda: connector.alive() and all_committed(bank, *topics), seconds)


def metric(connector, name, **labels):
    families = text_string_to_metric_families(connector.get("/metrics")[1])
    samples = (sample for family in families for sample in family.samples)
    named = (one for one in samples if one.name == f"paynopay_connect_{name}")
    return sum(one.value for one in named if labels.items() <= one.labels.items())

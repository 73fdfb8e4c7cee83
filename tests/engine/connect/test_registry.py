"""Avro and Protobuf. Each case runs on a stand-in registry, and under `heavy` on a real one."""

import json
import threading
from datetime import UTC, date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from urllib.parse import unquote
from uuid import uuid4

import fastavro
import pytest
from confluent_kafka.schema_registry import (
    Schema,
    SchemaRegistryClient,
    header_schema_id_serializer,
)
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from ops.stack import SchemaRegistry
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.connect.faults import RegistryDownError
from paynopay_engine.connect.formats import Formats
from paynopay_engine.connect.suggestion import suggest
from paynopay_engine.servers.connection import Connection
from tests.conftest import skip_if_unavailable
from tests.engine.connect.confluent_converter import change_record, compiled
from tests.engine.connect.feeds import became, caught_up, item, mapper, message, metric, source
from tests.streaming import until

WHEN = datetime(2025, 3, 3, 9, 0, 0, 250_000, UTC)
MONEY = {"type": "bytes", "logicalType": "decimal", "precision": 20, "scale": 4}
AVRO = 'format = "avro"\ntime_zone = "Europe/Prague"'


class StandIn(ThreadingHTTPServer):
    """It can be made to fail in ways that a real registry cannot."""

    def __init__(self):
        self.paths, self.failure, self.authorization = {"/schemas/types": ["AVRO"]}, None, None
        stand_in = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                stand_in.authorization = self.headers["Authorization"]
                path = unquote(self.path)
                found = stand_in.paths.get(path) or stand_in.paths.get(path.partition("?")[0])
                code = 40403 if self.path.startswith("/schemas/ids/") else 404
                missing = 404, json.dumps({"error_code": code, "message": "Not found"})
                status, body = stand_in.failure or (found and (200, json.dumps(found))) or missing
                self.send_response(status)
                self.end_headers()
                self.wfile.write(body.encode())

            def do_POST(self):
                """Register a serialiser's schema. A real registry turns Protobuf's into text."""
                sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                kind = sent.get("schemaType", "AVRO")
                text = stand_in.proto_text if kind == "PROTOBUF" else sent["schema"]
                answer = {"id": stand_in.register(text, kind), "guid": str(uuid4())}
                stand_in.paths[f"/schemas/guids/{answer['guid']}"] = sent | {"schema": text}
                self.send_response(200)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def register(self, text, kind, **more):
        number = len(self.paths) + 1
        self.paths[f"/schemas/ids/{number}"] = {"schema": text, "schemaType": kind, **more}
        return number


@pytest.fixture
def stand_in():
    with StandIn() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    with skip_if_unavailable(), SchemaRegistry(tmp_path_factory.mktemp("registry")) as server:
        client = SchemaRegistryClient({"url": server.url})
        server.register = lambda text, kind: client.register_schema(uuid4().hex, Schema(text, kind))
        yield server


@pytest.fixture(params=["stand_in", pytest.param("real", marks=pytest.mark.heavy)])
def registry(request):
    return request.getfixturevalue(request.param)


def frame(number):
    return b"\0" + number.to_bytes(4)


def record(name, **kinds):
    members = [{"name": key, "type": kind} for key, kind in kinds.items()]
    return {"type": "record", "name": name, "fields": members}


def avro(registry, schema, value):
    fastavro.schemaless_writer(content := BytesIO(), schema, value)
    return frame(registry.register(json.dumps(schema), "AVRO")) + content.getvalue()


def request_in_avro(registry, **changed):
    """Each of `changed` is a type and a value."""
    members = {
        "debtor": (record("Party", account="string"), {"account": "A"}),
        "id": ("long", 1),
        "received": ({"type": "long", "logicalType": "timestamp-micros"}, WHEN),
        "amt": (["null", MONEY], Decimal("200.5000")),
    } | changed
    schema = record("Item", **{name: kind for name, (kind, _) in members.items()})
    return avro(registry, schema, {name: value for name, (_, value) in members.items()})


def test_avro_decimals_are_exact_and_a_new_schema_needs_no_restart(registry):
    reader = mapper(source(head=f"{AVRO}\nwhen = 'value.amt > 1'"), registry.url)
    added = {"tag": ({"type": "string", "logicalType": "uuid"}, uuid4()), "raw": ("bytes", b"\xff")}
    for minor, changed in [
        (200_50, {}),
        (200_50, added),
        (9_999_999_999_999_99, {"amt": (MONEY, Decimal("9999999999999.99"))}),
    ]:
        event = became(reader.map(message(request_in_avro(registry, **changed))))
        assert (event["amount_minor"], event["time"]) == (minor, "2025-03-03T09:00:00.250000Z")
    finer = request_in_avro(registry, amt=(MONEY, Decimal("200.5001")))
    assert "more decimals" in became(reader.map(message(finer)))


@pytest.mark.parametrize(
    ("kind", "value", "time"),
    [
        ({"logicalType": "timestamp-millis"}, WHEN, "09:00:00.250000Z"),
        ({"logicalType": "timestamp-nanos"}, 1740992400250000000, "09:00:00.250000Z"),
        ({"logicalType": "local-timestamp-millis"}, 1740992400250, "09:00:00.250000+01:00"),
        ({"logicalType": "local-timestamp-nanos"}, 1740992400 * 10**9, "09:00:00+01:00"),
        ({"connect.name": "io.debezium.time.MicroTimestamp"}, 1740992400 * 10**6, "09:00:00+01:00"),
        ({"type": "int", "logicalType": "date"}, date(2025, 3, 3), "12:00:00+01:00"),
    ],
)
def test_avro_times_are_read_by_their_logical_types(registry, kind, value, time):
    data = request_in_avro(registry, received=({"type": "long"} | kind, value))
    event = became(mapper(source(head=AVRO), registry.url).map(message(data)))
    assert event["time"] == f"2025-03-03T{time}"


def test_change_records_in_avro_have_their_types_in_both_rows_and_their_key(registry):
    local = {"type": "long", "connect.name": "io.debezium.time.Timestamp"}
    scaled = record("Scaled", scale="int", value="bytes")
    scaled["connect.name"] = "io.debezium.data.VariableScaleDecimal"
    row = record("Value", account="string", booked=local, amount=MONEY, balance=scaled)
    schema = record(
        "Envelope", before=["null", row], after=["null", "Value"], op="string", source="string"
    )
    after = {"account": "A", "booked": 1740992400000, "amount": Decimal(-200)}
    after["balance"] = {"scale": 1, "value": b"\xfe"}
    value = avro(registry, schema, {"before": None, "after": after, "op": "c", "source": ""})
    key = avro(registry, record("Key", id="long"), {"id": 5})
    text = source(kind="posting", head=f"{AVRO}\ndebezium = true", posting_id="key.id")
    event = became(mapper(text, registry.url).map(message(value, key)))
    assert (event["time"], event["posting_id"]) == ("2025-03-03T09:00:00+01:00", "5")
    assert (event["amount_minor"], event["available_minor"]) == (-200_00, -20)


PROTO = """
syntax = "proto3";
import "google/protobuf/timestamp.proto";
message Party { string account = 1; }
message Item {
  enum Kind { CT = 0; DD = 1; }
  Party debtor = 1; int64 id = 2; google.protobuf.Timestamp received = 3; string amt = 4;
  Kind kind = 5; Party agent = 6; map<string, int32> notes = 7; repeated Party others = 8;
}
"""
# debtor {account: "A"}, id: 0 (so absent), received {seconds: 1740992400}, amt: "200.50", kind: DD
ITEM = b"\x0a\x03\x0a\x01A\x1a\x06\x08\x90\xdf\x95\xbe\x06\x22\x06200.50\x28\x01"
SECOND_MESSAGE = b"\x02\x02"


def test_protobuf_is_read_with_no_generated_code(registry):
    data = frame(registry.register(PROTO, "PROTOBUF")) + SECOND_MESSAGE + ITEM
    head = "format = 'protobuf'\nwhen = \"value.kind == 'DD' && value.agent == null\""
    reader = mapper(source(head=head), registry.url)
    event = became(reader.map(message(data)))
    assert (event["item_id"], event["amount_minor"]) == ("0", 200_50)
    assert event["time"] == "2025-03-03T09:00:00Z"
    assert became(reader.map(message(data[:-3]))).startswith("unreadable: it is not Protobuf")


def test_protobuf_may_import_other_schemas_and_types_for_money(stand_in):
    stand_in.paths["/subjects/party/versions/1"] = {
        "schema": 'syntax = "proto3"; message Party { string account = 1; }',
        "schemaType": "PROTOBUF",
        **{"subject": "party", "version": 1, "id": 99},
    }
    text = """syntax = "proto3";
        import "bank/party.proto"; import "google/type/money.proto";
        import "confluent/type/decimal.proto"; import "google/type/date.proto";
        message Item {
          Party debtor = 1; google.type.Money amt = 2; confluent.type.Decimal bal = 3;
          google.type.Date received = 4;
        }"""
    imports = [{"name": "bank/party.proto", "subject": "party", "version": 1}]
    number = stand_in.register(text, "PROTOBUF", references=imports)
    # 200 units and 500,000,000 nanos; -20000 at scale 2; 3 March 2025.
    body = b"\x0a\x03\x0a\x01A\x12\x09\x10\xc8\x01\x18\x80\xca\xb5\xee\x01"
    body += b"\x1a\x06\x0a\x02\xb1\xe0\x18\x02\x22\x07\x08\xe9\x0f\x10\x03\x18\x03"
    fields = {"amount": "value.amt.amount", "available": "value.bal", "item_id": "'i'"}
    reader = mapper(source(head='format = "protobuf"\ntime_zone = "UTC"', **fields), stand_in.url)
    event = became(reader.map(message(frame(number) + b"\0" + body)))
    assert (event["amount_minor"], event["available_minor"]) == (200_50, -200_00)
    assert event["time"] == "2025-03-03T12:00:00Z"


@pytest.mark.parametrize("schema", ["string", {"type": "string"}])
def test_an_outboxs_payload_may_be_an_avro_string(stand_in, schema):
    data = avro(stand_in, schema, json.dumps(item()))
    event = became(mapper(source(head=AVRO), stand_in.url).map(message(data)))
    assert event["amount_minor"] == 200_50


BY_TOPIC = {"subject.name.strategy.type": "TOPIC"}


def test_the_last_schema_header_counts_as_a_serialiser_adds_its_own(stand_in):
    client = SchemaRegistryClient({"url": stand_in.url})
    context = SerializationContext("clearing", MessageField.VALUE, headers=[])
    row = {"account": "A", "id": "p", "booked": "2025-03-03T09:00:00Z"}
    row |= {"amount": "-20.50", "balance": "9.50"}
    for names in ([*row][::-1], [*row]):  # a service forwards the message, with its headers
        schema = json.dumps(record("Entry", **dict.fromkeys(names, "string")))
        settings = BY_TOPIC | {"schema.id.serializer": header_schema_id_serializer}
        data = AvroSerializer(client, schema, conf=settings)(row, context)
    reader = mapper(source(kind="posting", head=AVRO), stand_in.url)
    event = became(reader.map(message(data, headers=context.headers)))
    assert (event["amount_minor"], event["available_minor"]) == (-20_50, 9_50)


def test_a_schema_and_its_imports_come_from_the_context_of_the_topics_subject(stand_in):
    """The stand-in answers as Confluent's source says that its registry does."""
    money = record("Sums", amount="string", balance="string")
    entry = record("Entry", account="string", id="long", booked="string", sums=money)
    sums = {"amount": "-20.50", "balance": "9.50"}
    data = avro(
        stand_in, entry, {"account": "A", "id": 1, "booked": WHEN.isoformat(), "sums": sums}
    )
    swapped = record("Sums", balance="string", amount="string")
    entry["fields"][-1]["type"] = "Sums"
    imports = [{"name": "Sums", "subject": "sums", "version": 1}]
    answer = {"schema": json.dumps(entry), "references": imports}
    stand_in.paths |= {
        "/schemas/ids/2": answer,
        "/subjects/sums/versions/1": {"schema": json.dumps(swapped)},
        "/schemas/ids/2?subject=clearing-value": answer | {"subject": ":.core:clearing-value"},
        "/subjects/:.core:sums/versions/1": {"schema": json.dumps(money)},
    }
    fields = {"amount": "value.sums.amount", "available": "value.sums.balance"}
    event = became(
        mapper(source(kind="posting", head=AVRO, **fields), stand_in.url).map(message(data))
    )
    assert (event["amount_minor"], event["available_minor"]) == (-20_50, 9_50)


def test_an_old_avro_schema_with_invalid_defaults_is_read(stand_in):
    data = request_in_avro(stand_in, memo=("string", "rent"), tries=("int", 1))
    answer = stand_in.paths["/schemas/ids/2"]
    schema = json.loads(answer["schema"])
    schema["fields"][-2]["default"], schema["fields"][-1]["default"] = None, "0"
    answer["schema"] = json.dumps(schema)
    event = became(mapper(source(head=AVRO), stand_in.url).map(message(data)))
    assert event["amount_minor"] == 200_50


# The counts are those that Debezium sends for `infinity` with time.precision.mode=connect.
@pytest.mark.parametrize(
    ("kind", "count"),
    [
        ({"type": "long", "logicalType": "timestamp-millis"}, 9223372036825200000),
        ({"type": "int", "logicalType": "date"}, 2146033979),
    ],
)
def test_infinity_in_avro_harms_only_a_field_that_reads_it(registry, kind, count):
    data = message(request_in_avro(registry, until=(["null", kind], count)))
    assert became(mapper(source(head=AVRO), registry.url).map(data))["amount_minor"] == 200_50
    reader = mapper(source(head=AVRO, time="value.until"), registry.url)
    assert "time: 'infinity' is not a time" in became(reader.map(data))


def test_a_default_that_confluents_avro_converter_may_have_put_for_null_is_refused(registry):
    nullable = [MONEY | {"connect.default": "\0"}, "null"]
    reader = mapper(source(head=AVRO, available="value.bal"), registry.url)
    zero, one = (request_in_avro(registry, bal=(nullable, Decimal(n))) for n in (0, 1))
    assert "also writes for NULL" in became(reader.map(message(zero)))
    assert became(reader.map(message(one)))["available_minor"] == 1_00


NESTED = """
syntax = "proto3";
import "google/type/postal_address.proto"; import "google/type/interval.proto";
import "google/protobuf/api.proto";
message Batch {
  %s
  message Note { int64 code = 1; }
  message Item {
    string account = 1; string id = 2; string booked = 3; string amount = 4; string balance = 5;
    google.type.PostalAddress address = 6; google.type.Interval held = 7;
  }
}
"""
AS_A_MAP = "map<string, string> tags = 1;"
SPELT_OUT = """repeated TagsEntry tags = 1;
  message TagsEntry { option map_entry = true; string key = 1; string value = 2; }"""
ENTRY = {"account": "A", "id": "p", "booked": WHEN.isoformat(), "amount": "-2", "balance": "3"}


@pytest.mark.parametrize("tags", [AS_A_MAP, SPELT_OUT])
def test_what_pythons_protobuf_serialiser_writes_is_read(stand_in, tags):
    """It registers no known import, and its indexes count the entries of maps."""
    stand_in.proto_text = NESTED % tags
    kind = compiled(NESTED % AS_A_MAP, "Batch.Item")
    serialise = ProtobufSerializer(kind, SchemaRegistryClient({"url": stand_in.url}), BY_TOPIC)
    data = serialise(kind(**ENTRY), SerializationContext("clearing", MessageField.VALUE))
    reader = mapper(source(kind="posting", head='format = "protobuf"'), stand_in.url)
    assert became(reader.map(message(data)))["amount_minor"] == -2_00


def test_javas_indexes_skip_the_entries_of_maps(stand_in):
    content = compiled(NESTED % AS_A_MAP, "Batch.Item")(**ENTRY).SerializeToString()
    data = frame(stand_in.register(NESTED % AS_A_MAP, "PROTOBUF")) + b"\x04\x00\x02" + content
    reader = mapper(source(kind="posting", head='format = "protobuf"'), stand_in.url)
    assert became(reader.map(message(data)))["amount_minor"] == -2_00


@pytest.fixture(params=["whole", "flattened"])
def converted(request, registry):
    """Give what a row becomes, once Debezium and Confluent's Protobuf converter have sent it."""

    def converted(head="", fields=(), **columns):
        text, content = change_record(request.param == "flattened", **columns)
        data = frame(registry.register(text, "PROTOBUF")) + b"\0" + content
        head += "\nformat = 'protobuf'" + "\ndebezium = true" * (request.param == "whole")
        reader = mapper(source(kind="posting", head=head, **dict(fields)), registry.url)
        return became(reader.map(message(data)))

    return converted


def test_a_null_balance_in_protobuf_is_not_taken_for_zero(converted):
    assert converted(balance=9.5)["available_minor"] == 9_50
    for balance in (None, 0.0):
        assert "value.balance is 0.0, which its producer also writes for NULL" in converted(
            balance=balance
        )
    assert converted('not_null = ["balance"]', balance=0.0)["available_minor"] == 0


def test_with_wrappers_for_nullables_zero_is_zero(converted):
    assert converted(wrappers=True, balance=0.0)["available_minor"] == 0
    assert converted(wrappers=True, amount=0.0)["amount_minor"] == 0
    assert "available: it is null" in converted(wrappers=True, balance=None)


def test_a_local_time_in_protobuf_is_not_taken_for_utc(converted):
    prague, local = 'time_zone = "Europe/Prague"\n', "2026-03-02T09:15:30+01:00"
    in_micros, in_connect_mode = {"time": "value.booked_local"}, {"time": "value.booked_connect"}
    assert "an instant or a local time" in converted(prague, in_micros)
    assert converted(prague + 'time_format = "local_epoch"', in_micros)["time"] == local
    assert converted(prague, in_connect_mode)["time"] == local


def test_a_draft_of_protobuf_rows_asks_what_their_schema_does_not_say(registry):
    text, content = change_record(flattened=True)
    data = frame(registry.register(text, "PROTOBUF")) + b"\0" + content
    draft = suggest("ledger", [message(data)], Formats(Connection.of(schema_registry=registry.url)))
    assert "\ndebezium = true" in draft
    assert '\n# not_null = ["amount", "balance"]' in draft


def test_bad_data_is_unmapped_with_its_cause(registry):
    reader, good = mapper(source(head=AVRO), registry.url), request_in_avro(registry)
    for data, cause in [
        (b'{"id": 1}', "is its format json?"),
        (b"\0\0", "not framed"),
        (frame(9_999) + good[5:], "the registry lacks its schema"),
        (b"\0\xff\xff\xff\xff" + good[5:], "the registry lacks its schema"),
        (b"\1" + bytes(20), "the registry lacks its schema"),
        (good[:-3], "not Avro of its schema"),
        (frame(registry.register(PROTO, "PROTOBUF")) + b"\0" + ITEM, "PROTOBUF, not Avro"),
    ]:
        found = became(reader.map(message(data)))
        assert (found.startswith("unreadable"), cause in found) == (True, True), found


def test_a_draft_finds_its_format_in_the_registry(registry):
    formats = Formats(Connection.of(schema_registry=registry.url))
    in_protobuf = frame(registry.register(PROTO, "PROTOBUF")) + SECOND_MESSAGE + ITEM
    for name, data in [("avro", request_in_avro(registry)), ("protobuf", in_protobuf)]:
        text = suggest("clearing", [message(data)], formats)
        assert f'\nformat = "{name}"' in text
        assert '\namount = "value.amt"' in text


@pytest.mark.parametrize(
    "failure",
    [
        (503, "<html>"),
        (500, '{"error_code": 50001, "message": "store"}'),
        (404, "<html>no such route</html>"),
        (200, "<html>sign in</html>"),
        (200, "{}"),
    ],
)
def test_a_registry_that_fails_is_not_taken_for_bad_data(stand_in, failure):
    reader, data = mapper(source(head=AVRO), stand_in.url), request_in_avro(stand_in)
    stand_in.failure = failure
    with pytest.raises(RegistryDownError):
        reader.map(message(data))
    stand_in.failure = None
    assert reader.map(message(data)).result == "mapped"


def test_a_password_is_sent_and_a_refusal_stops_us(stand_in):
    user = {"schema_registry_username": "me", "schema_registry_password": "secret"}
    stand_in.failure = 401, '{"error_code": 401, "message": "Unauthorized"}'
    with pytest.raises(PaynopayError, match="refused us") as raised:
        mapper(source(head=AVRO), stand_in.url, **user).map(message(frame(1) + b"x"))
    assert not isinstance(raised.value, RegistryDownError)
    assert stand_in.authorization == "Basic bWU6c2VjcmV0"


def test_a_connector_waits_for_the_registry_and_says_that_it_is_not_ready(bank, topics, stand_in):
    clearing = topics.make("clearing")
    topics.send(clearing, [request_in_avro(stand_in)])
    stand_in.failure = 503, ""
    sources = "decide_from = 2025-01-01T00:00:00Z\n" + source(clearing, head=AVRO)
    connector = bank.connect(sources, "--schema-registry", stand_in.url)
    until(lambda: metric(connector, "faults_total", source="registry") > 1)
    assert (connector.get("/readyz")[0], connector.get("/healthz")[0]) == (503, 200)
    stand_in.failure = None
    caught_up(bank, connector.ready(), clearing)
    assert [event["amount_minor"] for event in bank.read("events")] == [200_50]
    assert metric(connector, "messages_total", result="unmapped") == 0

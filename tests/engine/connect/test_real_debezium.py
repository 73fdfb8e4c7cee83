"""On what a running Debezium sends of one ledger, in each setup of `change_feeds`.

A table of postings gets three inserts, a change of id, an update and a delete.
"""

import json
import tomllib
from contextlib import ExitStack
from uuid import uuid4

import pytest
from msgspec.structs import replace

from ops.stack import PostgreSQL
from paynopay_engine.connect.formats import Formats
from paynopay_engine.connect.suggestion import suggest
from paynopay_engine.servers.connection import Connection
from tests.conftest import skip_if_unavailable
from tests.engine.connect.change_feeds import SETUPS, record
from tests.engine.connect.feeds import became, mapper, source

pytestmark = pytest.mark.heavy

TYPED = [name for name in SETUPS if "untyped" not in name]
PRAGUE = 'time_zone = "Europe/Prague"\n'
AS_DECIMALS = {"amount": "decimal(value.amount, 2)", "available": "0"}
CUSTOMER = {"account_id": "value.account", "time": "value.changed"}


@pytest.fixture(scope="module")
def sent(kafka, tmp_path_factory):
    folder = tmp_path_factory.mktemp("debezium")
    with skip_if_unavailable(), ExitStack() as running:
        postgres = running.enter_context(PostgreSQL(folder / "postgres"))
        return record(running.enter_context, folder, kafka, postgres, uuid4().hex)


@pytest.fixture
def read(sent):
    """Give what each message with a value becomes. Only whole records are said to be Debezium's."""

    def read(setup, table="postings", head="", kind="posting", **fields):
        if setup.startswith("whole"):
            head += "\ndebezium = true"
        reader = mapper(source(kind=kind, head=head, **fields))
        messages = [replace(one, topic="clearing") for one in sent[setup, table] if one.value]
        return [became(reader.map(message)) for message in messages]

    return read


def ids(results):
    return [result["posting_id"] for result in results if isinstance(result, dict)]


def refusals(results):
    return [result for result in results if str(result).startswith("unmappable")]


@pytest.mark.parametrize("setup", [name for name in SETUPS if name != "flat-by-account"])
@pytest.mark.parametrize("table", ["postings", "audited"])
def test_neither_a_delete_nor_a_changed_id_is_posted(read, setup, table):
    amount = "decimal(value.amount, 2)" if "untyped" in setup else "value.amount"
    results = read(setup, table, amount=amount, available="0")
    assert ids(results)[:3] == ["1", "2", "3"]
    assert ids(results)[3:] in ([], ["2"])  # the update, which is a repeat
    (refusal,) = refusals(results)
    assert "counted twice" in refusal


def test_a_flattened_update_that_may_have_a_new_id_is_posted_only_if_asked(read):
    results = read("flat-by-account", "audited", available="0")
    assert ids(results) == ["1", "2", "3"]
    assert ["its id may have changed" in refusal for refusal in refusals(results)] == [True] * 2
    head = 'debezium = true\nchanges = ["insert", "update", "rekey"]'
    assert ids(read("flat-by-account", "audited", head, available="0"))[3:] == ["11", "2"]


@pytest.mark.parametrize("setup", TYPED)
def test_a_column_with_no_zone_is_local_time_in_every_mode(read, setup):
    assert read(setup, head=PRAGUE)[0]["time"] == "2026-03-02T08:15:30Z"
    local = {"time": "value.booked_local"}
    assert read(setup, head=PRAGUE, **local)[0]["time"] == "2026-03-02T09:15:30+01:00"
    assert "give the source a `time_zone`" in read(setup, **local)[0]


def test_with_no_schema_a_z_does_not_overrule_the_sources_zone(read):
    def time_of(code):
        first = read("whole-isostring-untyped", head=PRAGUE, time=code, **AS_DECIMALS)[0]
        return first["time"] if isinstance(first, dict) else first

    assert "whether the Z of value.booked_local is true" in time_of("value.booked_local")
    assert time_of("value.booked_local.replace('Z', '')") == "2026-03-02T09:15:30+01:00"
    assert time_of("value.booked.replace('Z', '+00:00')") == "2026-03-02T08:15:30Z"


@pytest.mark.parametrize("setup", ["flat-untyped", "flat-marked-untyped"])
def test_a_flattened_row_with_no_schema_is_not_guessed_at(read, setup):
    assert "'14e4' may be digits or Base64" in read(setup, available="0")[1]
    assert read(setup, **AS_DECIMALS)[1]["amount_minor"] == -26522_32
    assert "an instant or a local" in read(setup, time="value.booked_local", **AS_DECIMALS)[0]


@pytest.mark.parametrize("setup", ["whole", "flat"])
def test_a_null_that_the_converter_replaced_with_a_default_is_not_money(read, setup):
    assert "also writes for NULL" in read(setup, available="value.arranged")[2]
    vouched = read(setup, head='not_null = ["arranged"]', available="value.arranged")
    assert vouched[0]["available_minor"] == 0


def test_a_flattened_row_is_taken_by_its_kind_only_if_it_says_it(read):
    head = 'debezium = true\nchanges = ["insert"]'
    assert ids(read("flat-isostring", head=head, available="0")) == ["1", "2", "3"]
    assert "add.fields=op" in read("flat", head=head)[0]


@pytest.mark.parametrize("setup", TYPED)
def test_infinity_is_named_alike_in_every_mode(read, setup):
    columns = "until_zoned", "until_local", "until_day"
    named = {f"attributes.{column}": f"value.{column}" for column in columns}
    results = read(setup, kind="account", base=CUSTOMER, time="value.booked", **named)
    assert [{*one["attributes"].values()} for one in results[1:3]] == [{"infinity"}, {"-infinity"}]


@pytest.mark.parametrize("setup", ["whole", "whole-isostring-untyped", "flat", "flat-untyped"])
def test_a_large_column_that_did_not_change_leaves_its_attributes_alone(read, setup):
    columns = "flags", "notes", "scan", "tags", "codes", "cards", "extra"
    named = {f"attributes.{column}": f"size(value.{column})" for column in columns}
    named["attributes.blocked"] = "value.flags.startsWith('blocked')"
    named["attributes.segment"] = "value.segment"
    inserted, updated = read(setup, "customers", kind="account", base=CUSTOMER | named)
    assert (len(inserted["attributes"]), inserted["attributes"]["blocked"]) == (9, True)
    assert updated["attributes"] == {"segment": "student"}


@pytest.mark.parametrize(
    ("head", "code"),
    [
        ("", "value.segment == 'closed' || 'blocked' in value['tags']"),
        ("when = \"value.flags.startsWith('blocked')\"", "value.segment"),
    ],
)
def test_what_cannot_be_worked_out_without_such_a_column_is_refused(read, head, code):
    fields = CUSTOMER | {"attributes.blocked": code}
    inserted, updated = read("whole", "customers", head, "account", base=fields)
    assert "blocked" in inserted["attributes"]
    assert "REPLICA IDENTITY FULL" in updated


@pytest.mark.parametrize("setup", SETUPS)
def test_a_draft_knows_every_shape_and_leaves_open_what_no_schema_says(sent, setup):
    text = suggest("postings", sent[setup, "postings"], Formats(Connection.of()))
    (drafted,) = tomllib.loads(text)["source"]
    assert (drafted["debezium"], drafted["type"], "__" in text) == (True, "posting", False)
    if setup in TYPED:
        first = became(mapper(text).map(replace(sent[setup, "postings"][0], topic="postings")))
        assert (first["amount_minor"], first["time"]) == (-200_00, "2026-03-02T08:15:30Z")
    else:
        assert {"amount", "time"}.isdisjoint(drafted["fields"])
        assert json.dumps("decimal(value.amount, 2)") in text

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from paynopay_contracts.money import MAX_MINOR
from tests.engine.connect.feeds import became, item, mapped, mapper, message, source

_USUAL = mapper(source())


def with_digits(digits):
    return (
        b'{"debtor": {"account": "A"}, "id": 1, "received": "2025-03-03T09:00:00Z", "amt": %b}'
        % (digits.encode())
    )


def time_of(value, head="", **more):
    event = mapped(source(head=head), item(received=value), **more)
    return event if isinstance(event, str) else event["time"]


def test_a_message_becomes_the_event_that_the_bank_would_have_sent():
    assert mapped(source(available="value.bal"), item(bal="-3.10", added={"later": [1]})) == {
        "type": "debit_request",
        "account_id": "A",
        "time": "2025-03-03T09:00:00Z",
        "item_id": "i1",
        "amount_minor": 200_50,
        "available_minor": -3_10,
        "currency": "EUR",
        "item_type": "direct_debit",
    }


def test_a_card_message_gives_its_hold_its_increment_and_what_is_held():
    fields = {"hold": "value.auth", "increment": "value.n", "held": "value.holds"}
    event = mapped(source(**fields), item(auth="Y", n="2", holds="12.50"))
    assert (event["hold"], event["increment"], event["held_minor"]) == (True, 2, 12_50)


@given(st.integers(1, MAX_MINOR), st.sampled_from(["{}", '"{}"', "{}0000000000000000000"]))
def test_money_is_read_from_its_digits(minor, form):
    digits = form.format(f"{minor // 100}.{minor % 100:02}")
    assert became(_USUAL.map(message(with_digits(digits))))["amount_minor"] == minor


@pytest.mark.parametrize(
    ("digits", "minor"), [("1.15", 115), ("200", 200_00), ("1.5e2", 150_00), ('" 7.10 "', 710)]
)
def test_every_way_to_write_a_number_is_exact(digits, minor):
    assert mapped(source(), with_digits(digits))["amount_minor"] == minor


@pytest.mark.parametrize(
    ("digits", "why"),
    [
        ("1.005", "more decimals than EUR's 2"),
        ("1.0000000000000000001", "more decimals"),  # as a double, it is 1
        ("1." + "0" * 40 + "1", "more decimals"),  # beyond the precision of Python's decimals
        ("1e-400", "more decimals"),
        ("1e400", "not an amount"),
        ("1" + "0" * 30, "not an amount"),
        ('"1,000.00"', "is not a number"),
        ('"1_000"', "is not a number"),
        ('"NaN"', "is not a number"),
        ("true", "is not a number"),
        ("null", "it is null"),
        ("-5", "Write -value.amount"),
        ('"seA="', "decimal(value.amount, 2)"),
    ],
)
def test_money_is_never_rounded_or_guessed(digits, why):
    found = mapped(source(), with_digits(digits))
    assert found.startswith("unmappable: amount: ")
    assert why in found


@pytest.mark.parametrize(("currency", "amt", "minor"), [("jpy", 500, 500), ("KWD", 1.234, 1234)])
def test_major_units_go_by_the_currency(currency, amt, minor):
    event = mapped(source(currency="value.ccy"), item(ccy=currency, amt=amt))
    assert (event["currency"], event["amount_minor"]) == (currency.upper(), minor)


def test_minor_units_must_be_whole():
    text = source(amount=None, amount_minor="value.amt")
    assert [mapped(text, item(amt=amt))["amount_minor"] for amt in (150, "150", 150.0)] == [150] * 3
    assert "not a whole number" in mapped(text, item(amt=1.5))


@pytest.mark.parametrize(
    ("code", "a", "b", "minor"),
    [
        ("value.a + value.b", 0.1, 0.2, 30),
        ("value.a + value.b", "100", "50.00", 150_00),  # and not 10050.00
        ("value.a - value.b", 100, 0.07, 99_93),
        ("value.a / 100", 1999, 0, 19_99),
        ("value.a * 1.1", "3", 0, 3_30),
        ("value.b == 'D' ? -value.a : value.a", "12.30", "D", -12_30),
        ("value.a + value.?c.orValue(0)", 1.1, 0, 1_10),
        ("value.a.map(part, part * 2)[1]", ["1", "2.5"], 0, 5_00),
        ("decimal(value.a, 2)", "seA=", 0, -200_00),
        ("decimal(value.a) < 0 ? 0 : value.a", "-1.00", 0, 0),
    ],
)
def test_sums_of_money_are_exact_however_it_is_written(code, a, b, minor):
    assert mapped(source(available=code), item(a=a, b=b))["available_minor"] == minor


def test_a_sum_with_no_exact_result_is_refused():
    assert "no exact result" in mapped(source(amount="value.amt / 3"), item(amt=1))


@pytest.mark.parametrize(
    "value",
    [
        "2025-03-03T09:00:00.250Z",
        "2025-03-03 09:00:00.250000999+00",
        "2025-03-03T09:00:00.25Z[UTC]",
        1740992400.25,
        1740992400250,
        "1740992400250",
        1740992400250000,
        1740992400250000999,
    ],
)
def test_an_instant_is_read_from_text_and_from_every_epoch(value):
    assert time_of(value, 'time_zone = "Asia/Tokyo"') == "2025-03-03T09:00:00.250000Z"


@pytest.mark.parametrize(
    ("value", "pattern", "time"),
    [
        ("2025-07-01T09:00:00", None, "2025-07-01T09:00:00+02:00"),
        ("2025-01-31", None, "2025-01-31T12:00:00+01:00"),
        ("31/01/2025 09:30", "%d/%m/%Y %H:%M", "2025-01-31T09:30:00+01:00"),
        (20250131, "%Y%m%d", "2025-01-31T12:00:00+01:00"),
        (1740992400000000, "local_epoch", "2025-03-03T09:00:00+01:00"),
    ],
)
def test_a_local_time_is_in_the_sources_zone_and_needs_one(value, pattern, time):
    head = f'time_format = "{pattern}"\n' if pattern else ""
    assert time_of(value, head + 'time_zone = "Europe/Prague"') == time
    assert "give the source a `time_zone`" in time_of(value, head)


def test_a_date_may_have_an_offset():
    assert time_of("2025-01-31+01:00") == "2025-01-31T12:00:00+01:00"


def test_connects_timestamp_is_an_instant_but_in_a_change_record():
    stamp = {
        "field": "received",
        "type": "int64",
        "name": "org.apache.kafka.connect.data.Timestamp",
    }
    schema, row = {"type": "struct", "fields": [stamp]}, item(received=1740992400000)
    zone = 'time_zone = "Europe/Prague"\n'
    event = mapped(source(head=zone), {"schema": schema, "payload": row})
    assert event["time"] == "2025-03-03T09:00:00Z"
    members = [
        schema | {"field": "after"},
        *({"field": f, "type": "string"} for f in ("op", "source")),
    ]
    change = {"after": row, "op": "c", "source": ""}
    value = {"schema": {"type": "struct", "fields": members}, "payload": change}
    assert mapped(source(head=zone + "debezium = true"), value)["time"].endswith("09:00:00+01:00")


@pytest.mark.parametrize("value", [20250131, 202501310900, 20250131090000, 20119, 0, True, "soon"])
def test_what_is_no_time_is_not_taken_for_one(value):
    assert "`time_format`" in time_of(value)


@pytest.mark.parametrize(("hour", "offset"), [(0, "+02:00"), (1, "+01:00"), (20, "+02:00")])
def test_the_hour_that_comes_twice_goes_by_when_the_message_was_written(hour, offset):
    written_at = datetime(2025, 10, 26, hour, 30, 2, tzinfo=UTC).timestamp()
    time = time_of("2025-10-26T02:30:00", 'time_zone = "Europe/Prague"', written_at=written_at)
    assert time == f"2025-10-26T02:30:00{offset}"


def test_a_null_is_absent_but_a_missing_member_must_be_allowed_for():
    strict, lenient = source(available="value.funds.bal"), source(available="value.?funds.bal")
    assert "available_minor" not in mapped(strict, item(funds={"bal": None}))
    assert "write value.?funds.bal" in mapped(strict, item())
    assert "Did you mean `ball`?" in mapped(strict, item(funds={"ball": 1}))
    for value in (item(), item(funds=None), item(funds={})):
        assert "available_minor" not in mapped(lenient, value)
    assert "reference" not in mapped(source(reference="value[?'a b']"), item())


def test_keys_and_headers_can_be_read():
    text = source(account_id="key", reference="headers['x-ref'] + '!'", force_pay="headers.must")
    event = mapped(text, item(), key=b"K", headers=[("x-ref", b"r"), ("must", b"Y"), ("n", None)])
    assert (event["account_id"], event["reference"], event["force_pay"]) == ("K", "r!", True)
    text = source(head='key_format = "json"', account_id="key.n")
    assert mapped(text, item(), key={"n": 12})["account_id"] == "12"
    assert mapped(text, item(), key=b"plain").startswith("unreadable: its key")


def test_a_whole_number_of_any_length_is_an_id_and_upsets_no_expression():
    event = mapped(source(head="when = 'value.size() > 1'"), item(account=10**25 + 1))
    assert event["account_id"] == "1" + "0" * 24 + "1"
    assert "neither text nor a whole number" in mapped(source(), item(account=1.5))


def test_attributes_keep_their_kinds_and_a_null_removes_one():
    base = {"account_id": "value.id", "time": "value.received"}
    named = {"attributes.score": "value.amt", "attributes.gone": "value.?none"}
    event = mapped(source(kind="account", base=base | named), item())
    assert event["attributes"] == {"score": 200.5, "gone": None}
    event = mapped(source(kind="account", base=base, attributes="value.debtor"), item())
    assert event["attributes"] == {"account": "A"}


@pytest.mark.parametrize(
    ("when", "result"),
    [
        ("value.kind == 'CT'", "filtered"),
        ("value.none == 1", "unmappable: when: there is no `none`"),
        ("value.kind", "unmappable: when: 'DD' is neither true nor false"),
        ("value.id > 1", "unmappable: when: No matching overloads"),
    ],
)
def test_a_when_that_fails_is_neither_a_match_nor_a_miss(when, result):
    assert mapped(source(head=f'when = "{when}"'), item()).startswith(result)


def test_a_message_gives_the_events_of_all_its_sources_or_none():
    both = mapper(source() + source(account_id="value.other"))
    events = both.map(message(item(other="B"))).events
    assert [event.account_id for event, _ in events] == ["A", "B"]
    assert both.map(message(item())).events == []


@pytest.mark.parametrize("value", [b"", b"{", b"\xff", b"[" * 100_000, b"\0\0\0\0\1{}", b"{}{}"])
def test_what_cannot_be_read_is_kept_as_it_came(value):
    record = _USUAL.map(message(value, b"k", [("h", b"\xfe")])).unmapped
    assert (record.cause, record.source_topic, record.source_offset) == (
        "unreadable",
        "clearing",
        7,
    )
    assert (record.key, record.value, record.headers) == (b"k", value, [("h", b"\xfe")])


def test_a_byte_order_mark_and_a_registrys_frame_are_no_part_of_the_json():
    plain = with_digits("1.10")
    assert mapped(source(), b"\xef\xbb\xbf" + plain)["amount_minor"] == 110
    framed = source(head='format = "json-schema"')
    assert mapped(framed, b"\0\0\0\0\5" + plain)["amount_minor"] == 110
    in_header = [("__value_schema_id", b"\1" + bytes(16))]
    assert mapped(framed, plain, headers=in_header)["amount_minor"] == 110


def test_an_event_that_a_worker_would_call_invalid_is_unmapped():
    assert "$.account_id" in mapped(source(), item(account=""))


def test_old_requests_can_be_left_out():
    text = "decide_from = 2025-03-03T09:00:00Z\n" + source()
    assert mapped(text, item(received="2025-03-03T08:59:59Z")) == "history"
    assert mapped(text, item())["item_id"] == "i1"
    assert mapper(source(), history=True).map(message(item())).result == "history"
    assert mapped(source(), None) == "tombstone"

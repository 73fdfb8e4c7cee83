import tomllib

import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.connect.formats import Formats
from paynopay_engine.connect.suggestion import suggest
from paynopay_engine.servers.connection import Connection
from tests.engine.connect.feeds import entry, item, mapped, message
from tests.engine.connect.test_debezium import CHANGES, SNAPSHOT, typed


def draft(topic, *values):
    return suggest(topic, list(map(message, values)), Formats(Connection.of()))


def fields(text):
    return tomllib.loads(text)["source"][0]["fields"]


def test_a_plain_feed_is_drafted_whole():
    values = [
        {"creditor": {"account": "X"}} | item(1, "Ana's", ccy="EUR", bal=1.5),
        {"creditor": {"account": "X"}} | item(2, ccy="EUR"),
    ]
    text = draft("clearing", *values, b"rubbish", None)
    assert fields(text) == {
        "account_id": "value.debtor.account",
        "time": "value.received",
        "item_id": "value.id",
        "amount": "value.amt",
        "currency": "value.ccy",
        "item_type": "value.kind",
        "available": "value.?bal",
    }
    assert [mapped(text, value)["amount_minor"] for value in values] == [200_50] * 2
    assert "Ana" not in text
    assert '# when = "value.kind in' in draft("clearing", item(), item(kind="CT"))


def test_change_records_are_drafted_from_their_rows():
    text = draft("ledger.public.postings", *map(typed, CHANGES))
    event = mapped(text, typed(SNAPSHOT), topic="ledger.public.postings")
    assert event == {
        "type": "posting",
        "account_id": "A-1001",
        "time": "2026-03-02T08:15:30.123456Z",
        "posting_id": "1",
        "amount_minor": -200_00,
        "currency": "CZK",
        "available_minor": 1234_50,
        "item_id": "rent",
    }


def test_a_mark_of_debit_or_credit_gives_the_sign_and_padding_is_trimmed():
    row = entry(account="A  ") | {"Dr/Cr": "DR", "ccy": "EUR"}
    event = mapped(draft("ledger", row, row | {"Dr/Cr": "CR"}), row, topic="ledger")
    assert (event["account_id"], event["amount_minor"]) == ("A", -1_50)


@pytest.mark.parametrize(
    ("value", "open_line"),
    [
        (item(amt=1050, ccy="EUR"), '# amount_minor = "value.amt"'),
        (item(), "# currency = \"'EUR'\""),
        (item(received="2025-03-03 09:00", ccy="EUR"), "# time_zone = "),
        (SNAPSHOT, '# amount = "decimal(value.amount, 2)"'),
    ],
)
def test_what_the_messages_leave_open_is_not_guessed(value, open_line):
    assert f"\n{open_line}" in draft("clearing", value)


def test_a_name_in_a_message_stays_a_name():
    text = draft("clearing", item(ccy="EUR") | {'x"\nwhen = "false': 1, "in": 2})
    assert "when" not in fields(text)
    assert '#   value["in"]' in text


@pytest.mark.parametrize(("values", "told"), [((), "no messages"), ((b"a,b",), "read as json")])
def test_a_topic_that_gives_nothing_to_go_on_says_so(values, told):
    with pytest.raises(PaynopayError, match=told):
        draft("clearing", *values)


POSTING = entry(amount="-9.00") | {"currency": "EUR"}


@pytest.mark.parametrize(
    "others",
    [
        {"debtor_account": "EMPLOYER", "creditor_account": "A"},
        {"fee_amount": "0.10", "original_amount": "90.00", "original_currency": "SEK"},
        {"balance_before": "109.25", "updated_at": "2026-01-01T00:00:00Z"},
        {"mandate": {"signed": "2019-03-01T00:00:00Z", "max_amount": "500.00"}},
        {"tax_amount": "0.10", "booked_on_behalf": "2019-03-01T00:00:00Z"},
    ],
)
def test_members_of_like_names_do_not_displace_the_right_ones(others):
    assert fields(draft("ledger", others | POSTING)) == fields(draft("ledger", POSTING))


def test_where_two_readings_fit_neither_is_chosen():
    twins = {key: POSTING[key] for key in POSTING if key != "amount"}
    twins |= {"net_amount": "-9.00", "gross_amount": "-9.90"}
    reversed_debit = [POSTING | {"dc": "D"}, POSTING | {"dc": "D", "amount": "9.00"}]
    for text in (draft("ledger", twins), draft("ledger", *reversed_debit)):
        assert "amount" not in fields(text)
        assert text.count("\n# amount = ") == 2

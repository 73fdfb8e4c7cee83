"""One synthetic account's history, in a bank's own spellings, means the same by every way in."""

import json
from datetime import UTC, datetime

import pytest

import paynopay
from paynopay_contracts.decisions import parse_decision
from paynopay_contracts.events import encode_event, parse_event
from paynopay_contracts.manifest import Feature
from paynopay_engine.core import read_record
from paynopay_engine.servers.log import messages_of
from tests.bank import event, line, posting, request, run, with_model, write_events
from tests.bank import paynopay as command
from tests.engine.api.conftest import Site, site  # noqa: F401
from tests.engine.connect.feeds import item, mapper, message, source

ZONE = "America/New_York"
POLICY = f'currency = "EUR"\n[calendar]\ntime_zone = "{ZONE}"\n'
STATEMENT = [  # its date, amount, balance and category
    ("2025-01-06", 1_000, 1_000, "Salary"),
    ("2025-01-07", -900, 100, "Card Payment"),
    ("2025-01-08", 400, 500, "REFUND"),
    ("2025-01-09", 250, 750, "Own Transfer"),
    ("2025-01-10", -30, 720, " Fee "),
    ("2025-01-13", 70, 790, "Write Off"),
    ("2025-01-14", 10, 800, "write-off"),
    ("2025-01-15", 5, 805, "WriteOff"),
]
NATIVE = [
    posting(f"p{n}", 100 * amount, 100 * balance, f"{day}T12:00:00-05:00", category=category)
    | {"currency": "eur"}
    for n, (day, amount, balance, category) in enumerate(STATEMENT)
]
PROBE = request("probe", 5_000_00, None, "2025-01-20T15:00:00Z")


def by_import(tmp_path, _site):
    rows = (",".join(map(str, ("A", *row))) for row in STATEMENT)
    (tmp_path / "extract.csv").write_text("\n".join(["account,date,amount,balance,kind", *rows]))
    columns = 'account_id = "account"\ndate = "date"\namount = "amount"\nbalance = "balance"'
    mapping = f'currency = "EUR"\ntime_zone = "{ZONE}"\n[columns]\n{columns}\ncategory = "kind"'
    (tmp_path / "mapping.toml").write_text(mapping)
    command("import", "extract.csv", "--mapping", "mapping.toml", "-o", "log", cwd=tmp_path)
    return (tmp_path / "log").read_bytes().splitlines()


def by_connect(_tmp_path, _site):
    fields = {"category": "value.kind", "currency": "'eur'"}
    reader = mapper(source(kind="posting", head=f'time_zone = "{ZONE}"', **fields))
    names = "booked", "amount", "balance", "kind"
    rows = (
        {"id": n, "account": "A"} | dict(zip(names, row, strict=True))
        for n, row in enumerate(STATEMENT)
    )
    return [reader.map(message(row)).events[0][1] for row in rows]


def by_api(_tmp_path, running: Site):
    api = running.copy()
    for one in NATIVE:
        assert api.post("/v1/events", json=one).status_code == 202
    found = (data for _, (_, _, data) in messages_of(running.embedded.log, "events"))
    return [data for data in found if b'"posting"' in data]


def by_a_producer(_tmp_path, _site):
    return [b"\xef\xbb\xbf" + line(one) for one in NATIVE]


@pytest.mark.parametrize("way", [by_import, by_connect, by_api, by_a_producer])
def test_each_gives_the_same_postings_and_features(way, tmp_path, site):  # noqa: F811
    lines = way(tmp_path, site)
    found = [(one.time, one.category, one.currency) for one in map(parse_event, lines)]
    categories = "salary", "card_payment", "refund", "own_transfer", "fee", *["write_off"] * 3
    assert found == [
        (datetime.fromisoformat(f"{day}T17:00:00").replace(tzinfo=UTC), category, "EUR")
        for (day, *_), category in zip(STATEMENT, categories, strict=True)
    ]
    features = run([*lines, PROBE], POLICY).decisions[-1].feature_values()
    wanted = {"credits_30d_minor": 1_000_00, "fees_3m_minor": 30_00, "written_off_12m": 1}
    assert {name: features[name] for name in wanted} == wanted


@pytest.mark.parametrize(
    ("written", "holds_from"),
    [("2025-01-06T13:00:00Z", "08:00:00"), ("2025-03-01T00:00:00Z", "23:59:59")],
)
def test_attributes_with_a_bare_date_hold_from_its_end_unless_they_came_sooner(written, holds_from):
    fields = {"account_id": "'A'", "time": "value.day", "attributes.blocked": "true"}
    reader = mapper(source(kind="account", head=f'time_zone = "{ZONE}"', base=fields))
    sent = message({"day": "2025-01-06"}, written_at=datetime.fromisoformat(written).timestamp())
    assert json.loads(reader.map(sent).events[0][1])["time"] == f"2025-01-06T{holds_from}-05:00"


def test_a_request_that_is_dated_tomorrow_is_not_too_far_ahead_to_be_decided():
    written_at = datetime.fromisoformat("2026-09-01T09:00:00Z").timestamp()
    sent = message(item(received="2026-09-02"), written_at=written_at)
    ((made, _),) = mapper(source(head='time_zone = "UTC"')).map(sent).events
    assert read_record(0, written_at, encode_event(made)).is_timely


@pytest.mark.parametrize("spelt", ["direct_debit", "Direct Debit", "DIRECT-DEBIT"])
def test_an_item_type_is_one_type_to_selectors_rules_and_models(spelt, tmp_path):
    policy = """
        currency = "EUR"
        min_history_days = 0
        [[fee]]
        id = "paid"
        on = "pay"
        item_type = "Direct debit"
        amount_minor = 7
        [[rule]]
        id = "debits"
        when = 'item_type in ["cheque", "direct debit"]'
        action = "pay"
    """
    column = Feature(source="item_type", equals="direct_debit")
    bundle = with_model(tmp_path, policy, {column: 1.0})
    (decision,) = run([request("a", 200, 100, item_type=spelt)], bundle).decisions
    assert (decision.item_type, decision.decided_by) == (spelt, "debits")
    assert (decision.total_fees_minor, decision.feature_values()[column.name]) == (7, 1)


def test_python_decides_a_copy_of_a_topic_as_the_command_does(tmp_path):
    (policy := tmp_path / "policy.toml").write_text(POLICY)
    started = event("started", "2025-01-01T00:00:00Z", bundle_id="f" * 16)
    log = write_events(tmp_path / "dump", [started, *by_a_producer(None, None), PROBE])
    (printed,) = map(parse_decision, command("decide", log, "--policy", policy).stdout.splitlines())
    with log.open() as lines:
        (made,) = paynopay.decide(lines, policy)
    assert (made.decision_id, made.features) == (printed.decision_id, printed.features)

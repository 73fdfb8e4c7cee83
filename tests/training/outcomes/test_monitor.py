"""Every figure here is worked out by hand. A repaid overdraft earns 1% of itself."""

import csv
import json
from datetime import timedelta

import pytest
import typer
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient
from typer.testing import CliRunner

from paynopay_contracts.decisions import encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import Feature
from paynopay_engine.bundle.files import write_bundle
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_training.cli.monitor import monitor
from tests.bank import (
    START,
    chance,
    closed,
    event,
    logistic_model,
    posting,
    request,
    run,
    told_the_chance,
    update,
    write_events,
)
from tests.inline import InlineWorker
from tests.training.backtest.past import item as past_item
from tests.training.reports.pages import opening_of

POLICY = """
currency = "EUR"
[economics]
interest_rate = 0.365
funding_rate = 0.0
expected_days = 10
loss_given_default = 0.5
[review]
probability_from = 0.6
probability_below = 0.7
[[scope]]
id = "firms"
segment = "firm"
economics.loss_given_default = 0.2
[[scope]]
id = "yen"
currency = "JPY"
fallback = "pay"
economics.wrong_return_cost_minor = 500
[[fee]]
id = "paid"
on = "pay"
amount_minor = 10_00
tax_rate = 0.04
[[fee]]
id = "returned"
on = "return"
amount_minor = 3_00
"""


def asked(account, p, day=0, item="i", **fields):
    """For 100.00, on an empty account."""
    return request(item, 100_00, 0, day, account=account, attributes=chance(p), **fields)


def posted(account, day=0, item="i"):
    return posting(f"{item}@{day}", -100_00, -100_00, day, account=account, item_id=item)


def repaid(account, day):
    return posting(f"in@{day}", 100_00, 0, day, account=account)


def paid(account, p, day=0, *, repaid_on=None, **fields):
    later = [] if repaid_on is None else [repaid(account, repaid_on)]
    return [asked(account, p, day, **fields), posted(account, day), *later]


def the_log_reaches(day):
    return posting("end", 1, 1, day, account="another")


def override(account, action, day=0.1):
    return event("override", day, account, item_id="i", revision=1, action=action)


def invoke(*arguments, env=None):
    app = typer.Typer()
    app.command()(monitor)
    result = CliRunner().invoke(app, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


class Report:
    def __init__(self, folder, *arguments, env=None):
        self.printed = invoke("-o", folder, *arguments, env=env)
        self.summary = json.loads((folder / "summary.json").read_text())
        self.page = (folder / "report.html").read_text()
        with (folder / "repeat-customers.csv").open() as file:
            self.customers = list(csv.DictReader(file))
        self.euros = self.summary["currencies"]["EUR"]
        self.total = self.euros["total"]
        self.statuses = {status: count for status, count in self.total["fates"].items() if count}


@pytest.fixture
def bundle(tmp_path):
    return told_the_chance(tmp_path / "bundle", POLICY)


@pytest.fixture
def report(tmp_path, bundle):
    def make(events, *arguments, decided=None):
        decisions = run(
            decided or events, bundle, registry=BundleRegistry(tmp_path, bundle)
        ).decisions
        log = write_events(tmp_path / "log.jsonl", events)
        file = write_events(tmp_path / "decisions.jsonl", map(encode_output, decisions))
        files = "--events", log, "--decisions", file
        return Report(tmp_path / "out", *files, "--bundle", tmp_path / "bundle", *arguments)

    return make


def test_cure_and_profit_are_set_against_what_was_predicted(report):
    found = report(
        [
            *paid("cured", 0.9, repaid_on=5),
            update(0, "firm", segment="firm"),
            *paid("firm", 0.8),
            *paid("april", 0.96, 29, repaid_on=31),
            *paid("early", 0.9, 80, repaid_on=81),
            asked("returned", 0.2),
            closed("i", account="returned"),
            asked("lost", 0.9),
            request("i", 5, 900, account="covered"),
            the_log_reaches(90),
        ]
    )
    assert found.statuses == {
        "cured": 2,
        "not_cured": 1,
        "immature": 1,
        "returned": 1,
        "never_posted": 1,
    }
    assert found.total["observed"] == {
        "overdraft_minor": 300_00,
        "overdraft_not_cured_minor": 100_00,
        "fees_cured_minor": 20_00,
        "fees_not_cured_minor": 10_00,
        "return_fees_minor": 3_00,
    }
    assert found.total["assumed"] == {"interest_minor": 2_00, "losses_minor": 20_00}
    assert found.total["profit_minor"] == found.total["scored"]["realised_profit_minor"] == 2_00
    march, april, may = (found.euros["by_month"][f"2025-0{n}"]["scored"] for n in (3, 4, 5))
    assert march == {
        "items": 2,
        "predicted_cure": pytest.approx(0.85),
        "realised_cure": 0.5,
        "gap_interval": None,
        "brier": pytest.approx((0.1**2 + 0.8**2) / 2),
        "predicted_profit_minor": (990 - 500) + (880 - 400),  # p × 1100 − (1 − p) × the loss
        "realised_profit_minor": 1100 - 2000,
        "calibration": [{"rows": 2, "predicted": pytest.approx(0.85), "observed": 0.5}],
    }
    assert (april["predicted_profit_minor"], april["realised_profit_minor"]) == (1056 - 200, 1100)
    assert may is None
    assert "66.7% were cured, against 88.7% predicted" in found.printed
    assert "synthetic" not in (found.page + found.printed).lower()


def test_interest_and_losses_are_rounded_item_by_item_as_in_a_backtest(report):
    events = [the_log_reaches(90)]
    for account in "ABCDEF":
        events[:0] = past_item(account, 100_41, 0, "cured" if account < "D" else "unpaid", p=0.99)
    assert report(events).total["assumed"] == {
        "interest_minor": 3 * 1_00,
        "losses_minor": 3 * 50_20,
    }


@pytest.mark.parametrize(
    ("after", "status", "fees_minor"),
    [
        ([override("A", "pay"), posted("A", 0.2), repaid("A", 3)], "cured", 10_00),
        ([posted("A", 0.2), repaid("A", 3)], "cured", 0),
        ([override("A", "return")], "returned", 0),
        ([event("clock", 1, item_id="i")], "returned", 0),
        ([closed("i", 0.2)], "returned", 0),
        ([], "in_review", 0),
    ],
    ids=["officer pays", "bank posts", "officer returns", "deadline", "bank closes", "open"],
)
def test_a_review_counts_once_as_it_ended(report, after, status, fees_minor):
    found = report([asked("A", 0.65), *after, the_log_reaches(90)])
    assert (found.statuses, found.total["observed"]["fees_cured_minor"]) == (
        {status: 1},
        fees_minor,
    )


@pytest.mark.parametrize(("deposit", "overdraft_minor"), [(40_00, 60_00), (100_00, 0)])
def test_a_review_counts_with_the_overdraft_that_it_ended_on(report, deposit, overdraft_minor):
    ended = [
        posting("in", deposit, deposit, 0.001, account="A"),
        override("A", "pay"),
        posted("A", 0.2),
    ]
    found = report([*paid("B", 0.9), asked("A", 0.65), *ended, the_log_reaches(90)])
    assert found.total["observed"]["overdraft_minor"] == 100_00 + overdraft_minor


def test_an_item_that_only_a_reservation_left_uncovered_counts(report):
    yesterday = request("first", 80_00, 100_00, -1)
    today = request("i", 50_00, 100_00, attributes=chance(0.99))
    own = posting("p", -50_00, 50_00, item_id="i")
    found = report([yesterday, today, own, the_log_reaches(90)])
    assert (found.statuses, found.total["observed"]["overdraft_minor"]) == ({"cured": 1}, 30_00)


@pytest.mark.parametrize(("last_day", "status"), [(30, "immature"), (31, "not_cured")])
def test_an_item_is_judged_only_when_the_last_day_of_its_window_is_over(report, last_day, status):
    ignored = [update(90), posting("far", 1, 1, "2099-01-01T00:00:00Z", account="B")]
    assert report([*paid("A", 0.9), the_log_reaches(last_day), *ignored]).statuses == {status: 1}


def test_each_bundle_answers_for_what_it_scored_with_its_own_economics_and_horizon(
    report, bundle, tmp_path
):
    manifest, model = logistic_model({Feature(source="attribute", key="odds"): 1.0})
    trained = manifest.model_copy(update={"horizon_business_days": 5}), model
    (tmp_path / "new").mkdir()
    policy = "min_history_days = 0\n" + POLICY.replace("default = 0.5", "default = 0.1")
    new = write_bundle(tmp_path / "new", policy, trained)
    (tmp_path / "new").rename(tmp_path / new.id)
    events = [
        *paid("old", 0.9, repaid_on=20),
        asked("reviewed", 0.65),
        event("activate", bundle_id=new.id),
        override("reviewed", "pay"),
        posted("reviewed", 0.2),
        *paid("new", 0.9, 1, repaid_on=20),
        the_log_reaches(90),
    ]
    bundles = report(events, "--bundles", tmp_path).euros["by_bundle"]
    profits = {name: figures["profit_minor"] for name, figures in bundles.items()}
    assert profits == {bundle.id: 11_00 - 50_00, new.id: -10_00}
    with pytest.raises(PaynopayError, match=f"bundle {new.id} is needed"):
        report(events)


def test_a_repeat_counts_once_and_an_id_used_again_counts_again(report):
    first = paid("A", 0.9, repaid_on=2)
    again = [repaid("A", 50), *paid("A", 0.9, 60)]
    assert report([*first, *first, *again, the_log_reaches(120)]).statuses == {
        "cured": 1,
        "not_cured": 1,
    }


def test_a_returned_item_that_the_bank_posted_is_told_apart_and_earns_nothing(report):
    found = report([*paid("A", 0.2, repaid_on=2), the_log_reaches(90)])
    assert (found.statuses, found.total["returned_but_posted"]) == ({"returned": 1}, 1)
    assert (found.total["profit_minor"], found.total["scored"]) == (0, None)


def test_currencies_are_never_added_together_and_unscored_items_predict_nothing(report):
    in_yen = [item | {"currency": "JPY"} for item in paid("B", 0.9)]
    found = report([*paid("A", 0.9, repaid_on=2), *in_yen, the_log_reaches(90)])
    yen = found.summary["currencies"]["JPY"]["total"]
    assert (found.total["profit_minor"], yen["profit_minor"], yen["scored"]) == (11_00, -5000, None)


def test_a_hopeful_model_is_called_out_once_enough_accounts_show_it(report):
    events = [e for n in range(40) for e in paid(f"A{n}", 0.9, repaid_on=5 if n % 2 else None)]
    found = report([*events, the_log_reaches(90)])
    # 0.5 − 0.9, give or take 1.96 × √(0.5 × 0.5 / 40)
    assert found.total["scored"]["gap_interval"] == pytest.approx([-0.555, -0.245], abs=0.03)
    assert opening_of(found.page).startswith("Train the model again, as fewer items were cured")


def test_customers_are_listed_by_the_days_of_the_last_year_on_which_they_were_short(report):
    name = "=<b>often"
    often = [asked(name, 0.2, day, f"r{day}") for day in (0, 100, 101)]
    one_bad_day = [asked("once", 0.2, 100, f"r{n}") for n in range(5)]
    events = [*often, *paid(name, 0.9, 102), *one_bad_day, the_log_reaches(400)]
    found = report(events, "--repeat-days", 3)
    assert found.customers == [
        {
            "account_id": f"'{name}",
            "currency": "EUR",
            "days_short": "3",
            "items": "3",
            "posted": "1",
            "returned": "2",
            "not_cured": "1",
            "overdraft_minor": "10000",
            "fees_with_tax_minor": str(2 * 3_00 + 10_40),
            "first_day": str(START.date() + timedelta(100)),
            "last_day": str(START.date() + timedelta(102)),
        }
    ]
    assert "=&lt;b&gt;often" in found.page


def test_the_report_says_where_the_history_came_from(report):
    found = report([asked("A", 0.2, synthetic=True, floor_minor=500_00)])
    assert (found.summary["synthetic"], found.summary["floors_minor"]) == (True, [["EUR", 500_00]])
    for text in (found.page.replace("\N{NO-BREAK SPACE}", " "), found.printed):
        assert "synthetic" in text
        assert "floor of EUR 500.00" in text


def test_items_from_the_model_s_own_training_period_are_pointed_out(report):
    last, next_day = "2020-12-31T12:00:00Z", "2021-01-01T12:00:00Z"
    found = report([*paid("A", 0.9, last), *paid("B", 0.9, next_day), the_log_reaches(0)])
    assert found.summary["in_training"] == 1
    assert "The model has seen some of this" in found.page


def test_wrong_inputs_are_refused_and_nothing_is_written(report, tmp_path):
    with pytest.raises(PaynopayError, match="no decision on an item that its balance did not"):
        report([request("i", 5, 900)])
    with pytest.raises(PaynopayError, match="give the events that these decisions were made on"):
        report([asked("A", 0.9, 7)], decided=[asked("A", 0.9)])
    log = tmp_path / "log.jsonl"
    with pytest.raises(PaynopayError, match=r"log\.jsonl, line 1 is not a decision"):
        invoke("--events", log, "--decisions", log, "-o", tmp_path / "out")
    with pytest.raises(PaynopayError, match="give both --events and --decisions"):
        invoke("--events", log)
    assert not (tmp_path / "out").exists()


def test_topics_whose_start_is_gone_are_read_and_left_as_they_were(bank, bundle, tmp_path):
    def positions():
        return [(bank.log.spans(n), bank.log.committed(n)) for n in range(bank.log.partitions)]

    old = [*paid("gone", 0.9), repaid("A", 0)]
    # Only the start of the log shows that A is in euros. Taken, this would shut out all the rest.
    refused = posting("yen", 1, 1, account="A", currency="JPY")
    own = paid("A", 0.9, 1, repaid_on=2)
    kept = [refused, *own, *paid("B", 0.9, 1), asked("C", 0.2), the_log_reaches(90)]
    bank.publish(old)
    topic = bank.connection.topic("events")
    cuts = [TopicPartition(topic, n, p[0]["events"].stop) for n, p in enumerate(positions())]
    bank.publish(kept)
    with InlineWorker(bank, bundle) as worker:
        worker.drain()
    admin = AdminClient({"bootstrap.servers": bank.connection.kafka})
    for answer in admin.delete_records(cuts).values():
        answer.result()

    before = positions()
    found = Report(tmp_path / "live", "--bundle", tmp_path / "bundle", env=bank.environment)
    assert positions() == before
    assert found.statuses == {"cured": 1, "not_cured": 1, "returned": 1}
    assert found.summary["without_request"] == 1
    assert "Some requests are missing" in found.page


def test_the_realised_profit_stands_beside_the_assumed(report):
    lost = posting("off", 100_00, 0, 90, account="C", category="write_off")
    events = [
        *paid("A", 0.99, repaid_on=10),
        *paid("B", 0.99, repaid_on=73),
        *paid("C", 0.99),
        lost,
    ]
    total = report(events).total
    assert total["profit_minor"] == 11_00 - 100_00
    assert total["realised"]["profit_minor"] == 11_00 + 17_30 - 100_00
    assert total["turning_loss_rate"] == 0.055


def test_the_training_period_is_marked_and_the_later_months_are_totalled(report):
    seen = paid("A", 0.99, -1_530, repaid_on=-1_529)  # in December 2020
    found = report([*seen, *paid("B", 0.99), the_log_reaches(50)])
    months = found.euros["by_month"]
    assert {month: one["in_training"] for month, one in months.items()} == {
        "2020-12": 1,
        "2025-03": 0,
    }
    assert found.euros["after_training"] == months["2025-03"]
    assert "After training" in found.page
    assert ">training</span>" in found.page
    assert '</code> <span class="tag">part training' in found.page  # the bundle's own row


@pytest.mark.parametrize(
    ("events", "advice"),
    [
        ([asked("A", 0.2)], "Run this again later: it is too early"),
        (paid("A", 0.99, repaid_on=2), "Run this again later: there are too few"),
        (paid("A", 0.99, -1_530, repaid_on=-1_529), "Run this again on later days"),
        (paid("A", 0.99), "Backtest a stricter policy, as paid items lost money"),
        ([e for n in range(40) for e in paid(f"A{n}", 0.97, repaid_on=2 if n else None)], "Carry"),
    ],
)
def test_the_page_opens_with_what_to_do(report, events, advice):
    assert opening_of(report([*events, the_log_reaches(90)]).page).startswith(advice)


def test_returned_means_the_same_in_every_table(report):
    found = report([*paid("A", 0.01), the_log_reaches(50)], "--repeat-days", 1)
    assert found.statuses["returned"] == int(found.customers[0]["returned"]) == 1


def test_a_pending_fee_counts_only_if_it_was_charged(report, bundle, tmp_path):
    events = [
        *paid("charged", 0.99, repaid_on=3, hold=True),
        asked("waived", 0.99, hold=True),
        posting("in", 500_00, 500_00, account="waived"),
        posting("p", -100_00, 400_00, account="waived", item_id="i"),
        the_log_reaches(60),
    ]
    with pytest.raises(PaynopayError, match="has pending fees: give --charges"):
        report(events)
    charges = write_events(tmp_path / "charges", map(encode_output, run(events, bundle).charges))
    assert report(events, "--charges", charges).total["observed"]["fees_cured_minor"] == 10_00

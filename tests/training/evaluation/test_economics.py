import json
from collections import defaultdict
from datetime import date

import pytest

from paynopay_contracts.policy import Calendar
from paynopay_engine.bundle.files import load_bundle, write_bundle
from paynopay_engine.policy.calendar import BusinessCalendar, day_number
from paynopay_training.dataset.past_items import Exposure
from paynopay_training.dataset.rows import LogReader
from paynopay_training.dataset.run_off import Flow, RunOff, Step
from paynopay_training.evaluation.backtest.plan import Plan
from paynopay_training.evaluation.backtest.run import run_backtest
from paynopay_training.evaluation.backtest.sources import LogFile
from paynopay_training.evaluation.economics import RunOffBook
from paynopay_training.simulator.bank import SyntheticBank
from paynopay_training.train import train_bundle
from paynopay_training.train.run_off import run_off_until

TODAY = 1_000


def overdraft(age, ends=None, lost=False, outcome="not_cured", minor=100_00):
    """It was lent `age` days ago, and `ends` after so many days."""
    steps = [] if ends is None else [Step(TODAY - age + ends, 0, lost)]
    return Exposure(minor, outcome, RunOff(TODAY - age, steps))


def measure(*overdrafts):
    book = RunOffBook(TODAY)
    for number, one in enumerate(overdrafts):
        book.add(f"A{number}", one)
    return book.measure()


SETTLED = [
    *[overdraft(300, 50)] * 70,
    *[overdraft(300, 100)] * 20,
    *[overdraft(300, 120, True)] * 10,
]


def test_the_loss_rate_is_what_was_written_off_of_what_was_not_cured():
    figures = measure(*SETTLED, overdraft(300, 3, outcome="cured")).figures
    assert (figures.basis, figures.loss_given_default, figures.caution) == ("measured", 0.1, None)
    assert (figures.repaid_minor, figures.written_off_minor) == (9_000_00, 1_000_00)
    # Clopper and Pearson's interval for 10 in 100.
    assert figures.loss_interval == pytest.approx((0.049, 0.176), abs=0.01)


def test_an_open_overdraft_ends_like_those_that_were_open_as_long():
    measured = measure(*SETTLED, *[overdraft(60)] * 50)
    assert measured.figures.loss_rate == round((10 + 50 / 3) / 150, 4)
    assert measured.figures.open_minor == 5_000_00
    assert measured.provision_minor(Flow("open", 60, 90_00)) == 30_00
    assert measured.curve.repaid[-1] + measured.curve.written_off[-1] == pytest.approx(1)
    assert measured.curve.written_off[-1] == pytest.approx(measured.figures.loss_rate, abs=1e-4)


@pytest.mark.parametrize("others", [[], [overdraft(900, 800)] * 10])
def test_one_that_is_older_than_the_evidence_or_than_a_year_counts_as_lost(others):
    measured = measure(*SETTLED, *others, overdraft(400))
    assert measured.figures.loss_rate == round(11 / (101 + len(others)), 4)
    assert measured.provision_minor(Flow("open", 400, 100_00)) == 100_00


@pytest.mark.parametrize(
    "overdrafts", [[], SETTLED[60:79], [overdraft(179, 40)] * 99 + [overdraft(179, 50, True)]]
)
def test_a_log_that_is_too_short_is_said_to_be_and_gets_a_cautious_figure(overdrafts):
    figures = measure(*overdrafts).figures
    assert (figures.basis, figures.loss_given_default) == ("too_short", 0.6)
    assert figures.caution[0] == "Too short to measure losses"


def test_the_cautious_figure_is_never_below_what_was_seen():
    assert measure(*[overdraft(100, 60, True)] * 5).figures.loss_given_default == 1


def test_no_write_off_does_not_mean_no_loss():
    figures = measure(*SETTLED[:50]).figures
    assert (figures.basis, figures.loss_rate) == ("no_write_offs", 0)
    assert figures.loss_given_default == pytest.approx(0.071, abs=0.01)  # for 0 in 50


def test_expected_days_are_weighted_by_amount():
    cured = overdraft(50, 2, outcome="cured", minor=300_00), overdraft(50, 22, outcome="cured")
    figures = measure(*cured, *SETTLED).figures
    assert figures.days_interval[0] < figures.expected_days == 7 < figures.days_interval[1]


def followed_to_the_end(log, items):
    """Work out the loss rate another way: each write-off, up to the items that it ended."""
    wanted = {
        (i.request.debit.account_id, i.request.debit.item_id): i.exposure.overdraft_minor
        for i in items
    }
    owed, lost = defaultdict(int), 0
    for event in map(json.loads, log.read_text().splitlines()):
        if event["type"] == "posting":
            account = event["account_id"]
            if event["category"] == "write_off":
                lost += min(owed[account], event["amount_minor"])
            elif event["category"] != "fee":
                owed[account] += wanted.get((account, event.get("item_id")), 0)
            if event["available_minor"] >= 0:
                owed[account] = 0
    assert not any(owed.values())
    return lost / sum(wanted.values())


@pytest.mark.heavy
@pytest.mark.parametrize("seed", [1, 2])
def test_on_the_synthetic_bank_the_interval_covers_the_truth_and_measuring_pays(tmp_path, seed):
    log, test_from = tmp_path / "bank.jsonl", date(2025, 2, 1)
    SyntheticBank(accounts=600, days=660, seed=seed).write(log)
    rows = LogReader(log, BusinessCalendar(Calendar()), {"EUR"}).history().rows
    earlier = rows[(rows.label == "not_cured") & (rows.window_end < day_number(test_from))]
    run_off = run_off_until(rows, day_number(test_from) - 1).figures
    low, high = run_off.loss_interval
    assert run_off.open_minor > 0
    assert low < followed_to_the_end(log, earlier.past_item) < high < 0.3

    train_bundle(log, tmp_path / "measured", test_from=test_from, family="logistic")
    bundle = load_bundle(tmp_path / "measured")
    line = f"loss_given_default = {run_off.loss_given_default}"
    guessed = bundle.files["policy.toml"].decode().replace(line, "loss_given_default = 0.6")
    (tmp_path / "guessed").mkdir()
    write_bundle(tmp_path / "guessed", guessed, (bundle.model.manifest, bundle.model.onnx))
    plan = Plan(test_from, date(2025, 5, 31), (tmp_path / "guessed", tmp_path / "measured"))
    realised = run_backtest(LogFile(log), plan, tmp_path / "out").realised_minor
    assert realised["bundle_2"] > realised["bundle_1"]

"""On a synthetic bank, where what a returned item would have done is known."""

import csv
from datetime import date

import pytest

from paynopay_contracts.policy import Calendar
from paynopay_engine.policy.calendar import BusinessCalendar, day_number
from paynopay_training.dataset.labels import Labeller
from paynopay_training.dataset.rows import LogReader
from paynopay_training.evaluation.backtest import spool
from paynopay_training.evaluation.backtest.plan import Plan
from paynopay_training.evaluation.backtest.run import run_backtest
from paynopay_training.evaluation.backtest.sources import LogFile
from paynopay_training.simulator.bank import SyntheticBank
from paynopay_training.simulator.truth import read_truth, truth_path
from tests.bank import line, untidy_events, with_model
from tests.training.evaluation.backtest.past import FEE, PAYING, RETURNING

pytestmark = pytest.mark.slow

BANK = SyntheticBank(accounts=120, days=330, seed=3)
FIRST = date(2024, 6, 1)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("bank") / "bank.jsonl"
    BANK.write(path)
    return path


@pytest.fixture(scope="module")
def extremes(log):
    """Paying all against returning all, so that the file of disagreements lists every item."""
    limited = PAYING + FEE + "[limits]\nmax_overdraft_minor = 700_00"
    texts = {"pay": PAYING + FEE, "return": RETURNING + FEE, "limit": limited}
    for name, text in texts.items():
        log.with_name(name).write_text(text)
    plan = Plan(FIRST, BANK.last_day, policies=tuple(map(log.with_name, texts)))
    summary = run_backtest(LogFile(log), plan, log.with_name("out"))
    with (log.with_name("out") / "disagreements.csv").open() as file:
        return summary, list(csv.DictReader(file))


def test_the_truth_lies_inside_the_bounds(log, extremes):
    (summary, items), truth = extremes, read_truth(truth_path(log))
    assert summary.items["unobserved"] > 20

    def true_value_minor(strategy):
        total = 0
        for item in items:
            key = item["account_id"], item["item_id"], int(item["presentment"])
            returned = item["outcome"] == "unobserved"
            cured = truth[key] if returned else item["outcome"] == "cured"
            assert cured is not None
            overdraft = int(item["added_overdraft_minor"])
            if not returned if strategy == "bank" else item[f"{strategy}_action"] == "pay":
                total += 10_00 + overdraft / 100 if cured else -overdraft / 2
            else:
                total -= 5_00 * cured
        return total

    for strategy in ("policy_1", "policy_2", "policy_3", "bank"):
        low, high = summary.results[strategy].bounds_minor
        assert low < true_value_minor(strategy) < high
    low, high = summary.results["policy_3"].against["bank"].bounds_minor
    assert low < true_value_minor("policy_3") - true_value_minor("bank") < high


def test_labels_agree_with_those_of_training(log, extremes):
    summary, _ = extremes
    rows = LogReader(log, BusinessCalendar(Calendar()), {"EUR"}).history().rows
    period = rows[rows.day >= day_number(FIRST)]
    for label in ("cured", "not_cured", "unobserved", "immature"):
        assert summary.items[label] == (period.label == label).sum() > 0


def test_the_same_input_gives_the_same_bytes_with_any_processes_and_batches(
    log, tmp_path, monkeypatch
):
    untidy = tmp_path / "untidy.jsonl"
    rubbish = b"".join(line(event) + b"\n" for event in untidy_events(1, 1_500))
    untidy.write_bytes(log.read_bytes() + rubbish)
    capped = RETURNING + FEE + '[[cap]]\nid = "few"\nper = "month"\nmax_count = 2'
    with_model(tmp_path / "bundle", capped, {"shortfall_minor": -1e-4}, 5.0)
    plan = Plan(FIRST, date(2025, 5, 1), (tmp_path / "bundle",))

    def files(name, processes):
        summary = run_backtest(LogFile(untidy), plan, tmp_path / name, processes=processes)
        assert summary.rejects
        assert summary.disagreements
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    sharded = files("two", 2)
    monkeypatch.setattr(spool, "BATCH_SIZE", 37)
    assert sorted(sharded) == ["disagreements.csv", "items.csv", "report.html", "summary.json"]
    assert files("one", 1) == sharded


@pytest.mark.usefixtures("no_report")
def test_items_are_let_go_as_their_windows_end(log, extremes, tmp_path, monkeypatch):
    held, finish = [], Labeller.finish

    def count_then_finish(labeller):
        waiting = [w for account in labeller._accounts.values() for w in account.windows]
        held.extend([*labeller.windows, *labeller._unposted.values(), *waiting])
        finish(labeller)

    monkeypatch.setattr(Labeller, "finish", count_then_finish)
    plan = Plan(BANK.start, date(2024, 7, 1), policies=(log.with_name("pay"),))
    summary = run_backtest(LogFile(log), plan, tmp_path / "out")
    assert summary.items["unobserved"] > 10
    assert held == []

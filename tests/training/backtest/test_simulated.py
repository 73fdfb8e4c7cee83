"""On a synthetic bank, where what a returned item would have done is known."""

from collections import Counter
from dataclasses import astuple
from datetime import date

import pytest

from paynopay_engine.policy.calendar import day_number
from paynopay_training.backtest.plan import Plan
from paynopay_training.backtest.run import run_backtest
from paynopay_training.items import buckets
from paynopay_training.items.crew import Machines
from paynopay_training.items.replay import outcome
from paynopay_training.items.replay.limits import realised_by_ledger, time_before
from paynopay_training.items.replay.run import replayed
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.sources import LogFile
from paynopay_training.items.strategies import Limit, up_to
from paynopay_training.simulator.bank import SyntheticBank
from tests.bank import line, rules_only, untidy_events, with_model
from tests.training.backtest.past import FEE, RETURNING
from tests.training.closed_loop import TARIFF, books, limited, obeying
from tests.training.overdrafts import history_in

pytestmark = pytest.mark.slow

BANK = SyntheticBank(accounts=100, days=330, seed=3, population="weekly")
FIRST = date(2024, 6, 1)


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    path = tmp_path_factory.mktemp("bank") / "bank.jsonl"
    BANK.write(path)
    return path


@pytest.fixture(scope="module")
def summary(log):
    log.with_name("policy").write_text(limited(None))
    plan = Plan(FIRST, BANK.last_day, policies=(log.with_name("policy"),))
    return run_backtest(LogFile(log), plan, log.with_name("out"))


def assert_as_the_books_show(realised, bank):
    money = sum(books(bank, FIRST, bank.last_day).values(), Counter())
    assert money["written_off"] > 0
    assert (realised.fees_minor, realised.written_off_minor, realised.open_minor) == (
        money["fees"],
        money["written_off"],
        money["open"],
    )
    # The books lack the interest that is not posted yet: at most a month's on the closing debts.
    unposted = realised.interest_minor - money["interest"] + money["funding"]
    assert 0 <= unposted <= 0.18 / 12 * (money["open"] + money["written_off"])


def test_replaying_the_bank_s_own_decisions_gives_its_own_books(summary):
    assert_as_the_books_show(summary.results["bank"].realised, BANK)


def test_replaying_a_model_on_a_bank_that_obeyed_it_gives_that_bank_s_books(tmp_path):
    """So the replay's features, reservations and fees are those that the engine had live."""
    weights = {"days_overdrawn_30d": -0.1, "returns_3m": -0.2, "open_items_today": 0.5}
    bundle = with_model(tmp_path / "bundle", f'currency = "EUR"\n{TARIFF}', weights, 3)
    bank = obeying(BANK, bundle, FIRST)
    bank.write(tmp_path / "log")
    plan = Plan(FIRST, BANK.last_day, (tmp_path / "bundle",))
    results = run_backtest(LogFile(tmp_path / "log"), plan, tmp_path / "out").results
    assert results["bundle"].realised.returned > 30
    assert results["bundle"].realised.against["bank"].gain_minor == 0
    assert_as_the_books_show(results["bundle"].realised, bank)


def test_the_search_for_limits_counts_as_the_engine_does(log):
    bundle, past = rules_only(limited(0)), history_in(log).past
    setting = Setting.of(bundle, past.last_day)
    earlier = time_before(past, setting, past.last_day)
    limits = [Limit(100_00), Limit(None, 35), Limit(700_00, None, 10), Limit(None, 150, 20)]
    strategies = {str(astuple(limit)): up_to(bundle, limit) for limit in limits}
    then = Setting.of(bundle, earlier.period[-1])
    ((lines, _),) = past.each(
        "",
        lambda part: replayed(*then.tables(part), then, earlier.habits, earlier.period, strategies),
    )
    by_engine = lines.group_by("strategy").agg(**outcome.sums()).sort("strategy")
    by_ledger = realised_by_ledger(setting, earlier, limits).drop("strategy")
    assert by_ledger.rows() == by_engine.select(by_ledger.columns).rows()
    assert by_ledger["realised_minor"].n_unique() == len(limits)


def test_labels_agree_with_those_of_training(log, summary):
    rows = history_in(log).rows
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
        summary = run_backtest(LogFile(untidy), plan, tmp_path / name, Machines(processes))
        assert summary.rejects
        assert summary.disagreements
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    sharded = files("two", 2)
    monkeypatch.setattr(buckets, "PART_EVENTS", 9_000)
    assert len(sharded) == 6
    assert files("one", 1) == sharded

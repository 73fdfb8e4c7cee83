"""Every figure here is worked out by hand."""

import json

import pytest

from paynopay_contracts.decisions import encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_training.backtest.plan import Plan
from paynopay_training.backtest.run import run_backtest
from paynopay_training.items.crew import Machines
from paynopay_training.items.sources import LogFile
from paynopay_training.outcomes.report import write_outcomes
from paynopay_training.outcomes.sources import Files
from tests.bank import run, told_the_chance, write_events
from tests.training.backtest.past import FEE, RETURNING, item, on, the_end
from tests.training.reports.pages import opening_of, text_of

SECRET = "<a tiny group>"


def group(name, accounts, doubted):
    """All are cured. The model doubts the first few, and so returns their items."""
    return [
        event
        for n in range(accounts)
        for attributes in [{"origin": name, "age": 20 + n % 40, "coin": n % 2 == 0}]
        for event in item(
            f"{name}{n}", 100_00, 0, "cured", p=0.5 if n < doubted else 0.99, attributes=attributes
        )
    ]


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bank")
    events = [
        *group("north", 120, 24),
        *group("<b>south", 80, 64),
        *group(SECRET, 29, 0),
        *the_end(),
    ]
    return (
        write_events(folder / "log", events),
        told_the_chance(folder / "b", RETURNING + FEE),
        events,
    )


def backtest(bank, folder, *by, processes=None):
    plan = Plan(on(0), on(60), (bank[0].with_name("b"),), by=by)
    return run_backtest(LogFile(bank[0]), plan, folder, Machines(processes)).fairness["bundle"]


@pytest.fixture(scope="module")
def found(bank):
    return backtest(bank, bank[0].with_name("out"), "origin", "age", "coin")


def test_each_group_has_its_rates_with_intervals_and_its_ratios_to_the_largest(found):
    origin = found["origin"]
    south = origin.groups["<b>south"]
    assert (origin.reference, south.accounts) == ("north", 80)
    assert {name: rate.value for name, rate in south.rates.items()} == {
        "return_rate": 0.8,
        "good_returned_rate": 0.8,
        "fees_per_account_minor": 2_00,
        "predicted_cure": 0.598,
        "cure_rate": 1,
        "calibration_gap": 0.402,
    }
    assert [ratio.value for ratio in south.ratios.values()] == [4, 4, 0.25]
    assert south.rates["return_rate"].interval == pytest.approx((0.71, 0.88), abs=0.02)
    assert 2.5 < south.ratios["return_rate"].interval[0] < 4


def test_a_gap_is_said_in_words_and_called_clear_only_beyond_chance(found, bank):
    assert (
        "Good items were returned 4.0 times as often where origin is <b>south as where it is north:"
        " 80.0% against 20.0%, which is unlikely to be chance. The model made all those returns."
    ) in text_of((bank[0].with_name("out") / "report.html").read_text())
    assert not found["coin"].disparity.is_clear


def test_a_gap_that_the_limit_makes_is_not_put_down_to_the_model(tmp_path):
    events = [
        event
        for name, accounts, large in (("north", 60, 54), ("south", 40, 4))
        for n in range(accounts)
        for amount in [400_00 if n < large else 100_00]
        for event in item(f"{name}{n}", amount, 0, "cured", p=0.99, attributes={"origin": name})
    ]
    told_the_chance(tmp_path / "b", RETURNING + FEE + "[limits]\nmax_overdraft_minor = 150_00")
    log = write_events(tmp_path / "log", [*events, *the_end()])
    said = backtest([log], tmp_path / "out", "origin")["origin"].disparity.in_words("origin")
    # The largest group fares worst, so the table's ratio is 0.11.
    assert "9.0 times as often where origin is north" in said
    assert said.endswith("The overdraft limit made all those returns.")


def test_a_small_group_is_named_nowhere_and_the_bank_s_text_stays_text(found, bank):
    assert found["origin"].small_groups == 1
    page, summary = (
        (bank[0].with_name("out") / name).read_text() for name in ("report.html", "summary.json")
    )
    assert "a tiny group" not in page + summary
    assert "&lt;b&gt;south" in page
    assert json.loads(summary)["fairness"]["bundle"]["origin"]["is_input"] is False


def test_an_input_that_gives_a_group_away_is_named_and_one_that_does_not_is_not(found):
    ((proxy,), none) = found["origin"].proxies, found["coin"].proxies
    assert (proxy.input, none) == ("attributes.odds", [])
    assert proxy.auc > 0.75


def test_a_number_is_cut_into_quarters_and_a_flag_is_not(found):
    assert list(found["age"].groups) == [
        "up to 29",
        "over 29, up to 39",
        "over 39, up to 48",
        "over 48",
    ]
    assert list(found["coin"].groups) == ["false", "true"]


@pytest.mark.slow
def test_the_number_of_processes_never_shows(found, bank, tmp_path):
    assert backtest(bank, tmp_path / "out", "origin", "age", "coin", processes=2) == found


def test_a_mistyped_attribute_is_an_error(bank, tmp_path):
    with pytest.raises(PaynopayError, match=r"--by orign: none of the items has.*origin"):
        backtest(bank, tmp_path / "out", "orign")


def test_monitor_counts_good_items_by_the_model_s_chances(bank, tmp_path):
    log, bundle, events = bank
    decisions = write_events(tmp_path / "d", map(encode_output, run(events, bundle).decisions))
    summary = write_outcomes(
        Files(log, decisions), BundleRegistry(None, bundle), tmp_path / "out", 6, ["origin"]
    )
    origin = summary.currencies["EUR"].fairness["origin"]
    rates = origin.groups["<b>south"].rates
    assert rates["return_rate"].value == 0.8
    assert rates["good_returned_rate"].value == pytest.approx(32 / (32 + 16 * 0.99), abs=1e-6)
    # Only 16 of the south's accounts were paid, and so have an outcome.
    assert rates["calibration_gap"] is None
    assert origin.groups["north"].rates["calibration_gap"].value == 0.01
    assert origin.proxies[0].input == "attributes.odds"
    said = opening_of((tmp_path / "out" / "report.html").read_text())
    assert said.startswith("Look into the gap in returns by origin.")
    assert "6.0 times as often where origin is <b>south as where it is north, mostly by" in said


def test_monitor_leaves_the_training_period_out_of_fairness(bank, tmp_path):
    learnt_from = [
        event
        for n in range(120)
        for event in item(f"old{n}", 100_00, 0, "cured", -1_600, attributes={"origin": "north"})
    ]
    events, bundle = [*learnt_from, *bank[2]], bank[1]
    log = write_events(tmp_path / "log", events)
    decisions = write_events(tmp_path / "d", map(encode_output, run(events, bundle).decisions))
    summary = write_outcomes(
        Files(log, decisions), BundleRegistry(None, bundle), tmp_path / "out", 6, ["origin"]
    )
    north = summary.currencies["EUR"].fairness["origin"].groups["north"]
    assert (north.items, north.rates["return_rate"].value) == (120, 0.2)
    assert "Fairness by origin, after training" in (tmp_path / "out" / "report.html").read_text()

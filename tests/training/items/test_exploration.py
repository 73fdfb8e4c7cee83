from datetime import date

import polars as pl
import pytest

from paynopay_contracts.decisions import encode_output
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_training.items.exploration import DRAW, draw_of, exploration_of
from paynopay_training.items.losses import measure
from paynopay_training.items.run_off import run_off_of
from paynopay_training.items.valuation import item_economics
from paynopay_training.outcomes.report import write_outcomes
from paynopay_training.outcomes.sources import Files
from paynopay_training.simulator.bank import SyntheticBank
from paynopay_training.simulator.truth import read_truth, truth_path
from paynopay_training.train import train_bundle
from tests.bank import (
    chance,
    closed,
    posting,
    request,
    run,
    told_the_chance,
    with_model,
    write_events,
)
from tests.training.backtest.past import FEE, RETURNING, on, the_end
from tests.training.overdrafts import history_of

EXPLORING = RETURNING + FEE + "[explore]\nshare = 0.25\nmax_amount_minor = 100_00\n"


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    """A synthetic bank that does as it is told. Half of its items would be cured.

    Those are 9 in 10 of the items that the model pays, and 1 in 10 of those that it returns.
    """
    folder = tmp_path_factory.mktemp("bank")
    bundle, asked = told_the_chance(folder / "bundle", EXPLORING), []
    for n in range(2_000):
        told = chance(0.99 if n % 2 else 0.2)
        asked.append(request("i", 100_00, 0, n // 5, account=f"A{n}", attributes=told))
    decisions, events = run(asked, bundle).decisions, the_end(450)
    for n, decision in enumerate(decisions):
        own, day = {"account": f"A{n}"}, n // 5
        if decision.action == "return":
            events += asked[n], closed("i", day, **own)
            continue
        events += asked[n], posting("paid", -100_00, -100_00, day, item_id="i", **own)
        if (n // 2 % 10 > 0) == bool(n % 2):
            events.append(posting("in", 100_00, 0, day + 10, **own))
    log = write_events(folder / "log.jsonl", events)
    return bundle, Files(log, write_events(folder / "decisions", map(encode_output, decisions)))


def test_monitor_weights_explored_items_and_reports_their_cost(bank, tmp_path):
    bundle, files = bank
    summary = write_outcomes(files, BundleRegistry(None, bundle), tmp_path / "out", 6)
    total, found = summary.currencies["EUR"].total, summary.currencies["EUR"].exploration
    assert total.fates["cured"] / total.scored.items > 0.7
    assert total.scored.realised_cure == pytest.approx(0.5, abs=0.03)
    assert (found.returns, found.predicted_cure) == (1_000, pytest.approx(0.2))
    assert found.cure_interval[0] < 0.1 < found.cure_interval[1]
    cured = round(found.cure_rate * found.paid)
    assert found.cost_minor == (found.paid - cured) * 50_00 - cured * 1_00
    assert f"Exploring paid {found.paid} of 1,000" in (tmp_path / "out" / "report.html").read_text()


@pytest.mark.slow
def test_train_weights_them_too(bank, tmp_path):
    """The attribute that chose the returns is hidden, so only the weights can right the model."""
    _, files = bank
    log = tmp_path / "log.jsonl"
    log.write_text(files.events_file.read_text().replace('"attributes"', '"hidden"'))

    def train(**options):
        return train_bundle(log, tmp_path / "b", test_from=on(300), family="logistic", **options)

    assert train().test.mean_probability > 0.68
    metrics = train(decisions=files.decisions_file)
    assert metrics.test.mean_probability == pytest.approx(0.5, abs=0.08)
    assert metrics.exploration.returns == 1_000
    with pytest.raises(PaynopayError, match="has no decision on any"):
        train(decisions=write_events(tmp_path / "none", []))


@pytest.mark.slow
def test_the_estimate_agrees_with_the_simulator_s_truth(tmp_path):
    log = tmp_path / "bank.jsonl"
    SyntheticBank(accounts=500, days=330, seed=2, start=date(2024, 1, 1)).write(log)
    events, truth = log.read_bytes().splitlines(), read_truth(truth_path(log))
    explore = "[explore]\nshare = 0.1\nmax_amount_minor = 10_000_00\n"
    firms = "[[scope]]\nid = 'f'\nsegment = 'firm'\nexplore.share = 0.4\n"
    bundle = with_model(
        tmp_path / "b", RETURNING + explore + firms, {"days_overdrawn_now": -0.1}, 2
    )
    draws = {one.source_offset + 1: draw_of(one) for one in run(events, bundle).decisions}
    history = history_of(tmp_path, events)
    rows, last_day = history.rows, history.past.last_day
    drawn = pl.DataFrame([draws[line] or [None] * 3 for line in rows.line], DRAW, orient="row")
    keys = rows.frame.select("account_id", "item_id", "presentment").rows()
    would = pl.Series([truth.get(key) for key in keys])
    cured = pl.when(pl.Series(rows.has_outcome)).then(pl.Series(rows.cured)).otherwise(would)
    run_off = run_off_of(rows.frame.hstack(item_economics(bundle.policy, rows)), last_day)
    items = run_off.items.hstack(drawn).with_columns(cured=cured).drop_nulls(["chance", "cured"])
    # Only an item that chance paid shows its outcome.
    label = pl.when("cured").then(pl.lit("cured")).otherwise(pl.lit("not_cured"))
    found = exploration_of(items.with_columns(label=label), measure(run_off, last_day))
    rate, seen = items["cured"].mean(), items.drop_nulls("posted")["cured"].mean()
    assert found.cure_interval[0] < rate < found.cure_interval[1]
    assert abs(found.cure_rate - rate) < abs(seen - rate)

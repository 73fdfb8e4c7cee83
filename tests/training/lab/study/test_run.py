import json
import re
from datetime import date, timedelta

import numpy as np
import pytest
import typer
from typer.testing import CliRunner

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import Calibration, Feature
from paynopay_engine.model.columns import Columns
from paynopay_training.backtest.plan import Plan
from paynopay_training.backtest.run import run_backtest
from paynopay_training.cli.study import study as command
from paynopay_training.items.matrix_policy import matrix_policy
from paynopay_training.items.sources import LogFile
from paynopay_training.items.strategies import Limit
from paynopay_training.lab.study.grid import Fitted, Grid
from paynopay_training.lab.study.items import price_items
from paynopay_training.lab.study.protocol import Round, choose_winner
from paynopay_training.lab.study.run import run_study
from paynopay_training.models.gate import ExportError
from tests.bank import paynopay, rules_only, write_events
from tests.training.overdrafts import TEST_FROM, history_of, overdrafts

pytestmark = pytest.mark.slow

SMALL = Grid("small", (5,), (10,))
POLICY = 'currency = "EUR"\n[[fee]]\nid = "paid"\non = "pay"\namount_minor = 10_00\n'
EVENTS = overdrafts(40, synthetic=True, floor_minor=150_00)


def study(folder, events=EVENTS, **options):
    (policy := folder / "policy.toml").write_text(POLICY)
    log = write_events(folder / "log.jsonl", events)
    options = {"policy": policy, "test_from": TEST_FROM, "grid": SMALL, "use": ["risk"]} | options
    return run_study(log, folder / "study", **options)


def files_in(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    folder = tmp_path_factory.mktemp("done")
    return folder, study(folder)


def test_decide_with_the_bundle_makes_the_choices_that_were_counted(done, tmp_path):
    folder, summary = done
    printed = paynopay("decide", folder / "log.jsonl", "--bundle", folder / "study/bundle").stdout
    decisions = {one["source_offset"]: one for one in map(json.loads, printed.splitlines())}
    rows = history_of(tmp_path, EVENTS).rows
    tested = [
        (decisions[line]["action"] == "pay", cured)
        for line, cured in zip(
            rows.line[rows.has_outcome], rows[rows.has_outcome].cured, strict=True
        )
        if date.fromisoformat(decisions[line]["time"][:10]) >= TEST_FROM
    ]
    score = summary.winning.out_of_time
    assert len(tested) == score.paid + score.returned
    assert 0 < sum(paid for paid, _ in tested) == score.paid < len(tested)
    assert sum(paid != cured for paid, cured in tested) == round(score.error * len(tested))


def test_the_winner_has_the_most_net_value_on_validation(done):
    _, summary = done
    results = [one for variants in summary.results.values() for one in variants.values()]
    best = max(one.validation.net_value_minor for one in results)
    assert summary.winning.validation.net_value_minor == best


def test_other_outcomes_in_the_test_period_change_nothing_in_the_bundle(
    done, tmp_path, monkeypatch
):
    monkeypatch.setattr("paynopay_training.lab.study.run.render_report", lambda _: "")
    _, summary = done
    late = str(TEST_FROM + timedelta(20))
    unpaid = [
        event | {"available_minor": -1}
        if event["time"] > late and event.get("posting_id", "").startswith("in")
        else event
        for event in EVENTS
    ]
    other = study(tmp_path, unpaid)
    assert other.test.cure_rate < summary.test.cure_rate - 0.2
    assert other.winner.bundle_id == summary.winner.bundle_id


@pytest.mark.parametrize(("underrated", "keeps_default"), [(2, True), (15, True), (200, False)])
def test_the_default_is_kept_unless_another_variant_is_clearly_better(
    tmp_path, underrated, keeps_default
):
    """The default returns the cured items that the model underrates, and a cut-off pays them."""
    rows, columns = history_of(tmp_path, overdrafts()).rows, Columns([Feature(key="month")])
    items = price_items(rows, columns, rules_only(POLICY).policy)
    scores, validation = np.where(items.cured, 0.999, 0.001), Round(items)
    scores[np.flatnonzero(items.cured & items.scored)[:underrated]] = 0.51
    validation.add(Fitted("m", "tree", None, scores, scores), items, Calibration())
    net = {one.variant: score.net_value_minor for one, score in validation.scores.items()}
    assert net["V0"] > net["Default"]
    assert (choose_winner(validation).variant == "Default") == keeps_default


def test_the_winner_s_money_is_a_backtest_s_even_under_a_cap(tmp_path):
    capped = tmp_path / "capped.toml"
    capped.write_text(POLICY + '[[cap]]\nid = "c"\nper = "year"\nmax_count = 2\n')
    winner = study(tmp_path, policy=capped).winner
    capped.write_text(matrix_policy(capped.read_text(), Limit(winner.fixed_limit_minor)))
    plan = Plan(TEST_FROM, TEST_FROM + timedelta(200), (tmp_path / "study/bundle",), (capped,))
    net_minor = run_backtest(
        LogFile(tmp_path / "log.jsonl"), plan, tmp_path / "out"
    ).net_value_minor
    assert winner.net_value_minor == net_minor["bundle"]
    assert winner.over_fixed_limit_minor == net_minor["bundle"] - net_minor["policy"]
    assert plan.panel.first.trained_metrics


def test_the_same_input_gives_the_same_bytes(done, tmp_path):
    study(tmp_path)
    assert files_in(tmp_path / "study") == files_in(done[0] / "study")


def test_the_report_stands_alone_and_says_what_its_data_and_rules_are(done):
    page = (done[0] / "study/report.html").read_text("utf-8")
    for words in ("Synthetic data", "A floor of EUR\N{NO-BREAK SPACE}150.00", "Reconstruction"):
        assert words in page
    assert not re.search(r'<script|(src|href)="(?!#|data:)|\b(nan|None)\b', page)


def test_the_command_needs_only_a_log_of_a_few_hundred_items(tmp_path, monkeypatch):
    monkeypatch.setattr("paynopay_training.lab.study.grid.QUICK", SMALL)
    (app := typer.Typer()).command()(command)
    log = write_events(tmp_path / "log.jsonl", overdrafts(25, synthetic=True))
    ran = CliRunner().invoke(app, [str(log), "-o", str(tmp_path / "study")], catch_exceptions=False)
    summary = json.loads((tmp_path / "study/summary.json").read_bytes())
    assert "synthetic data" in ran.stdout
    assert "Invented tariff" in ran.stderr
    assert [len(variants) for variants in summary["results"].values()] == [9] * 4
    assert len(summary["results"]["Tree, 1 SE"]["V4"]["random"]["error"]["values"]) == 10
    outcomes = summary["labels"]["cured"] + summary["labels"]["not_cured"]
    assert summary["test"]["rows"] == pytest.approx(outcomes / 4, abs=3)


@pytest.mark.parametrize("events", [overdrafts(2), overdrafts(20, cured=True)])
def test_too_few_items_are_explained_and_leave_nothing(events, tmp_path):
    with pytest.raises(PaynopayError, match=r"too few items for a study: \d+ cured and \d+ not"):
        study(tmp_path, events, test_from=None)
    assert {path.name for path in tmp_path.iterdir()} == {"log.jsonl", "policy.toml"}


def test_a_winner_that_fails_the_export_gate_leaves_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr("paynopay_training.models.gate.TOLERANCE", -1)
    with pytest.raises(ExportError):
        study(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {"log.jsonl", "policy.toml"}


def test_another_commands_results_are_not_written_over(tmp_path):
    (tmp_path / "study").mkdir()
    (tmp_path / "study/summary.json").write_text("{}")
    with pytest.raises(PaynopayError, match="choose a new or empty folder"):
        study(tmp_path)

import json
import re
import tomllib
from dataclasses import replace
from datetime import date, timedelta
from hashlib import sha256
from html import unescape
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score
from sklearn.pipeline import make_pipeline

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import load_bundle, load_rules_only
from paynopay_engine.features.catalogue import COLUMN
from paynopay_training.backtest.plan import Plan
from paynopay_training.backtest.run import run_backtest
from paynopay_training.items.matrix_policy import MATRIX_FILE
from paynopay_training.items.sources import LogFile
from paynopay_training.models.export import trees
from paynopay_training.models.families import FAMILIES
from paynopay_training.simulator.bank import SyntheticBank
from paynopay_training.train import train_bundle
from paynopay_training.train.checks import checks_of, conclusion_of, warnings_about
from paynopay_training.train.metrics import Metrics
from paynopay_training.train.options import Options
from paynopay_training.train.own_model import OwnModel
from paynopay_training.train.split import split_by_time
from tests.bank import paynopay, run, update, write_events
from tests.training.backtest.past import item, on, the_end
from tests.training.overdrafts import MARKUP, TEST_FROM, history_in, history_of, overdrafts
from tests.training.reports.pages import opening_of

POLICY = """# The bank's own.
currency = "EUR"
min_history_days = 0
use_attributes = ["risk", "segment", "name", "<script>alert('x')</script> $a^$"]
limits.max_overdraft_minor = 250_00
fee = [{id = "paid", on = "pay", amount_minor = 10_00}]
"""


def files(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def train(folder, events, policy=POLICY, **options):
    (folder / "policy.toml").write_text(policy)
    log = write_events(folder / "log.jsonl", events)
    options = {"test_from": TEST_FROM, "policy": folder / "policy.toml"} | options
    return train_bundle(log, folder / "bundle", **options)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder, events = tmp_path_factory.mktemp("trained"), overdrafts()
    train(folder, events)
    written = files(folder / "bundle")
    return SimpleNamespace(
        events=events,
        files=written,
        bundle=load_bundle(folder / "bundle"),
        metrics=json.loads(written["metrics.json"]),
        report=written["report.html"].decode(),
        split=split_by_time(history_of(folder, events), TEST_FROM),
    )


def test_a_few_hundred_rows_give_a_bundle_of_the_best_family(trained):
    metrics = trained.metrics
    assert sum(metrics["labels"].values()) == 480
    assert set(metrics["validation"]) == set(FAMILIES)
    losses = {
        name: t["log_loss"] for name, t in metrics["validation"].items() if t["wrong_way"] <= 0.05
    }
    assert metrics["family"] == trained.bundle.model.manifest.family == min(losses, key=losses.get)
    low, high = metrics["test"]["auc_interval"]
    assert 0.6 < low < metrics["test"]["auc"] < high
    assert metrics["bundle_id"] == trained.bundle.id
    assert trained.files["policy.toml"].decode().startswith(POLICY)


def test_the_manifest_names_the_converter(trained):
    assert json.loads(trained.files["manifest.json"])["libraries"]["skl2onnx"] == version(
        "skl2onnx"
    )


def test_the_figures_are_those_of_the_engines_own_decisions(trained):
    decided = {d.source_offset + 1: d for d in run(trained.events, trained.bundle).decisions}
    rows, figures = trained.split.test, trained.metrics["test"]
    decisions = [decided[line] for line in rows.line.tolist()]
    chances = [decision.probability for decision in decisions]
    assert (figures["rows"], figures["cure_rate"]) == (len(rows), round(rows.cured.mean(), 6))
    assert figures["auc"] == pytest.approx(roc_auc_score(rows.cured, chances), abs=1e-6)
    assert figures["brier"] == pytest.approx(brier_score_loss(rows.cured, chances), abs=1e-6)
    paid = np.mean([decision.action == "pay" for decision in decisions])
    assert 0 < trained.metrics["profit"]["model"]["paid_share"] == pytest.approx(paid)


def test_the_banks_attributes_and_item_types_are_features_but_names_are_not(trained):
    names = {feature.name for feature in trained.bundle.model.manifest.features}
    assert {"attributes.risk", "attributes.segment=firm", "item_type=cheque"} <= names
    assert not any(b"Customer" in content for content in trained.files.values())


def test_the_same_inputs_give_the_same_bytes(trained, tmp_path):
    train(tmp_path, trained.events)
    assert files(tmp_path / "bundle") == trained.files


def test_nothing_from_the_test_period_reaches_the_bundle(trained, tmp_path):
    def is_early(event):
        return event["time"] < str(TEST_FROM)

    others = [event for event in overdrafts(accounts=45) if not is_early(event)]
    news = [update(f"{TEST_FROM}T00:00:00Z", f"A{n}", new=n) for n in range(60)]
    metrics = train(tmp_path, [*filter(is_early, trained.events), *news, *others])
    assert metrics.test.rows != trained.metrics["test"]["rows"]
    assert metrics.bundle_id == trained.bundle.id
    assert trained.bundle.model.manifest.training.last_day < TEST_FROM


def test_the_report_is_one_page_with_every_chart_and_the_banks_text_escaped(trained):
    report = trained.report
    charts = re.findall(r'<svg [^>]*aria-label="([^"]+)"', report)
    assert charts == ["Profit curve", "Profit curve", "Run-off", "ROC curve", "Calibration"]
    assert re.search(r"Importance.*?<code>([^<]+)", report, re.DOTALL)[1] == "attributes.risk"
    assert f"{trained.metrics['test']['auc']:.3f}" in report
    assert not re.search(r'<script|//|src=|href="(?!#|data:)', report)
    assert MARKUP in unescape(report)
    assert "few rows" in report
    assert not re.search("synthetic|floor|starter", report, re.IGNORECASE)


@pytest.mark.slow
def test_the_command_says_what_the_data_and_the_policy_are(tmp_path):
    events = [b"{oops", *overdrafts(synthetic=True, floor_minor=150_00)]
    log, bundle = write_events(tmp_path / "log.jsonl", events), tmp_path / "bundle"
    done = paynopay("train", log, "--test-from", TEST_FROM, "--model", "tree", "-o", bundle)
    assert "(tree, synthetic data, floor EUR 150.00)" in done.stdout
    assert "1 invalid\n  line 1:" in done.stderr
    assert "starter policy" in done.stderr
    report = " ".join((bundle / "report.html").read_text(encoding="utf-8").split())
    for notice in ("Synthetic data", "A floor of EUR 150.00", "Starter policy", "Rejected lines"):
        assert notice in report
    training = load_bundle(bundle).model.manifest.training
    assert (training.synthetic, training.floor_minor) == (True, 150_00)
    policy = tomllib.loads((bundle / "policy.toml").read_text())
    assert (policy["currency"], policy["fallback"], policy.get("fee")) == ("EUR", "return", None)
    assert "max_overdraft_minor" in policy["limits"]
    assert "In its policy: a limit of" in done.stdout


def test_an_attribute_that_gives_the_outcome_away_draws_a_caution(tmp_path, capsys):
    events = overdrafts(accounts=19)
    rows = history_of(tmp_path, events).rows
    for line, cured in zip(rows.line, rows.cured.tolist(), strict=True):
        events[line - 1]["attributes"] = {"repaid": cured}
    train(tmp_path, events, POLICY.replace('"name"', '"repaid"'), family="tree")
    notes = capsys.readouterr().err
    assert re.search("Almost perfect. .* Check that no attribute", notes)
    assert "Few accounts. The test covers 19, and needs 20" in notes


def test_the_help_names_every_family():
    text = paynopay("train", "--help").stdout
    assert all(name in text for name in FAMILIES)


def test_a_refused_graph_leaves_no_bundle(monkeypatch, trained, tmp_path):
    monkeypatch.setattr(trees, "round_down", np.float32)
    with pytest.raises(PaynopayError, match="graph was refused"):
        train(tmp_path, trained.events, family="boosting")
    assert set(files(tmp_path)) == {"log.jsonl", "policy.toml"}


def test_a_failed_run_leaves_the_earlier_bundle_as_it_was(trained, tmp_path):
    (tmp_path / "bundle").mkdir()
    for name, content in trained.files.items():
        (tmp_path / "bundle" / name).write_bytes(content)
    with pytest.raises(PaynopayError, match="the policy has no terms for EUR"):
        train(tmp_path, trained.events, policy='currency = "USD"')
    assert files(tmp_path / "bundle") == trained.files


def test_a_bundle_carries_what_drift_is_measured_against(trained):
    expected = json.loads(trained.files["manifest.json"])["distributions"]
    assert len(expected) == 11
    assert "probability" in expected
    assert "month" not in expected
    assert all(sum(one["shares"]) == pytest.approx(1, abs=1e-4) for one in expected.values())


def test_the_economics_come_from_the_replay_and_the_run_off(trained):
    found, economics = trained.metrics["economics"], trained.bundle.policy.definition.economics
    tried = found["realised_by_loss_rate_minor"]
    measured = found["run_off"]["loss_given_default"]
    lowest = min((rate for rate in tried if float(rate) >= measured), key=float)
    assert tried[str(economics.loss_given_default)] > tried[lowest]
    assert economics.total_loss_days == 120 - 31  # the assumed write-off, less the window
    assert (
        trained.bundle.model.manifest.economics.loss_given_default >= economics.loss_given_default
    )
    assert economics.expected_days == trained.bundle.model.manifest.economics.expected_days == 5


def test_a_stated_loss_rate_stands_and_is_questioned(tmp_path, capsys):
    metrics = train(
        tmp_path, overdrafts(), POLICY + "economics.loss_given_default = 0.9", family="tree"
    )
    assert load_bundle(tmp_path / "bundle").policy.definition.economics.loss_given_default == 0.9
    assert metrics.economics.from_run_off == ["expected_days"]
    assert "The log does not bear out the loss rate" in capsys.readouterr().err


def test_an_attribute_that_was_not_named_changes_no_score(tmp_path, capsys):
    def told(sex):
        """It gives the outcome away, so any model that saw it would use it."""
        return [
            event | {"attributes": event["attributes"] | {"sex": sex(event["attributes"]["risk"])}}
            if "risk" in event.get("attributes", {})
            else event
            for event in overdrafts()
        ]

    def scores(events):
        return [one.probability for one in run(events, load_bundle(tmp_path / "bundle")).decisions]

    events, changed = told(lambda risk: "MF"[risk > 0.7]), told(lambda risk: "FM"[risk > 0.7])
    policy = 'currency = "EUR"\nmin_history_days = 0'
    metrics = train(tmp_path, events, policy, family="logistic", use=["segment"], by=["sex"])
    assert len(set(scores(events))) > 100
    assert scores(events) == scores(changed)
    assert metrics.attributes.used == ["segment"]
    assert "name, risk, sex. To use one" in capsys.readouterr().err
    assert "Fairness by sex" in (tmp_path / "bundle" / "report.html").read_text()

    train(tmp_path, events, policy, family="logistic", use=["sex"])
    assert scores(events) != scores(changed)
    assert "Inputs that look protected. The model decides by sex" in capsys.readouterr().err
    with pytest.raises(PaynopayError, match=r"attribute 'rissk'.*risk"):
        train(tmp_path, events, policy, use=["rissk"])


def test_the_report_is_a_validation_document_whose_command_makes_the_bundle_again(
    trained, tmp_path
):
    headings = re.findall(r"<h2>([^<:]+)", trained.report)
    wanted = [
        "Purpose",
        "Stability over time",
        "Inputs, and those left out",
        "Directions",
        "Limits",
    ]
    assert set(wanted) < set(headings)
    assert (
        sum(one["rows"] for one in trained.metrics["stability"]) == trained.metrics["test"]["rows"]
    )
    (tmp_path / "policy.toml").write_text(POLICY)
    log = write_events(tmp_path / "log.jsonl", trained.events)
    assert sha256(log.read_bytes()).hexdigest() in trained.report
    command = re.search(r"<code>paynopay (train [^<]+)", trained.report)[1]
    assert trained.bundle.id in paynopay(*command.split(), cwd=tmp_path).stdout


@pytest.mark.slow
def test_on_the_synthetic_bank_returned_items_never_raise_the_chance(tmp_path):
    log, test_from = tmp_path / "bank.jsonl", date(2024, 10, 1)
    SyntheticBank(accounts=300, days=400, seed=3).write(log)
    metrics = train_bundle(log, tmp_path / "bundle", test_from=test_from)
    assert metrics.validation["mlp"].wrong_way > 0.05
    assert metrics.raised.used
    assert metrics.test.rows == sum(one.rows for one in metrics.stability) < metrics.raised.rows
    model, rows = load_bundle(tmp_path / "bundle").model, history_in(log).rows
    usual = model.columns.extend(rows.engine_features, rows.item_type.tolist(), rows.attributes)
    worse = usual.copy()
    worse[:, [COLUMN["returns_3m"], COLUMN["returns_12m"]]] += 2
    worse[:, COLUMN["days_since_return"]] = 0
    assert (model.score(worse)[0] <= model.score(usual)[0]).all()


def test_a_model_that_expects_far_more_cures_than_come_draws_a_caution(trained):
    metrics, made = Metrics.model_validate(trained.metrics), Options(Path(), TEST_FROM)
    assert "Poorly calibrated" not in dict(warnings_about(metrics, made))
    metrics.test.mean_probability = metrics.test.cure_rate + 0.11
    assert "Poorly calibrated" in dict(warnings_about(metrics, made))


def test_the_report_opens_with_advice_and_then_every_check_with_the_failed_first(trained):
    metrics = Metrics.model_validate(trained.metrics)
    assert opening_of(trained.report) == str(conclusion_of(metrics))
    assert re.findall(r"<h2>([^<]+)", trained.report)[1] == "Checks"
    marks = re.findall(r">(Passed|Failed)<", trained.report)
    assert marks == sorted(marks)
    assert f"failed {marks.count('Failed')} of {len(marks)} checks" in opening_of(trained.report)


def test_drift_past_the_threshold_fails_a_check_that_the_opening_names(trained):
    def stability(index):
        metrics = Metrics.model_validate(trained.metrics)
        metrics.stability = [replace(one, indices={"risk": index}) for one in metrics.stability]
        (check,) = (one for one in checks_of(metrics) if one.subject == "Stability")
        return check.passed, "stability" in str(conclusion_of(metrics))

    assert (stability(0.25), stability(0.26)) == ((True, False), (False, True))


def test_the_report_marks_what_has_drifted_and_the_loss_rate_in_force(trained):
    (stretch,) = trained.metrics["stability"]
    chance, features = stretch["indices"]["probability"], dict(stretch["indices"], probability=0)
    moved = (chance > 0.25) + (max(features.values()) > 0.25)
    assert trained.report.count(">moved<") == moved > 0
    rate = trained.metrics["economics"]["loss_given_default"]
    assert re.findall(r'([\d.]+%) <span class="tag">current', trained.report) == [f"{rate:.1%}"]


def test_the_report_names_a_limit_that_makes_the_returns(tmp_path):
    train(
        tmp_path,
        overdrafts(),
        'currency = "EUR"\nlimits.max_overdraft_minor = 1',
        family="logistic",
    )
    page = (tmp_path / "bundle" / "report.html").read_text()
    assert opening_of(page).endswith("The overdraft limit decided all the returned items.")


def test_a_drift_that_the_final_fit_has_learnt_is_not_corrected_again(tmp_path):
    """Nine in ten were cured at first, and from the validation period on only half are."""
    events = [
        event
        for n in range(1_500)
        for day in [n // 5]
        for cured in [n // 7 % 10 < (9 if day < 150 else 5)]
        for event in item(f"A{n}", 100_00, 0, "cured" if cured else "unpaid", day)
    ]
    test_from, policy = on(250), 'currency = "EUR"\nmin_history_days = 0'
    model = OwnModel(make_pipeline(SimpleImputer(), LogisticRegression()), ["amount_minor"])
    metrics = train(tmp_path, events + the_end(340), policy, test_from=test_from, family=model)
    assert metrics.test.mean_probability == pytest.approx(0.5, abs=0.03)


def test_a_bundle_that_earns_less_than_the_matrix_says_so_and_offers_it(tmp_path, capsys):
    timid = POLICY + "economics.loss_given_default = 1.0\n"
    metrics = train(tmp_path, overdrafts(), timid, family="logistic")
    assert "A limit matrix earned more" in capsys.readouterr().err
    plan = Plan(
        TEST_FROM, TEST_FROM + timedelta(200), policies=(tmp_path / "bundle" / MATRIX_FILE,)
    )
    earned = run_backtest(LogFile(tmp_path / "log.jsonl"), plan, tmp_path / "out").realised_minor
    assert earned["policy"] == metrics.profit["limit_matrix"].realised_minor
    assert earned["policy"] > metrics.profit["model"].realised_minor


def test_no_limit_is_set_that_another_currency_would_lack(tmp_path):
    dollars = '{id = "dollars", currency = "USD", economics.wrong_return_cost_minor = 5}'
    policy = f'currency = "EUR"\nscope = [{dollars}]'
    assert train(tmp_path, overdrafts(), policy, family="logistic").limit_set is None
    matrix = load_rules_only(tmp_path / "bundle" / MATRIX_FILE).policy.definition
    assert (matrix.fallback, matrix.scope[0].fallback) == ("pay", "return")

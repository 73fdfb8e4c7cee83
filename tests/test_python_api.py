import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from skl2onnx import to_onnx
from sklearn.ensemble import (
    ExtraTreesClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from xgboost import XGBClassifier

import paynopay
from paynopay_engine.bundle.files import load_bundle
from paynopay_engine.model.scoring import Graph
from paynopay_training.cli.rows import rows as rows_command
from tests import bank
from tests.training.overdrafts import TEST_FROM, overdrafts

EVENTS, INPUTS = overdrafts(), ["attributes.risk", "days_overdrawn_30d"]


@pytest.fixture(scope="module")
def log(tmp_path_factory):
    return bank.write_events(tmp_path_factory.mktemp("log") / "log.jsonl", EVENTS)


@pytest.fixture(scope="module")
def rows(log):
    return paynopay.rows(log, test_from=TEST_FROM, use="risk")


@pytest.fixture
def train(log, tmp_path):
    return lambda model, **options: paynopay.train(
        log, tmp_path / "bundle", test_from=TEST_FROM, model=model, use="risk", **options
    )


def fitted(estimator, rows):
    training = rows.filter(period="training")
    return estimator.fit(training[INPUTS], training["cured"])


@pytest.mark.slow
def test_the_manual_s_example_runs(tmp_path):
    page = (Path(__file__).parents[1] / "docs/guides/python.md").read_text("utf-8")
    bank.paynopay(*re.search(r"paynopay (simulate .*?) +#", page)[1].split(), cwd=tmp_path)
    (code,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert float(re.search(r"AUC (\S+)", printed)[1]) > 0.6
    assert (
        json.loads((tmp_path / "backtest/summary.json").read_text())["candidates"]["bundle"][
            "family"
        ]
        == "own"
    )


def test_rows_are_those_that_train_uses_and_that_decisions_show(rows, train, tmp_path):
    metrics = train("tree")
    periods = dict(rows["period"].value_counts().iter_rows())
    assert (periods["training"], periods["test"]) == (
        metrics.split.training.rows,
        metrics.test.rows,
    )
    assert rows["cured"].null_count() == metrics.labels["immature"] + metrics.labels["unobserved"]
    names = paynopay.input_names(rows)
    assert tuple(names) == load_bundle(tmp_path / "bundle").model.columns.selected
    shown = [one.feature_values() for one in paynopay.decide(EVENTS, tmp_path / "bundle")]
    for name in ("shortfall_minor", "attributes.risk"):
        assert np.array_equal(rows[name], np.float32([one[name] for one in shown]))


def test_the_command_writes_the_same_rows(log, tmp_path):
    rows_command(log, tmp_path / "rows.parquet", use=["risk"])
    assert pl.read_parquet(tmp_path / "rows.parquet").equals(paynopay.rows(log, use="risk"))
    rows_command(log, tmp_path / "rows.csv")
    assert pl.read_csv(tmp_path / "rows.csv").height == 480
    with pytest.raises(paynopay.PaynopayError, match="must end in"):
        rows_command(log, tmp_path / "rows.xlsx")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("as_file", [False, True])
def test_a_fitted_model_scores_as_it_did_whatever_the_batch(rows, train, tmp_path, as_file):
    model = fitted(
        make_pipeline(SimpleImputer(), MLPClassifier((8,), "tanh", random_state=0)), rows
    )
    if as_file:
        graph = to_onnx(model, np.zeros((1, 2), np.float32))
        (tmp_path / "own.onnx").write_bytes(graph.SerializeToString())
    train(str(tmp_path / "own.onnx") if as_file else model, inputs=INPUTS if as_file else None)
    bundle = load_bundle(tmp_path / "bundle")
    scores = Graph(bundle.model.onnx).run(rows[INPUTS].to_numpy(order="c"))
    assert scores == pytest.approx(model.predict_proba(rows[INPUTS])[:, 1], abs=1e-5)
    assert bank.run(EVENTS[:1_200], bundle, 1).messages == bank.run(EVENTS[:1_200], bundle).messages
    assert "Fitted elsewhere" in (tmp_path / "bundle/report.html").read_text()


def test_own_trees_get_the_exact_export_and_drivers(train, tmp_path):
    train(HistGradientBoostingClassifier(max_iter=10), inputs=INPUTS)
    assert paynopay.decide(EVENTS, tmp_path / "bundle")[-1].drivers[0].code == "attributes.risk"


@pytest.mark.parametrize("is_fitted", [False, True])
@pytest.mark.parametrize("kind", [LGBMClassifier, XGBClassifier, CatBoostClassifier])
def test_a_booster_makes_a_bundle_with_drivers(rows, train, tmp_path, monkeypatch, kind, is_fitted):
    (here := tmp_path / "here").mkdir()
    model, training = kind(n_estimators=20, max_depth=3), rows.filter(period="training")
    monkeypatch.chdir(tmp_path if is_fitted else here)
    if is_fitted:
        table = pd.DataFrame(training[INPUTS].to_numpy(), columns=INPUTS)
        model.fit(table, training["cured"].to_numpy())
    metrics = train(model, inputs=None if is_fitted else INPUTS)
    bundled = load_bundle(tmp_path / "bundle").model
    assert (list(bundled.columns.selected), len(bundled.drivers)) == (INPUTS, 2)
    assert (metrics.test.auc > 0.7, list(here.iterdir())) == (True, [])


def test_a_model_of_default_is_told_that_its_score_is_inverted(rows, train):
    backwards = fitted(HistGradientBoostingClassifier(), rows.with_columns(~pl.col("cured")))
    with pytest.raises(paynopay.PaynopayError, match="inverted"):
        train(backwards)


@pytest.mark.parametrize("forest", [RandomForestClassifier, ExtraTreesClassifier])
def test_votes_that_round_to_over_one_are_no_reason_to_refuse(train, forest):
    model = make_pipeline(SimpleImputer(), forest(10, random_state=0))
    assert train(model, inputs=INPUTS).test.auc > 0.6


def test_a_fitted_model_is_never_fed_its_columns_in_another_order(rows, train):
    with pytest.raises(paynopay.PaynopayError, match="was fitted on"):
        train(fitted(HistGradientBoostingClassifier(max_iter=1), rows), inputs=INPUTS[::-1])


def test_a_file_that_gives_margins_is_refused(rows, train, tmp_path):
    model = fitted(make_pipeline(SimpleImputer(), LinearRegression()), rows)
    (tmp_path / "own.onnx").write_bytes(
        to_onnx(model, np.zeros((1, 2), np.float32)).SerializeToString()
    )
    with pytest.raises(paynopay.PaynopayError, match="graph was refused"):
        train(tmp_path / "own.onnx", inputs=INPUTS)


def test_the_gate_refuses_an_estimator_that_converts_wrongly(train, tmp_path):
    """skl2onnx sends every unknown to the right, and only a bare forest is corrected."""
    with pytest.raises(paynopay.PaynopayError, match="graph was refused"):
        train(make_pipeline(RandomForestClassifier(5, random_state=0)), inputs=INPUTS)
    assert not (tmp_path / "bundle").exists()


@pytest.mark.parametrize(
    ("model", "inputs", "words"),
    [
        (LogisticRegression(), INPUTS, "SimpleImputer"),
        (LinearRegression(), INPUTS, "must be a classifier"),
        (LogisticRegression(), ["cured"], "not among the inputs"),
        (LogisticRegression(), ["attributes.segment=firm"], "not among the inputs"),
        (LogisticRegression, INPUTS, "must be a classifier"),
        ("tree", INPUTS, "goes with your own"),
    ],
)
def test_a_model_that_cannot_work_is_told_why(train, model, inputs, words):
    with pytest.raises(paynopay.PaynopayError, match=words):
        train(model, inputs=inputs)


def test_a_file_that_is_no_graph_or_has_other_inputs_is_refused(rows, train, tmp_path):
    file = tmp_path / "own.onnx"
    model = fitted(make_pipeline(SimpleImputer(), LogisticRegression()), rows)
    for content in (b"text", to_onnx(model, np.zeros((1, 2), np.float32)).SerializeToString()):
        file.write_bytes(content)
        with pytest.raises(paynopay.PaynopayError, match=r"own\.onnx cannot be used"):
            train(file)


def test_a_rejected_event_is_never_passed_over_in_silence(tmp_path):
    (policy := tmp_path / "policy.toml").write_text(bank.POLICY)
    events, rejects = [{"type": "posting"}, "\n", bank.request("i", np.int64(1), 0)], []
    with pytest.raises(paynopay.PaynopayError, match="event 0 was rejected"):
        paynopay.decide(events, policy)
    assert len(paynopay.decide(events, policy, on_reject=rejects.append)) == len(rejects) == 1


def test_deciding_loads_no_training_library_and_every_public_name_is_still_there(tmp_path):
    (policy := tmp_path / "policy.toml").write_text('currency = "EUR"')
    program = (
        f"import sys, paynopay; paynopay.decide([], {str(policy)!r});"
        " print({'sklearn', 'polars'} & sys.modules.keys())"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
    assert [getattr(paynopay, name).__name__ for name in paynopay.__all__] == paynopay.__all__
    assert not hasattr(paynopay, "Plan")

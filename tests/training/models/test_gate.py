"""Each known way for an export to go silently wrong, made on purpose and refused."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from paynopay_training.models.export import layers, trees
from paynopay_training.models.export.graph import GraphBuilder
from paynopay_training.models.families import FAMILIES
from paynopay_training.models.gate import ExportError, check_export


@pytest.fixture(scope="module")
def fitted(table):
    return {name: family.fit(table.rows, table.outcomes) for name, family in FAMILIES.items()}


@pytest.fixture
def ordinary(table):
    """Held-out rows without gaps, on which each of these wrong graphs looks right."""
    return np.nan_to_num(table.held_out, nan=3)


def export_with(monkeypatch, name, estimator, module, attribute, wrong):
    with monkeypatch.context() as patch:
        patch.setattr(module, attribute, wrong)
        return FAMILIES[name].export(estimator)


@pytest.mark.parametrize(
    ("name", "correction", "inputs"),
    [
        ("tree", "nodes_missing_value_tracks_true", "NaN"),
        ("forest", "nodes_missing_value_tracks_true", "NaN"),
        ("boosting", "nodes_values", "on-threshold"),
    ],
)
def test_what_skl2onnx_writes_is_refused_without_each_correction(
    monkeypatch, fitted, ordinary, name, correction, inputs
):
    estimator = fitted[name]
    assert check_export(estimator, FAMILIES[name].export(estimator), ordinary)
    others = trees._exact_splits(trees.trees_of(estimator))
    del others[correction]
    graph = export_with(monkeypatch, name, estimator, trees, "_exact_splits", lambda _: others)
    with pytest.raises(ExportError, match=f"on {inputs} inputs"):
        check_export(estimator, graph, ordinary)


@pytest.mark.parametrize("name", ["tree", "forest", "boosting"])
def test_a_graph_that_forgets_where_unknowns_go_is_refused(monkeypatch, fitted, ordinary, name):
    wrong = [
        replace(tree, unknown_goes_left=np.zeros_like(tree.is_leaf))
        for tree in trees.trees_of(fitted[name])
    ]
    graph = export_with(monkeypatch, name, fitted[name], trees, "trees_of", lambda _: wrong)
    with pytest.raises(ExportError, match="on NaN inputs"):
        check_export(fitted[name], graph, ordinary)


@pytest.mark.parametrize("name", ["tree", "forest", "boosting"])
def test_thresholds_rounded_to_the_nearest_float32_are_refused(monkeypatch, fitted, ordinary, name):
    graph = export_with(monkeypatch, name, fitted[name], trees, "round_down", np.float32)
    with pytest.raises(ExportError, match="on on-threshold inputs"):
        check_export(fitted[name], graph, ordinary)


def test_one_wrong_threshold_deep_in_a_tree_is_refused(monkeypatch, table, ordinary):
    estimator = DecisionTreeClassifier(random_state=0).fit(table.rows[:, :2], table.outcomes)
    (tree,) = trees.trees_of(estimator)
    node = np.flatnonzero(~tree.is_leaf & tree.is_leaf[tree.left] & tree.is_leaf[tree.right])[9]
    threshold = tree.threshold.copy()
    threshold[node] = np.nextafter(trees.round_down(threshold)[node], np.float32(np.inf))
    wrong = [replace(tree, threshold=threshold)]
    graph = export_with(monkeypatch, "tree", estimator, trees, "trees_of", lambda _: wrong)
    with pytest.raises(ExportError, match="on on-threshold inputs"):
        check_export(estimator, graph, ordinary[:1, :2])


@pytest.mark.parametrize("name", ["mlp", "logistic"])
def test_a_graph_that_lets_very_large_inputs_through_is_refused(monkeypatch, fitted, table, name):
    graph = export_with(monkeypatch, name, fitted[name], layers, "LIMIT_DEVIATIONS", 50.0)
    with pytest.raises(ExportError, match="on very large inputs"):
        check_export(fitted[name], graph, table.rows[:20])


def test_native_categories_read_as_numbers_are_refused():
    rows = np.random.default_rng(0).integers(0, 8, (400, 1)).astype(np.float32)
    estimator = HistGradientBoostingClassifier(max_iter=5, categorical_features=[0])
    estimator.fit(rows, rows[:, 0] % 2 == 0)
    with pytest.raises(ExportError, match="on held-out inputs"):
        check_export(estimator, trees.tree_graph(estimator), rows)


def test_a_step_that_the_graph_lacks_is_refused(table):
    pipeline = make_pipeline(StandardScaler(), DecisionTreeClassifier(max_depth=3))
    pipeline.fit(table.rows[:, :2], table.outcomes)
    with pytest.raises(ExportError, match="on held-out inputs"):
        check_export(pipeline, trees.tree_graph(pipeline[-1]), table.held_out[:, :2])


class Constant:
    def __init__(self, score):
        self.score = score

    def predict_proba(self, rows):
        return np.tile([1 - self.score, self.score], (len(rows), 1))

    def graph(self):
        graph = GraphBuilder(1)
        zeros = graph.apply(
            "Mul", graph.double(graph.apply("IsNaN", "features")), graph.constant(0)
        )
        return graph.finish(graph.apply("Add", zeros, graph.constant(self.score)))


def test_the_limit_is_one_in_a_hundred_thousand():
    rows = np.zeros((3, 1), np.float32)
    assert check_export(Constant(0.5), Constant(0.500009).graph(), rows)
    with pytest.raises(ExportError, match=r"off by 1\.1e-05 .* the limit is 1e-05"):
        check_export(Constant(0.5), Constant(0.500011).graph(), rows)


@pytest.mark.parametrize(("score", "finding"), [(np.nan, "off by nan"), (-1e-7, "outside 0 to 1")])
def test_a_score_that_is_no_probability_is_refused(score, finding):
    with pytest.raises(ExportError, match=finding):
        check_export(Constant(0.0), Constant(score).graph(), np.zeros((3, 1), np.float32))


def test_a_forest_of_the_full_study_s_size_passes(table):
    forest = RandomForestClassifier(1_500, max_features=1, random_state=0)
    forest.fit(table.rows[:40, :2], table.rows[:40, 1] > -1)
    probes = check_export(forest, trees.tree_graph(forest), table.held_out[:, :2])
    assert max(probe.largest_error for probe in probes) < 1e-6

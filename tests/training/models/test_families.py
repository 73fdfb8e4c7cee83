"""One suite, run on every family."""

import os
import subprocess
import sys
from hashlib import sha256
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
from scipy.special import logit

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import DRIVERS_OUTPUT, MODEL_INPUT, MODEL_OUTPUT
from paynopay_engine.model.scoring import Graph
from paynopay_training.models.directions import wrong_way_shares
from paynopay_training.models.families import FAMILIES, family_named
from paynopay_training.models.gate import TOLERANCE, check_export
from paynopay_training.models.metrics import auc

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(scope="module", params=FAMILIES)
def model(request, table):
    family = FAMILIES[request.param]
    estimator = family.fit(table.rows, table.outcomes)
    graph = family.export(estimator)
    return SimpleNamespace(family=family, estimator=estimator, graph=graph, score=Graph(graph).run)


def test_it_learns_from_large_amounts_and_gaps(model, table):
    assert auc(table.held_out_outcomes, model.score(table.held_out)) > 0.8


def test_its_graph_passes_the_gate(model, table):
    probes = check_export(model.estimator, model.graph, table.held_out)
    assert {probe.kind for probe in probes} >= {"held-out", "NaN", "very large"}
    assert max(probe.largest_error for probe in probes) <= TOLERANCE


def test_its_graph_has_the_input_and_output_that_a_bundle_promises(model):
    session = onnxruntime.InferenceSession(model.graph)
    ends = [(end.name, end.type, end.shape) for end in session.get_inputs() + session.get_outputs()]
    assert ends == [
        (MODEL_INPUT, "tensor(float)", ["rows", 6]),
        (MODEL_OUTPUT, "tensor(float)", ["rows", 1]),
    ]
    assert "ZipMap" not in {node.op_type for node in onnx.load_from_string(model.graph).graph.node}


@pytest.mark.parametrize("size", [1, 7, 129])
def test_a_score_does_not_depend_on_the_batch(model, table, size):
    rows = table.held_out
    pieces = [model.score(rows[start : start + size]) for start in range(0, len(rows), size)]
    assert np.array_equal(np.concatenate(pieces), model.score(rows))


def test_any_input_gets_a_score_from_0_to_1(model):
    most = np.finfo(np.float32).max
    values = np.array([np.nan, 0, 1e-40, most, -most, np.inf, -np.inf], np.float32)
    rows = np.random.default_rng(0).choice(values[:5], (500, 6))
    rows[:100, :4] = np.random.default_rng(0).choice(values, (100, 4))
    scores = model.score(rows)
    assert ((scores >= 0) & (scores <= 1)).all()


def test_a_column_that_was_empty_or_constant_in_training_moves_no_score(model, table):
    changed = table.held_out.copy()
    changed[:, 4], changed[::2, 5], changed[1::2, 5] = 1e9, np.nan, -3
    assert np.array_equal(model.score(changed), model.score(table.held_out))


def test_the_same_rows_give_the_same_bytes(model, table):
    assert model.family.export(model.family.fit(table.rows, table.outcomes)) == model.graph


@pytest.mark.slow
def test_another_process_writes_the_same_bytes(table, tmp_path):
    """The order of a set of names differs only between processes."""
    np.savez(tmp_path / "table.npz", rows=table.rows, outcomes=table.outcomes)
    code = (
        "import hashlib, numpy\n"
        "from paynopay_training.models.families import FAMILIES\n"
        "for family in FAMILIES.values():\n"
        "    graph = family.export(family.fit(**numpy.load('table.npz')))\n"
        "    print(hashlib.sha256(graph).hexdigest())"
    )
    graphs = [one.export(one.fit(table.rows, table.outcomes)) for one in FAMILIES.values()]
    for seed in ("1", "2"):
        variables = os.environ | {"PYTHONHASHSEED": seed}
        printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=variables)
        assert printed.decode().split() == [sha256(graph).hexdigest() for graph in graphs]


@pytest.mark.parametrize("columns", [[0, 1], [4, 5]], ids=["without gaps", "without information"])
def test_it_fits_and_exports_a_few_rows(model, table, columns):
    estimator = model.family.fit(table.rows[:20, columns], table.outcomes[:20])
    assert check_export(estimator, model.family.export(estimator), table.held_out[:, columns])


def test_an_unknown_family_is_answered_with_the_known_ones():
    with pytest.raises(PaynopayError, match=r"'svm' is not a model family.*boosting, forest"):
        family_named("svm")


def test_a_direction_is_enforced_or_else_its_breach_is_found(model, table):
    """The second column raises the chance, and is declared to lower it."""
    directions = np.array([-1, -1, 1, 0, 0, 0])
    assert wrong_way_shares(model.score, table.held_out, directions)[1] > 0.3
    estimator = model.family.fit(table.rows, table.outcomes, directions=directions)
    graph = model.family.export(estimator)
    assert check_export(estimator, graph, table.held_out)
    shares = wrong_way_shares(Graph(graph).run, table.held_out, directions)
    assert shares.any() == (model.family.fit_directed is None)


def test_its_drivers_add_up_to_the_score_and_change_no_score(model, table):
    graph = model.family.export(model.estimator, np.array([0, 1, 1, 2, 3, 3]))
    scores, effects = Graph(graph).outputs(table.held_out, [MODEL_OUTPUT, DRIVERS_OUTPUT])
    assert np.array_equal(scores.ravel(), model.score(table.held_out))
    assert not effects[:, 3].any()
    sure = (scores.ravel() > 0.01) & (scores.ravel() < 0.99)
    scale = scores if model.family.name in ("forest", "tree") else logit(scores.clip(0.01, 0.99))
    assert np.ptp((scale.ravel() - effects.sum(axis=1))[sure]) < 1e-3
    (singly,) = Graph(graph, row_by_row=True).outputs(table.held_out, [DRIVERS_OUTPUT])
    assert np.array_equal(singly, effects)


def test_weights_count(model, table):
    weights = np.where(table.outcomes, 1.0, 10.0)
    wary = Graph(model.family.export(model.family.fit(table.rows, table.outcomes, weights))).run
    assert wary(table.held_out).mean() < model.score(table.held_out).mean() - 0.1

"""On a synthetic bank's risky rows, the graph's strongest driver against SHAP's."""

from types import SimpleNamespace

import numpy as np
import pytest
import shap
from scipy.special import logit

from paynopay_contracts.manifest import DRIVERS_OUTPUT
from paynopay_engine.model.scoring import Graph
from paynopay_training.models.families import FAMILIES
from paynopay_training.simulator.bank import SyntheticBank
from paynopay_training.train.inputs import Inputs
from tests.training.overdrafts import history_in

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    log = tmp_path_factory.mktemp("bank") / "bank.jsonl"
    SyntheticBank(accounts=300, days=400, seed=3).write(log)
    rows = history_in(log).rows
    rows = rows[rows.has_outcome]
    inputs, later = Inputs.of(rows, rows, ()), rows.day > np.quantile(rows.day, 0.75)
    return SimpleNamespace(
        inputs=inputs,
        training=rows[~later].sample(inputs.columns),
        later=rows[later].matrix(inputs.columns),
    )


def shap_by_group(estimator, graph, rows, background, groups):
    members = np.eye(groups.max() + 1)[groups]
    if not hasattr(estimator, "steps"):
        values = shap.TreeExplainer(estimator).shap_values(rows)
        return (values[..., 1] if values.ndim == 3 else values) @ members

    def of_one(row):
        def log_odds(present):
            mixed = np.where((present @ members.T)[:, None] > 0, row, background)
            scores = graph.run(mixed.reshape(-1, len(row))).clip(1e-6, 1 - 1e-6)
            return logit(scores).reshape(len(present), -1).mean(axis=1)

        explainer = shap.PermutationExplainer(log_odds, np.zeros((1, members.shape[1])), seed=0)
        return explainer(np.ones((1, members.shape[1])), max_evals=80, silent=True).values[0]

    return np.array([of_one(row) for row in rows])


@pytest.mark.parametrize("name", FAMILIES)
def test_the_strongest_driver_is_usually_shap_s_and_nearly_always_among_its_three(bank, name):
    family, (_, groups) = FAMILIES[name], np.unique(bank.inputs.drivers, return_inverse=True)
    estimator = family.fit(*bank.training, bank.inputs.directions)
    graph = Graph(family.export(estimator, groups))
    risky = bank.later[np.argsort(graph.run(bank.later))[:100]]
    (ours,) = graph.outputs(risky, [DRIVERS_OUTPUT])
    theirs = shap_by_group(estimator, graph, risky, bank.training.rows[::25], groups)
    strongest, order = np.abs(ours).argmax(axis=1)[:, None], np.argsort(-np.abs(theirs), axis=1)
    same, among = ((order[:, :count] == strongest).any(axis=1).mean() for count in (1, 3))
    signs = np.take_along_axis(np.sign(ours) == np.sign(theirs), strongest, axis=1).mean()
    print(f"{name}: the same {same:.0%}, among three {among:.0%}, same direction {signs:.0%}")
    # One tree puts all the risky rows in a few leaves, so a single close call turns most of them.
    assert same >= 0.6 or name == "tree"
    assert min(among, signs) >= 0.9

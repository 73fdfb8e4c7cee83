"""Other libraries' boosters pass the export gate, with drivers that add up to their scores."""

import numpy as np
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from scipy.special import expit, logit
from xgboost import XGBClassifier

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import DRIVERS_OUTPUT, MODEL_OUTPUT
from paynopay_engine.model.scoring import Graph
from paynopay_training.models.boosters import Booster
from paynopay_training.models.gate import check_export

RNG = np.random.default_rng(0)
# An amount, a count that is often zero, a figure whose gaps say something, and a constant.
ROWS = np.column_stack(
    [RNG.normal(0, 1e7, 2_000), RNG.integers(-2, 3, 2_000), RNG.random(2_000), np.ones(2_000)]
).astype(np.float32)
ROWS[RNG.random(2_000) < 0.2, 2] = np.nan
CURED = RNG.random(2_000) < expit(ROWS[:, 0] / 1e7 + ROWS[:, 1] + 2 * np.isnan(ROWS[:, 2]) + 0.5)


def light(**more):
    return LGBMClassifier(n_estimators=30, n_jobs=1, verbosity=-1, **more)


def extreme(**more):
    return XGBClassifier(n_estimators=30, n_jobs=1, **more)


def cat(**more):
    return CatBoostClassifier(
        30, depth=4, thread_count=1, silent=True, allow_writing_files=False, **more
    )


@pytest.mark.parametrize(
    "model",
    [
        light(),
        light(boosting_type="dart", sigmoid=0.7),
        light(boosting_type="rf", subsample=0.7, subsample_freq=1),
        extreme(),
        extreme(tree_method="exact", gamma=2),
        cat(),
        cat(nan_mode="Max", boost_from_average=True),
        cat(grow_policy="Depthwise"),
    ],
    ids=range(8),
)
def test_the_graph_scores_as_the_library_does_and_its_drivers_explain_the_score(model):
    booster = Booster(model.fit(ROWS.copy(), CURED))
    probes = check_export(booster, graph := booster.graph(np.arange(4)), ROWS)
    assert [probe.kind for probe in probes] == ["held-out", "NaN", "on-threshold", "very large"]
    scores, effects = Graph(graph).outputs(ROWS, [MODEL_OUTPUT, DRIVERS_OUTPUT])
    assert np.ptp(logit(scores[:, 0].astype(float)) - effects.sum(axis=1)) < 0.01
    assert np.corrcoef(effects[:, 1], ROWS[:, 1])[0, 1] > 0.8
    assert not effects[:, 3].any()


def test_trees_that_early_stopping_set_aside_are_left_out():
    model = extreme(early_stopping_rounds=3, learning_rate=1)
    model.fit(ROWS[:1_000], CURED[:1_000], eval_set=[(ROWS[1_000:], CURED[1_000:])], verbose=False)
    booster = Booster(model)
    assert len(booster.unfolded_trees) < model.get_booster().num_boosted_rounds()
    assert check_export(booster, booster.graph(), ROWS)


@pytest.mark.parametrize(
    ("model", "said"),
    [
        (light(linear_tree=True), "linear trees"),
        (light(zero_as_missing=True), "zero_as_missing"),
        (extreme(booster="gblinear"), "the booster gblinear"),
        (extreme(objective="binary:hinge"), "the objective binary:hinge"),
        (cat(loss_function="MultiClass"), "the loss MultiClass"),
    ],
    ids=range(5),
)
def test_a_model_of_another_kind_is_told_what_cannot_be_exported(model, said):
    with pytest.raises(PaynopayError, match=said):
        Booster(model.fit(ROWS.copy(), CURED))

"""The model families. A new one is one more entry in `FAMILIES`."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

from paynopay_contracts.errors import PaynopayError
from paynopay_training.models.arrays import BoolArray, IntArray, Matrix, Sample, Vector
from paynopay_training.models.export.layers import layered_graph
from paynopay_training.models.export.trees import tree_graph
from paynopay_training.models.signed_log import SignedLogScaler

_SEED = 0


class Export(Protocol):
    def __call__(self, estimator: Any, groups: IntArray | None = None, /) -> bytes:
        """Make the ONNX graph. With each column's group, it also gives the groups' effects."""


Fit = Callable[[Any, Sample, IntArray], Any]


@dataclass(frozen=True)
class Family:
    name: str
    description: str
    estimator: Callable[[int], Any]  # unfitted, with settings that suit this many rows
    export: Export
    fit_directed: Fit | None = None  # if it can be held to each column's direction

    def fit(
        self,
        rows: Matrix,
        outcomes: BoolArray,
        weights: Vector | None = None,
        directions: IntArray | None = None,
    ) -> Any:
        """The same rows give the same estimator, on any number of cores."""
        # Boosting cannot bin a column that is never known; a constant says just as little.
        rows = np.where(np.isnan(rows).all(axis=0), np.float32(0), rows)
        estimator, sample = self.estimator(len(rows)), Sample(rows, outcomes, weights)
        with threadpool_limits(1), warnings.catch_warnings():
            # The limit on a network's passes is deliberate: it keeps it from learning noise.
            warnings.simplefilter("ignore", ConvergenceWarning)
            if self.fit_directed and directions is not None:
                return self.fit_directed(estimator, sample, directions)
            return _fitted(estimator, sample)


def _fitted(estimator: Any, sample: Sample) -> Any:
    rows, outcomes, weights = sample
    if weights is None or not np.ptp(weights):
        return estimator.fit(rows, outcomes)
    step = f"{estimator.steps[-1][0]}__" if isinstance(estimator, Pipeline) else ""
    return estimator.fit(rows, outcomes, **{f"{step}sample_weight": weights / weights.mean()})


def _monotonic_trees(estimator: Any, sample: Sample, directions: IntArray) -> Any:
    return _fitted(estimator.set_params(monotonic_cst=directions), sample)


def _monotonic_regression(pipeline: Pipeline, sample: Sample, directions: IntArray) -> Pipeline:
    """Leave out the columns whose weight has the wrong sign, until none has."""
    scaler, regression = pipeline[0].fit(sample.rows), pipeline[-1]
    while True:
        _fitted(regression, sample._replace(rows=scaler.transform(sample.rows)))
        wrong = regression.coef_[0, : len(directions)] * directions * scaler.gain_ < 0
        if not wrong.any():
            return pipeline
        scaler.gain_[wrong] = 0


def within(low: int, value: float, high: int) -> int:
    return max(low, min(round(value), high))


FAMILIES = {
    family.name: family
    for family in (
        Family(
            "boosting",
            "A boosted set of small trees",
            lambda rows: HistGradientBoostingClassifier(
                max_iter=within(60, 2 * math.sqrt(rows), 200),
                learning_rate=0.04,
                max_leaf_nodes=within(4, math.sqrt(rows) / 8, 16),
                min_samples_leaf=within(5, rows / 30, 60),
                l2_regularization=10,
                max_features=0.3,
                early_stopping=False,  # its random holdout would share overdrafts with the rest
                random_state=_SEED,
            ),
            tree_graph,
            _monotonic_trees,
        ),
        Family(
            "forest",
            "A random forest of 100 trees",
            lambda rows: RandomForestClassifier(
                n_estimators=100,
                criterion="log_loss",
                min_samples_leaf=within(5, math.sqrt(rows) / 14, 100),
                max_leaf_nodes=1_000,
                max_samples=min(rows, 100_000),
                n_jobs=-1,
                random_state=_SEED,
            ),
            tree_graph,
            _monotonic_trees,
        ),
        Family(
            "mlp",
            "A neural network with one hidden layer",
            lambda rows: make_pipeline(
                SignedLogScaler(),
                MLPClassifier(
                    hidden_layer_sizes=(40,),
                    alpha=min(2, 100 / math.sqrt(rows)),
                    batch_size=min(rows, 128),
                    max_iter=within(10, 600_000 / rows, 150),
                    random_state=_SEED,
                ),
            ),
            layered_graph,
        ),
        Family(
            "logistic",
            "Logistic regression",
            lambda _: make_pipeline(SignedLogScaler(), LogisticRegression(C=0.03, max_iter=500)),
            layered_graph,
            _monotonic_regression,
        ),
        Family(
            "tree",
            "A single decision tree",
            lambda rows: DecisionTreeClassifier(
                criterion="log_loss",
                max_leaf_nodes=within(4, math.sqrt(rows) / 3, 64),
                min_samples_leaf=within(5, rows / 20, 100),
                random_state=_SEED,
            ),
            tree_graph,
            _monotonic_trees,
        ),
    )
}


def family_named(name: str) -> Family:
    if name not in FAMILIES:
        raise PaynopayError(f"{name!r} is not a model family: choose one of {', '.join(FAMILIES)}")
    return FAMILIES[name]

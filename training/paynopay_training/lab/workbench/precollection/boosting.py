"""CatBoost on numbers alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from catboost import CatBoostClassifier, Pool

from paynopay_training.lab.workbench.precollection.rows import Rows, gini
from paynopay_training.models.arrays import Matrix, Vector

Hyperparameters = Mapping[str, float]

DEFAULTS: Hyperparameters = {
    "learning_rate": 0.08,
    "depth": 5,
    "l2_leaf_reg": 10,
    "random_strength": 1,
    "subsample": 0.8,
    "rsm": 1,
    "border_count": 64,
}
_FIXED = {
    "allow_writing_files": False,
    "boosting_type": "Plain",
    "bootstrap_type": "MVS",
    "leaf_estimation_iterations": 1,
    "logging_level": "Silent",
    "nan_mode": "Min",  # a gap is below every threshold
    "random_seed": 0,
    "thread_count": 1,
}
_PATIENCE = 0.1  # of the most trees allowed


def boost(train: Rows, settings: Hyperparameters, trees: int, stop_on: Rows | None = None) -> Any:
    """With `stop_on`, only the trees that helped on those rows are kept."""
    model = CatBoostClassifier(iterations=trees, **_FIXED, **settings)
    if stop_on is None:
        return model.fit(_pool(train))
    patience = max(10, round(_PATIENCE * trees))
    return model.fit(_pool(train), eval_set=_pool(stop_on), early_stopping_rounds=patience)


def log_odds(model: Any, rows: Matrix) -> Vector:
    scores: Vector = model.predict(Pool(rows, thread_count=1), "RawFormulaVal", thread_count=1)
    return scores


def shap_values(model: Any, rows: Matrix) -> Vector:
    """[rows, columns]: how far each column moves each row's log-odds from the average."""
    pool = Pool(rows, thread_count=1)
    values: Vector = model.get_feature_importance(pool, type="ShapValues", thread_count=1)
    return values[:, :-1]


def gini_of(model: Any, sample: Rows) -> float:
    return gini(sample.outcomes, log_odds(model, sample.matrix))


def _pool(sample: Rows) -> Any:
    return Pool(sample.matrix, sample.outcomes.astype(np.int8), thread_count=1)

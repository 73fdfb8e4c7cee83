"""Boosting on real rows together with those of raised zero lines."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from paynopay_training.models.arrays import IntArray, Matrix, Sample, Vector
from paynopay_training.models.export.trees import additive_graph
from paynopay_training.models.families import FAMILIES, within
from paynopay_training.models.trees import at_least_value, trees_of


class PooledBoosting:
    """Learns with the line's height as a last column, and then only ever meets a height of 0."""

    def __init__(
        self, real: Sample, raised: Sample, line_minor: IntArray, directions: IntArray
    ) -> None:
        self.n_features_in_, count = real.rows.shape[1], len(real.rows)
        heights = np.concatenate([np.zeros(count), line_minor]).astype(np.float32)
        weights = np.ones(len(heights))
        weights[:count] = 1 if real.weights is None else real.weights
        boosting = FAMILIES["boosting"]

        def estimator(rows: int) -> Any:
            # Raised rows repeat each other, so it is the real ones that say how large it may grow.
            return boosting.estimator(rows).set_params(
                max_iter=within(200, 4 * math.sqrt(count), 400),
                max_leaf_nodes=within(16, math.sqrt(count) / 3, 31),
            )

        self._model = replace(boosting, estimator=estimator).fit(
            np.column_stack([np.concatenate([real.rows, raised.rows]), heights]),
            np.concatenate([real.outcomes, raised.outcomes]),
            weights,
            np.append(directions, 0),
        )
        self.unfolded_trees = [
            at_least_value(tree, self.n_features_in_) for tree in trees_of(self._model)
        ]

    def predict_proba(self, rows: Matrix) -> Vector:
        chances: Vector = self._model.predict_proba(np.pad(rows, ((0, 0), (0, 1))))
        return chances

    def graph(self, groups: IntArray | None = None) -> bytes:
        baseline = self._model._baseline_prediction.item()
        return additive_graph(self.unfolded_trees, baseline, self.n_features_in_, groups)

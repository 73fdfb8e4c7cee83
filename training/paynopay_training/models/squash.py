"""What a network or a regression needs of its input: no gaps, no heavy tails, one scale."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from paynopay_training.models.arrays import BoolArray, Matrix, Vector
from paynopay_training.models.graph import GraphBuilder

_LIMIT_DEVIATIONS = 5.0


class Squash(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Take a signed logarithm, standardise and clip; unknown becomes the mean and a flag."""

    def fit(self, rows: Matrix, _outcomes: BoolArray | None = None) -> Self:
        self.n_features_in_ = rows.shape[1]
        self.unit_ = np.array([_typical_size(column) for column in rows.T])
        logs = np.ma.masked_invalid(self._logs(rows))
        self.mean_ = logs.mean(axis=0).filled(0)
        deviation = logs.std(axis=0).filled(0)
        # A column that never varied taught the model nothing, so it must not move a score later.
        self.gain_ = np.divide(1, deviation, out=np.zeros_like(deviation), where=deviation > 1e-9)
        unknown = np.isnan(rows)
        self.flagged_ = np.flatnonzero(unknown.any(axis=0) & ~unknown.all(axis=0))
        return self

    def transform(self, rows: Matrix) -> Vector:
        standard = (self._logs(rows) - self.mean_) * self.gain_
        clipped = np.clip(standard, -_LIMIT_DEVIATIONS, _LIMIT_DEVIATIONS)
        unknown = np.isnan(rows)
        return np.hstack([np.where(unknown, 0, clipped), unknown[:, self.flagged_]])

    def write(self, graph: GraphBuilder, rows: str) -> str:
        """Add `transform` to the graph, in double."""
        unknown = graph.apply("IsNaN", rows)
        known = graph.double(graph.apply("Where", unknown, graph.constant(0, np.float32), rows))
        sizes = graph.apply("Div", graph.apply("Abs", known), graph.constant(self.unit_))
        logs = graph.apply("Log", graph.apply("Add", sizes, graph.constant(1)))
        signed = graph.apply("Mul", graph.apply("Sign", known), logs)
        centred = graph.apply("Sub", signed, graph.constant(self.mean_))
        standard = graph.apply("Mul", centred, graph.constant(self.gain_))
        clipped = graph.clip(standard, -_LIMIT_DEVIATIONS, _LIMIT_DEVIATIONS)
        values = graph.apply("Mul", clipped, graph.double(graph.apply("Not", unknown)))
        if not len(self.flagged_):
            return values
        flags = graph.apply("Gather", unknown, graph.constant(self.flagged_, np.int64), axis=1)
        return graph.apply("Concat", values, graph.double(flags), axis=1)

    def _logs(self, rows: Matrix) -> Vector:
        values = rows.astype(np.float64)
        logs: Vector = np.sign(values) * np.log(np.abs(values) / self.unit_ + 1)
        return logs


def _typical_size(column: Matrix) -> float:
    sizes = np.abs(column[np.isfinite(column) & (column != 0)], dtype=np.float64)
    return float(np.median(sizes)) if len(sizes) else 1.0

"""What a network or a regression needs of its input: no gaps, no heavy tails, one scale."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin

from paynopay_training.models.arrays import BoolArray, Matrix, Vector

LIMIT_DEVIATIONS = 5.0


class SignedLogScaler(TransformerMixin, BaseEstimator):  # type: ignore[misc]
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
        self.unknown_share_ = unknown[:, self.flagged_].mean(axis=0)
        return self

    def transform(self, rows: Matrix) -> Vector:
        standard = (self._logs(rows) - self.mean_) * self.gain_
        clipped = np.clip(standard, -LIMIT_DEVIATIONS, LIMIT_DEVIATIONS)
        unknown = np.isnan(rows)
        return np.hstack([np.where(unknown, 0, clipped), unknown[:, self.flagged_]])

    def _logs(self, rows: Matrix) -> Vector:
        values = rows.astype(np.float64)
        logs: Vector = np.sign(values) * np.log(np.abs(values) / self.unit_ + 1)
        return logs


def _typical_size(column: Matrix) -> float:
    sizes = np.abs(column[np.isfinite(column) & (column != 0)], dtype=np.float64)
    return float(np.median(sizes)) if len(sizes) else 1.0

"""Fitting the curve that turns a model's scores into probabilities. The engine applies it."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from paynopay_contracts.manifest import Calibration
from paynopay_engine.model.calibration import logit
from paynopay_training.models.arrays import BoolArray, Vector

_UNCHANGED = np.array([1.0, 0.0])
_PRIOR_WEIGHT = 4.0  # a few dozen rows cannot move the curve far; a few thousand decide it
_LEAST_SLOPE = 0.05  # the model's order of rows is never reversed


def fit_calibration(
    scores: Vector, outcomes: BoolArray, weights: Vector | None = None
) -> Calibration:
    """Platt's method, on scores of rows that the model was not fitted on."""
    terms = np.column_stack([logit(scores, Calibration().score_margin), np.ones(len(scores))])
    # Platt's targets: having seen n cases of a kind and no exception is not certainty.
    positives, negatives = outcomes.sum(), (~outcomes).sum()
    targets = np.where(outcomes, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    shares = 1 if weights is None else weights / weights.mean()

    def loss_and_gradient(line: Vector) -> tuple[float, Vector]:
        logits, shift = (terms * line).sum(axis=1), line - _UNCHANGED
        loss = (shares * (np.logaddexp(0, logits) - targets * logits)).sum()
        gradient = (terms.T * shares * (expit(logits) - targets)).sum(axis=1)
        return loss + _PRIOR_WEIGHT * (shift @ shift) / 2, gradient + _PRIOR_WEIGHT * shift

    bounds = [(_LEAST_SLOPE, None), (None, None)]
    slope, intercept = minimize(loss_and_gradient, _UNCHANGED, jac=True, bounds=bounds).x
    return Calibration(slope=round(slope, 6), intercept=round(intercept, 6))

"""The curve that turns a model's scores into probabilities."""

import numpy as np
from numpy.typing import NDArray

from paynopay_contracts.manifest import Calibration


def _within(values: NDArray[np.float64], margin: float) -> NDArray[np.float64]:
    return np.minimum(np.maximum(values, margin), 1 - margin)  # quicker than `clip` on a few


def logit(scores: NDArray[np.float64], margin: float) -> NDArray[np.float64]:
    kept = _within(scores, margin)
    odds: NDArray[np.float64] = np.log(kept / (1 - kept))
    return odds


def calibrate(calibration: Calibration, scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Calibrate, rounded as it is published, so that anyone can redo a decision's sums."""
    odds = calibration.slope * logit(scores, calibration.score_margin) + calibration.intercept
    probability = 1 / (1 + np.exp(-odds))
    return _within(probability, calibration.margin).round(6)

"""The curve that turns a model's scores into probabilities. The core compiles it, for one score."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray


class Curve(Protocol):
    """A manifest's `Calibration`, or the same as compiled code takes it."""

    @property
    def slope(self) -> float: ...
    @property
    def intercept(self) -> float: ...
    @property
    def score_margin(self) -> float: ...
    @property
    def margin(self) -> float: ...


def within(values: NDArray[np.float64], margin: float) -> NDArray[np.float64]:
    return np.minimum(np.maximum(values, margin), 1 - margin)


def logit(scores: NDArray[np.float64], margin: float) -> NDArray[np.float64]:
    kept = within(scores, margin)
    odds: NDArray[np.float64] = np.log(kept / (1 - kept))
    return odds


def calibrate(calibration: Curve, scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Calibrate, rounded as it is published, so that anyone can redo a decision's sums."""
    odds = calibration.slope * logit(scores, calibration.score_margin) + calibration.intercept
    probability = 1 / (1 + np.exp(-odds))
    rounded: NDArray[np.float64] = np.rint(within(probability, calibration.margin) * 1e6) / 1e6
    return rounded

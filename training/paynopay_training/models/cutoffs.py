"""What happens when scores are cut into yes and no."""

from dataclasses import dataclass

import numpy as np

from paynopay_training.models.arrays import BoolArray, Vector
from paynopay_training.models.metrics import roc


@dataclass(frozen=True)
class Confusion:
    """Rows at or above the threshold are flagged."""

    threshold: float
    true_positives: int
    false_negatives: int
    false_positives: int
    true_negatives: int
    missed_share: float  # of positive rows
    false_alarm_share: float  # of negative rows
    error: float


def confusion(outcomes: BoolArray, scores: Vector, threshold: float) -> Confusion:
    flagged = scores >= threshold
    return Confusion(
        threshold=threshold,
        true_positives=int((flagged & outcomes).sum()),
        false_negatives=int((~flagged & outcomes).sum()),
        false_positives=int((flagged & ~outcomes).sum()),
        true_negatives=int((~flagged & ~outcomes).sum()),
        missed_share=float((~flagged[outcomes]).mean()),
        false_alarm_share=float(flagged[~outcomes].mean()),
        error=float((flagged != outcomes).mean()),
    )


def gain(outcomes: BoolArray, scores: Vector, shares: Vector) -> Vector:
    """The share of positive rows within each top share of rows. Tied rows count in proportion."""
    negatives, positives = roc(outcomes, scores)
    rate = outcomes.mean()
    found: Vector = np.interp(shares, positives * rate + negatives * (1 - rate), positives)
    return found

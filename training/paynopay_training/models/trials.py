"""Comparing families on rows that they were not fitted on."""

from dataclasses import dataclass

from paynopay_contracts.manifest import Calibration
from paynopay_engine.model.calibration import calibrate
from paynopay_engine.model.scoring import Graph
from paynopay_training.models.arrays import Sample, Vector
from paynopay_training.models.calibration import fit_calibration
from paynopay_training.models.families import Family
from paynopay_training.models.metrics import auc, brier, log_loss


@dataclass(frozen=True)
class Trial:
    """How one family did on validation rows, once calibrated on them."""

    family: Family
    calibration: Calibration
    auc: float
    brier: float
    log_loss: float
    chances: Vector


def try_family(family: Family, training: Sample, validation: Sample) -> Trial:
    rows, outcomes, weights = validation
    scores = Graph(family.export(family.fit(*training))).run(rows)
    calibration = fit_calibration(scores, outcomes, weights)
    chances = calibrate(calibration, scores)
    scored = outcomes, chances, weights
    return Trial(family, calibration, auc(*scored), brier(*scored), log_loss(*scored), chances)


def best_of(trials: list[Trial]) -> Trial:
    """By log loss, because a price needs the right probability and not only the right order."""
    return min(trials, key=lambda trial: trial.log_loss)

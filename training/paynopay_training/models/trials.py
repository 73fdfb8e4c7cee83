"""Comparing families on rows that they were not fitted on."""

from dataclasses import dataclass

from paynopay_contracts.manifest import Calibration
from paynopay_engine.model.scoring import Graph, calibrate
from paynopay_training.models.arrays import BoolArray, Matrix, Vector
from paynopay_training.models.calibration import fit_calibration
from paynopay_training.models.families import Family
from paynopay_training.models.metrics import auc, brier, log_loss

Sample = tuple[Matrix, BoolArray]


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
    rows, outcomes = validation
    scores = Graph(family.export(family.fit(*training))).run(rows)
    calibration = fit_calibration(scores, outcomes)
    chances = calibrate(calibration, scores)
    metrics = auc(outcomes, chances), brier(outcomes, chances), log_loss(outcomes, chances)
    return Trial(family, calibration, *metrics, chances)


def best_of(trials: list[Trial]) -> Trial:
    """By log loss, because a price needs the right probability and not only the right order."""
    return min(trials, key=lambda trial: trial.log_loss)

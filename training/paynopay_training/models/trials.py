"""Comparing families on rows that they were not fitted on."""

from collections.abc import Iterable
from dataclasses import dataclass

from paynopay_contracts.manifest import Calibration
from paynopay_engine.model.calibration import calibrate
from paynopay_engine.model.scoring import Graph
from paynopay_training.models.arrays import IntArray, Sample, Vector
from paynopay_training.models.calibration import fit_calibration
from paynopay_training.models.directions import MATERIAL_SHARE, wrong_way_shares
from paynopay_training.models.metrics import auc, brier, log_loss


@dataclass(frozen=True)
class Trial:
    """How one model did on validation rows, once calibrated on them."""

    calibration: Calibration
    auc: float
    brier: float
    log_loss: float
    wrong_way: float  # the largest share of rows that any one feature moves against its direction
    chances: Vector

    @property
    def keeps_directions(self) -> bool:
        return self.wrong_way <= MATERIAL_SHARE


def try_graph(graph: bytes, validation: Sample, directions: IntArray) -> Trial:
    (rows, outcomes, weights), score = validation, Graph(graph).run
    calibration = fit_calibration(scores := score(rows), outcomes, weights)
    chances = calibrate(calibration, scores)
    scored = outcomes, chances, weights
    wrong = wrong_way_shares(lambda some: calibrate(calibration, score(some)), rows, directions)
    return Trial(
        calibration, auc(*scored), brier(*scored), log_loss(*scored), float(wrong.max()), chances
    )


def best_of(trials: Iterable[Trial]) -> Trial:
    """Choose among those that keep to the directions, if any does.

    It goes by log loss, because a price needs the right probability and not only the right order.
    """
    return min(trials, key=lambda trial: (not trial.keeps_directions, trial.log_loss))

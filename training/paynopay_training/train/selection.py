"""Tries each candidate on validation rows, and fits the best again on all before the test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import Calibration
from paynopay_engine.model.calibration import calibrate
from paynopay_engine.model.scoring import Graph
from paynopay_engine.terminal import note
from paynopay_training.items.table import Items
from paynopay_training.models.arrays import BoolArray, Sample, Vector
from paynopay_training.models.calibration import fit_calibration
from paynopay_training.models.families import FAMILIES, Export, Family
from paynopay_training.models.metrics import row_losses
from paynopay_training.models.pooled import PooledBoosting
from paynopay_training.models.trials import Trial, best_of, try_graph
from paynopay_training.train.inputs import Inputs
from paynopay_training.train.raised import RaisedRows
from paynopay_training.train.split import FOLDS, LEAST_OF_EACH, Split, folds_of

POOLED = "boosting, with raised lines"


@dataclass(frozen=True)
class Candidate:
    name: str
    family: str
    description: str
    fit: Callable[[Items, int | None], Any]  # on these rows, and on nothing of that fold's accounts
    export: Export
    enforces_directions: bool
    learns: bool = True  # unless it came ready fitted


def of_family(family: Family, inputs: Inputs) -> Candidate:
    def fit(rows: Items, fold: int | None = None) -> Any:
        return family.fit(*rows.sample(inputs.columns), inputs.directions)

    enforces = family.fit_directed is not None
    return Candidate(family.name, family.name, family.description, fit, family.export, enforces)


def with_raised_lines(raised: RaisedRows, inputs: Inputs) -> Candidate:
    def fit(rows: Items, fold: int | None = None) -> PooledBoosting:
        known = raised.window_end <= rows.window_end.max()  # no later than the real rows' outcomes
        known &= raised.fold != fold
        more = Sample(raised.inputs[known], raised.cured[known])
        return PooledBoosting(
            rows.sample(inputs.columns), more, raised.line_minor[known], inputs.directions
        )

    boosting = FAMILIES["boosting"]
    return Candidate(POOLED, boosting.name, boosting.description, fit, PooledBoosting.graph, True)


@dataclass(frozen=True)
class Selection:
    chosen: Candidate
    estimator: Any  # fitted on all the rows before the test
    by_fold: list[bytes]  # graphs that each lack one fold's accounts; none if the rows are too few
    calibration: Calibration
    unseen_chances: Vector  # of the validation rows
    trials: dict[str, Trial]  # by candidate


def select(candidates: Sequence[Candidate], split: Split, inputs: Inputs) -> Selection:
    note(f"Fitting on {len(split.training):,} rows, validating on {len(split.validation):,} later")
    validation, trials = split.validation.sample(inputs.columns), {}
    for one in candidates:
        trial = trials[one.name] = try_graph(
            one.export(one.fit(split.training, None)), validation, inputs.directions
        )
        fault = "" if trial.keeps_directions else "  breaks the features' directions"
        note(f"  AUC {trial.auc:.3f}  log loss {trial.log_loss:.4f}  {one.name}{fault}")
        if not one.learns:
            _refuse_inverted(trial, validation.outcomes)
    best = best_of(trials.values())
    if POOLED in trials and _raised_lines_win(trials, best, split.validation):
        best = trials[POOLED]
    chosen = next(one for one in candidates if trials[one.name] is best)
    note(f"Chose {chosen.name}, on all {len(split.final):,} rows before the test")
    by_fold, calibration, chances = _fit_folds(chosen, split), best.calibration, best.chances
    if by_fold:
        # The final fit has learnt some of any drift that the validation period shows. The trial's
        # own calibration, made for a fit that had not, would correct that drift a second time.
        graphs, folds = list(map(Graph, by_fold)), folds_of(split.validation.account_id)
        scores = np.choose(folds, [graph.run(validation.rows) for graph in graphs])
        calibration = fit_calibration(scores, validation.outcomes, validation.weights)
        chances = calibrate(calibration, scores)
    return Selection(chosen, chosen.fit(split.final, None), by_fold, calibration, chances, trials)


def _refuse_inverted(trial: Trial, cured: BoolArray) -> None:
    """A model of default, which is the commoner kind, would return just the items that are safe."""
    by_chance = np.sqrt((1 / cured.sum() + 1 / (~cured).sum()) / 12)  # the AUC's standard error
    if trial.auc < 0.5 - 3 * by_chance:
        raise PaynopayError(
            f"the model's score is inverted: its AUC is {trial.auc:.2f} on the validation rows. It"
            " must give the chance of cure, not of default: fit it on `cured`, or have a graph"
            " give one minus its score"
        )


def _fit_folds(chosen: Candidate, split: Split) -> list[bytes]:
    final, folds = split.final, folds_of(split.final.account_id)
    outcomes = (np.bincount(final.cured[folds != fold], minlength=2) for fold in range(FOLDS))
    if not chosen.learns or min(map(min, outcomes)) < LEAST_OF_EACH:
        return []
    return [chosen.export(chosen.fit(final[folds != fold], fold)) for fold in range(FOLDS)]


def _raised_lines_win(trials: dict[str, Trial], best: Trial, validation: Items) -> bool:
    """They must help boosting, and bring it within a standard error of the best.

    A few validation rows rank the families by luck, so a close call goes to the most data.
    """
    pooled = trials[POOLED]
    gaps = row_losses(validation.cured, pooled.chances) - row_losses(validation.cured, best.chances)
    weights = validation.weight / validation.weight.sum()
    gap = float(weights @ gaps)
    error = float(np.linalg.norm(np.bincount(validation.account, weights * (gaps - gap))))
    return pooled.log_loss < trials["boosting"].log_loss and gap <= error

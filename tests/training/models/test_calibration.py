import numpy as np
from scipy.special import expit

from paynopay_contracts.manifest import Calibration
from paynopay_engine.model.calibration import calibrate
from paynopay_training.models.arrays import Sample
from paynopay_training.models.calibration import fit_calibration
from paynopay_training.models.families import FAMILIES
from paynopay_training.models.trials import Trial, best_of, try_family


def test_overconfident_scores_become_true_chances_up_to_the_top():
    random = np.random.default_rng(0)
    logits = random.uniform(-6, 6, 40_000)
    truth = expit(logits / 2 + 1.5)
    calibration = fit_calibration(expit(logits), random.random(len(truth)) < truth)
    chances = calibrate(calibration, expit(logits))
    assert np.abs(chances - truth).max() < 0.02
    assert np.abs(chances - truth)[truth > 0.98].max() < 0.003


def test_unanimous_votes_and_a_spotless_record_are_still_not_certainty():
    outcomes = np.arange(100) < 50
    scores = outcomes.astype(float)
    chances = calibrate(fit_calibration(scores, outcomes), scores)
    assert 0.005 < chances.min() < chances.max() < 0.995


def test_calibration_never_reverses_the_models_order():
    scores = np.linspace(0.01, 0.99, 500)
    assert fit_calibration(scores, scores < 0.5).slope > 0


def test_a_family_is_calibrated_on_rows_that_it_was_not_fitted_on(table):
    training, rows = (table.rows, table.outcomes), table.held_out
    usual = try_family(FAMILIES["logistic"], training, Sample(rows, table.held_out_outcomes))
    worse_times = table.held_out_outcomes & (np.arange(len(rows)) % 2 == 0)
    later = try_family(FAMILIES["logistic"], training, Sample(rows, worse_times))
    assert later.calibration.intercept < usual.calibration.intercept - 0.5


def test_the_best_family_is_the_one_with_the_truest_probabilities():
    ranks_well = Trial(
        FAMILIES["forest"], Calibration(), auc=0.9, brier=0.1, log_loss=0.5, chances=None
    )
    prices_well = Trial(
        FAMILIES["mlp"], Calibration(), auc=0.8, brier=0.1, log_loss=0.4, chances=None
    )
    assert best_of([ranks_well, prices_well]) is prices_well

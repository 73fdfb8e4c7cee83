import numpy as np
from scipy.special import expit

from paynopay_contracts.manifest import Calibration
from paynopay_engine.model.calibration import calibrate
from paynopay_training.models.arrays import Sample
from paynopay_training.models.calibration import fit_calibration
from paynopay_training.models.families import FAMILIES
from paynopay_training.models.trials import Trial, best_of, try_graph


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
    family, rows, no_directions = FAMILIES["logistic"], table.held_out, np.zeros(6)
    graph = family.export(family.fit(table.rows, table.outcomes))
    usual = try_graph(graph, Sample(rows, table.held_out_outcomes), no_directions)
    worse_times = table.held_out_outcomes & (np.arange(len(rows)) % 2 == 0)
    later = try_graph(graph, Sample(rows, worse_times), no_directions)
    assert later.calibration.intercept < usual.calibration.intercept - 0.5


def test_the_best_has_the_truest_probabilities_of_those_that_keep_to_the_directions():
    def trial(auc, log_loss, wrong_way=0):
        return Trial(Calibration(), auc, 0.1, log_loss, wrong_way, chances=None)

    ranks_well, prices_well, perverse = trial(0.9, 0.5), trial(0.8, 0.4), trial(0.9, 0.3, 0.06)
    assert best_of([ranks_well, prices_well, perverse]) is prices_well

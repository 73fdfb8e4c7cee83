import numpy as np
import pytest
from sklearn import metrics

from paynopay_training.models.metrics import (
    auc,
    auc_interval,
    brier,
    calibration_bands,
    importance,
    log_loss,
)


@pytest.fixture
def scored():
    random = np.random.default_rng(0)
    probabilities = np.round(random.uniform(0.05, 0.95, 400), 1).clip(0.05, 0.95)  # with ties
    return random.random(400) < probabilities, probabilities


def test_measures_agree_with_scikit_learn(scored):
    assert auc(*scored) == pytest.approx(metrics.roc_auc_score(*scored))
    assert brier(*scored) == pytest.approx(metrics.brier_score_loss(*scored))
    assert log_loss(*scored) == pytest.approx(metrics.log_loss(*scored))


def test_more_items_from_the_same_accounts_do_not_narrow_the_interval(scored):
    accounts = np.arange(400)
    low, high = auc_interval(*scored, accounts)
    assert low < auc(*scored) < high
    repeated = [np.repeat(column, 9) for column in scored]
    assert auc_interval(*repeated, np.repeat(accounts, 9)) == pytest.approx((low, high))
    by_item = auc_interval(*repeated, np.arange(3_600))
    assert by_item[1] - by_item[0] < (high - low) / 2


def test_an_interval_survives_a_single_negative_row():
    outcomes = np.arange(10) != 3
    low, high = auc_interval(outcomes, np.arange(10.0), np.arange(10))
    assert 0 <= low < high <= 1


def test_bands_hold_every_row_and_keep_equal_probabilities_together(scored):
    bands = calibration_bands(*scored)
    assert sum(band.rows for band in bands) == 400
    assert sum(band.rows * band.observed for band in bands) == pytest.approx(scored[0].sum())
    assert len(calibration_bands(scored[0], np.full(400, 0.5))) == 1


def test_importance_goes_to_the_columns_that_the_model_uses(table):
    def score(rows):
        return rows[:, 1].astype(float)

    unused, used = importance(score, table.rows, table.outcomes, [[0, 2], [1]])
    assert unused == 0
    assert used == pytest.approx(auc(table.outcomes, score(table.rows)) - 0.5, abs=0.03)

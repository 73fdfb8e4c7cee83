"""What a worker compares live items with, to measure drift."""

from collections.abc import Sequence

import numpy as np

from paynopay_contracts.manifest import Distribution, Feature
from paynopay_engine.model.drift import PROBABILITY, distribution_of
from paynopay_training.models.arrays import Matrix, Scorer, Vector

_MAIN_FEATURES = 10
_SAMPLE_ROWS = 500
# These move with the calendar, and would always look like drift.
_SEASONAL = {"day_of_month", "month", "weekday", "history_days", "days_to_payday", "days_to_income"}


def distributions(
    score: Scorer, features: Sequence[Feature], rows: Matrix, unseen_chances: Vector | None
) -> dict[str, Distribution]:
    """The main features are those that move the score most when they are shuffled.

    A model is surer of the rows that it was fitted on, so the chances come from validation.
    """
    random = np.random.default_rng(0)
    sample, donors = rows[random.integers(len(rows), size=(2, _SAMPLE_ROWS))]
    usual, effects = score(sample), {}
    for column, feature in enumerate(features):
        if feature.name not in _SEASONAL:
            shuffled = sample.copy()
            shuffled[:, column] = donors[:, column]
            effects[column] = np.abs(score(shuffled) - usual).mean()
    main = sorted(effects, key=lambda column: -effects[column])[:_MAIN_FEATURES]
    found = {features[column].name: distribution_of(rows[:, column]) for column in main}
    if unseen_chances is not None:
        found[PROBABILITY] = distribution_of(unseen_chances.astype(np.float32))
    return found

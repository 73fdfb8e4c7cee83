"""A run's features and probabilities, worked out together before its first decision."""

from collections.abc import Mapping, Sequence
from operator import attrgetter
from typing import get_args

import numpy as np

from paynopay_contracts.decisions import FallbackCause
from paynopay_contracts.policy import Policy
from paynopay_engine.core.account import currency_number
from paynopay_engine.core.cases import Cases
from paynopay_engine.core.features import COLUMN, Matrix, compute_features
from paynopay_engine.scoring import Model

CAUSES: tuple[FallbackCause | None, ...] = (None, *get_args(FallbackCause))
SCORED, NO_MODEL, OTHER_CURRENCY, SHORT_HISTORY, SCORING_FAULT, RULE_FAULT = range(len(CAUSES))


def features_with(cases: Cases, known: Sequence[Mapping[str, float | None]]) -> Matrix:
    """The known ones stand in, case by case, for those that the histories give."""
    features = compute_features(cases)
    for row, values in enumerate(known):
        for name in values.keys() & COLUMN.keys():
            features[row, COLUMN[name]] = values[name]
    return features


class Evidence:
    def __init__(self, cases: Cases, features: Matrix, model: Model | None, policy: Policy) -> None:
        self.cases = cases = cases.with_fresh_attributes(policy.attribute_max_age_days)
        self.features = features
        # For each case, its chance of cure or why it has none.
        self.chances = np.full(len(cases), np.nan)
        self.causes = np.full(len(cases), NO_MODEL, np.uint8)
        if model:
            item_types = list(map(attrgetter("item_type"), cases.requests))
            self.features = model.columns.extend(features, item_types, cases.attributes)
            self._score(cases, model, policy.min_history_days)

    def suppose(self, chances: float | Sequence[float | None] | None) -> None:
        """As if a model had said this of every case, or these of each. None is no score."""
        self.chances[:] = np.array(chances, np.float64)
        self.causes[:] = np.where(np.isnan(self.chances), NO_MODEL, SCORED)

    def _score(self, cases: Cases, model: Model, min_history_days: int) -> None:
        table = cases.table
        self.causes[:] = SCORED
        self.causes[self.features[:, COLUMN["history_days"]] < min_history_days] = SHORT_HISTORY
        self.causes[table["currency"] != currency_number(model.manifest.currency)] = OTHER_CURRENCY
        # Reservations are not known yet, so these are all the items that they might leave short.
        doubtful = table["others_open"] | (table["amount_minor"] > table["balance_minor"])
        (rows,) = (doubtful & (self.causes == SCORED)).nonzero()
        if len(rows):
            self.chances[rows] = model.probabilities(self.features.take(rows, axis=0))
        self.causes[np.isnan(self.chances) & (self.causes == SCORED)] = SCORING_FAULT

"""The second step: a batch's features and probabilities, with one call to the model."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from paynopay_engine.core._kernels.scores import Curve, note_scores, to_score
from paynopay_engine.core._kernels.work import Cause
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.requests import RequestBatch
from paynopay_engine.core.state.layout import currency_number
from paynopay_engine.features.attributes import Attributes
from paynopay_engine.features.catalogue import Matrix
from paynopay_engine.layouts import Floats, Integers
from paynopay_engine.model.scoring import Model

_NO_ROWS, _NO_EFFECTS = np.empty(0, np.int64), np.empty((0, 0), np.float32)


class Scores(NamedTuple):
    # A row for each request.
    attributes: Sequence[Attributes]  # those that are fresh enough for the policy
    features: Matrix  # the catalogue's, and then any that the model makes of the bank's own
    probabilities: Floats  # NaN where there is none
    causes: Integers  # of having none
    # The rows that the model was asked about, and for each its drivers' effects.
    scored: Integers = _NO_ROWS
    effects: Matrix = _NO_EFFECTS


def score(bundle: Bundle, requests: RequestBatch) -> Scores:
    definition, model, count = bundle.policy.definition, bundle.model, len(requests.table)
    if not model:
        return given_scores(bundle, requests, [None] * count)
    attributes = requests.fresh_attributes(definition.attribute_max_age_days)
    item_types = [debit.item_type for debit in requests.debits]
    features = model.columns.extend(requests.features, item_types, attributes)
    probabilities, causes, rows = np.empty(count), np.empty(count, int), np.empty(count, int)
    probabilities.fill(np.nan)
    currency, curve = _terms_of(model)
    asked = to_score(requests.table, features, definition.min_history_days, currency, causes, rows)
    rows, effects = rows[:asked], _NO_EFFECTS
    if asked:
        scores, effects = model.score(features.take(rows, axis=0))
        note_scores(rows, scores, curve, probabilities, causes)
    return Scores(attributes, features, probabilities, causes, rows, effects)


def given_scores(
    bundle: Bundle, requests: RequestBatch, given: Sequence[float | None] | Floats
) -> Scores:
    """Let these probabilities stand in for the model. None or NaN is no score."""
    attributes = requests.fresh_attributes(bundle.policy.definition.attribute_max_age_days)
    probabilities = np.array(given, np.float64)
    causes = np.where(np.isnan(probabilities), Cause.NO_MODEL.value, Cause.NONE.value)
    return Scores(attributes, requests.features, probabilities, causes)


@lru_cache(maxsize=16)
def _terms_of(model: Model) -> tuple[int, Curve]:
    curve = Curve(*(float(getattr(model.manifest.calibration, name)) for name in Curve._fields))
    return currency_number(model.manifest.currency), curve

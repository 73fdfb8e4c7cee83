"""A batch's model inputs and probabilities, worked out together before its first decision."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from paynopay_engine.core._kernels.scores import to_score
from paynopay_engine.core._kernels.work import Cause, RequestRow
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.requests import RequestBatch
from paynopay_engine.core.state.layout import currency_number
from paynopay_engine.layouts import Table
from paynopay_engine.model.scoring import Model


class Scores:
    def __init__(
        self, bundle: Bundle, requests: RequestBatch, given: Sequence[float | None] | None
    ) -> None:
        """Ask the bundle's model, unless the probabilities are given. There, None is no score."""
        definition, model = bundle.policy.definition, bundle.model
        self.attributes = requests.fresh_attributes(definition.attribute_max_age_days)
        self.features = requests.features
        self.probabilities = np.full(len(requests), np.nan)
        self.causes = np.full(
            len(requests), Cause.NO_MODEL.value, np.int64
        )  # of having no probability
        self.effects = np.zeros((len(requests), len(model.drivers) if model else 0), np.float32)
        if given is not None:
            self.probabilities[:] = np.array(given, np.float64)
            self.causes[~np.isnan(self.probabilities)] = Cause.NONE.value
        elif model:
            item_types = list(map(attrgetter("item_type"), requests.debits))
            self.features = model.columns.extend(self.features, item_types, self.attributes)
            self._score(requests.table, model, definition.min_history_days)

    def _score(self, table: Table[RequestRow], model: Model, min_history_days: int) -> None:
        currency, rows = currency_number(model.manifest.currency), np.empty(len(table), np.int64)
        if count := to_score(table, self.features, min_history_days, currency, self.causes, rows):
            rows = rows[:count]
            probabilities, self.effects[rows] = model.score(self.features.take(rows, axis=0))
            self.probabilities[rows] = probabilities
            self.causes[rows[np.isfinite(probabilities)]] = Cause.NONE.value

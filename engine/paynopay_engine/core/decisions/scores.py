"""A batch's model inputs and probabilities, worked out together before its first decision."""

from collections.abc import Sequence
from operator import attrgetter

import numpy as np

from paynopay_engine.core._kernels.work import Cause, RequestRow
from paynopay_engine.core.bundle import Bundle
from paynopay_engine.core.requests import RequestBatch
from paynopay_engine.core.state.layout import currency_number
from paynopay_engine.features.catalogue import COLUMN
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
        causes = self.causes
        causes[:] = Cause.NONE.value
        causes[self.features[:, COLUMN["history_days"]] < min_history_days] = (
            Cause.SHORT_HISTORY.value
        )
        causes[table["currency"] != currency_number(model.manifest.currency)] = (
            Cause.OTHER_CURRENCY.value
        )
        # Reservations are not known yet, so these are all the items that they might leave short.
        doubtful = table["others_open"] | (table["amount_minor"] > table["balance_minor"])
        (rows,) = (doubtful & (causes == Cause.NONE.value)).nonzero()
        if len(rows):
            scored = model.score(self.features.take(rows, axis=0))
            self.probabilities[rows], self.effects[rows] = scored
        causes[np.isnan(self.probabilities) & (causes == Cause.NONE.value)] = (
            Cause.SCORING_FAULT.value
        )

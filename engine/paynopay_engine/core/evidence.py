"""A batch's features and probabilities, worked out together before its first decision."""

from collections.abc import Mapping, Sequence
from functools import cache
from math import isnan

import numpy as np
import orjson
from msgspec import Raw

from paynopay_contracts.decisions import FallbackCause
from paynopay_contracts.manifest import HORIZON
from paynopay_engine.core.features import COLUMN, FEATURE_NAMES, compute_features
from paynopay_engine.core.steps import Case
from paynopay_engine.scoring import Model


@cache
def _template(names: tuple[str, ...]) -> bytes:
    return b"{" + b",".join(orjson.dumps(n).replace(b"%", b"%%") + b":%b" for n in names) + b"}"


class Evidence:
    def __init__(
        self,
        cases: Sequence[Case],
        model: Model | None,
        min_history_days: int,
        known_features: Sequence[Mapping[str, float | None]] = (),
    ) -> None:
        """`known_features` stand in, case by case, for those that the histories give."""
        self.features = compute_features(cases)
        for row, known in enumerate(known_features):
            for name in known.keys() & COLUMN.keys():
                self.features[row, COLUMN[name]] = known[name]
        # For each case, its chance of cure or why it has none.
        self.chances: list[float | FallbackCause] = ["no_model"] * len(cases)
        self.horizon = model.manifest.horizon_business_days if model else HORIZON
        self._template = _template(tuple(model.columns.names if model else FEATURE_NAMES))
        if model:
            item_types = [case.request.item_type for case in cases]
            attributes = [case.attributes for case in cases]
            self.features = model.columns.extend(self.features, item_types, attributes)
            self._score(cases, model, min_history_days)

    def _score(self, cases: Sequence[Case], model: Model, min_history_days: int) -> None:
        history_days = self.features[:, COLUMN["history_days"]].tolist()
        currency = model.manifest.currency
        rows = []
        for row, case in enumerate(cases):
            if case.request.currency != currency:
                self.chances[row] = "other_currency"
            elif history_days[row] < min_history_days:
                self.chances[row] = "short_history"
            # Reservations are not known yet, so score whatever they might leave uncovered.
            elif case.others_open or case.request.amount_minor > case.balance_minor:
                rows.append(row)
        if rows:
            chances = model.probabilities(self.features[np.array(rows)]).tolist()
            for row, chance in zip(rows, chances, strict=True):
                self.chances[row] = "scoring_fault" if isnan(chance) else chance

    def features_json(self, row: int) -> Raw:
        values = orjson.dumps(self.features[row], option=orjson.OPT_SERIALIZE_NUMPY)
        return Raw(self._template % tuple(values[1:-1].split(b",")))

"""A batch's features and probabilities, worked out together before its first decision."""

from collections.abc import Mapping, Sequence
from math import isnan

from msgspec import Raw

from paynopay_contracts.decisions import FallbackCause
from paynopay_contracts.manifest import HORIZON
from paynopay_engine.core.feature_json import named_rows
from paynopay_engine.core.features import COLUMN, FEATURE_NAMES, Matrix, compute_features
from paynopay_engine.core.steps import Case
from paynopay_engine.scoring import Model

_FEATURE_NAMES = tuple(FEATURE_NAMES)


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
        # Reservations are not known yet, so these are all the items that they might leave short.
        self._doubtful = [
            row
            for row, case in enumerate(cases)
            if case.others_open or case.request.amount_minor > case.balance_minor
        ]
        self._names = model.columns.names if model else _FEATURE_NAMES
        self._json: dict[int, Raw] = {}
        if model:
            item_types = [case.request.item_type for case in cases]
            attributes = [case.attributes for case in cases]
            self.features = model.columns.extend(self.features, item_types, attributes)
            self._score(cases, model, min_history_days)

    def _score(self, cases: Sequence[Case], model: Model, min_history_days: int) -> None:
        history_days = self.features[:, COLUMN["history_days"]].tolist()
        currency, rows = model.manifest.currency, []
        for row in self._doubtful:
            if cases[row].request.currency != currency:
                self.chances[row] = "other_currency"
            elif history_days[row] < min_history_days:
                self.chances[row] = "short_history"
            else:
                rows.append(row)
        if rows:
            chances = model.probabilities(self._rows(rows)).tolist()
            for row, chance in zip(rows, chances, strict=True):
                self.chances[row] = "scoring_fault" if isnan(chance) else chance

    def _rows(self, rows: list[int]) -> Matrix:
        return (
            self.features if len(rows) == len(self.features) else self.features.take(rows, axis=0)
        )

    def features_json(self, row: int) -> Raw:
        if row not in self._json:
            rows = [row] if self._json else sorted({row, *self._doubtful})
            self._json.update(zip(rows, named_rows(self._names, self._rows(rows)), strict=True))
        return self._json[row]

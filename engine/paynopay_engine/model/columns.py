"""A model's input: the engine's features, the item's type and the bank's attributes."""

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import compress

import numpy as np

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import Feature
from paynopay_contracts.spellings import as_word
from paynopay_engine.features.attributes import Attributes, Value
from paynopay_engine.features.catalogue import COLUMN, FEATURE_NAMES, Matrix


def _bank_value(feature: Feature, item_type: str, held: Attributes) -> float:
    if feature.source == "item_type" and feature.equals is not None:
        return as_word(item_type) == as_word(feature.equals)
    value: Value | None = held.get(feature.key)
    if feature.equals is not None:
        return value == feature.equals if isinstance(value, str) else np.nan
    return np.nan if value is None or isinstance(value, str) else value


class Columns:
    """Lays out a model's input: in training and in service alike."""

    def __init__(self, features: Sequence[Feature]) -> None:
        unknown = [f.key for f in features if f.source == "engine" and f.key not in COLUMN]
        if unknown:
            raise PaynopayError(
                f"the model needs the unknown feature {unknown[0]}: upgrade paynopay"
            )
        bank = [feature for feature in features if feature.source != "engine"]
        # The columns of one text lie together, whatever the model's order.
        texts = [(one.source, one.key, one.equals is None) for one in bank]
        places = sorted(range(len(bank)), key=lambda place: texts.index(texts[place]))
        self._bank = [bank[place] for place in places]
        self._row_without_attributes = lru_cache(256)(partial(self._bank_row, held={}))
        self.names = (*FEATURE_NAMES, *(feature.name for feature in self._bank))
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise PaynopayError(f"the model has two features named {twice[0]}: rename an attribute")
        self.selected = tuple(feature.name for feature in features)
        self._order = np.array(list(map(self.names.index, self.selected)))
        self._if_unknown = np.array([feature.if_unknown for feature in features], np.float32)
        self._has_stand_ins = any(feature.if_unknown is not None for feature in features)

    def extend(
        self, engine: Matrix, item_types: Sequence[str], attributes: Sequence[Attributes]
    ) -> Matrix:
        """Add the bank's features after the engine's, under `names`. What is missing is NaN."""
        if not self._bank:
            return engine
        rows = list(map(self._row_without_attributes, item_types))
        for item in compress(range(len(rows)), attributes):
            rows[item] = self._bank_row(item_types[item], attributes[item])
        bank = np.frombuffer(b"".join(rows), np.float32).reshape(len(rows), len(self._bank))
        return np.concatenate([engine, bank], axis=1)

    def _bank_row(self, item_type: str, held: Attributes) -> bytes:
        values = [_bank_value(one, item_type, held) for one in self._bank]
        return np.array(values, np.float32).tobytes()

    def select(self, extended: Matrix) -> Matrix:
        """Take the model's own columns, in its order."""
        inputs = extended.take(self._order, axis=1)
        if self._has_stand_ins:
            np.copyto(inputs, self._if_unknown, where=np.isnan(inputs))
        return inputs

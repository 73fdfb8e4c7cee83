"""How far the items being scored have moved from those that the model was trained on."""

import numpy as np
from numpy.typing import NDArray

from paynopay_contracts.manifest import Distribution
from paynopay_engine.core import Matrix
from paynopay_engine.model.scoring import Model

PROBABILITY = "probability"
_WINDOW = 10_000
_FEWEST = 1_000  # with fewer, chance alone gives an index that looks like drift
_EMPTY_BIN = 1e-4


def shares(values: NDArray[np.float32], edges: list[float]) -> NDArray[np.float64]:
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bins, minlength=len(edges) + 2) / len(values)


def distribution_of(values: NDArray[np.float32]) -> Distribution:
    """In tenths, or fewer where values repeat."""
    known = values[~np.isnan(values)]
    tenths = np.arange(1, 10) / 10
    edges = np.unique(np.quantile(known, tenths, method="lower")).tolist() if len(known) else []
    return Distribution(edges=edges, shares=shares(values, edges).round(6).tolist())


def stability_index(expected: Distribution, values: NDArray[np.float32]) -> float:
    """The population stability index: under 0.1 is steady, and over 0.25 has moved."""
    then = np.maximum(expected.shares, _EMPTY_BIN)
    now = np.maximum(shares(values, expected.edges), _EMPTY_BIN)
    return float(((now - then) * np.log(now / then)).sum())


class Drift:
    """One model's last 10,000 scored items."""

    def __init__(self, model: Model) -> None:
        self._expected = model.manifest.distributions
        features = [name for name in self._expected if name in model.columns.names]
        self._names = [PROBABILITY, *features]
        self._columns = np.array([model.columns.names.index(name) for name in features], np.intp)
        self._window = np.empty((_WINDOW, len(self._names)), np.float32)
        self._seen = 0

    def add(self, features: Matrix, chances: NDArray[np.float64]) -> None:
        rows = np.arange(self._seen, self._seen + len(chances)) % _WINDOW
        self._window[rows, 0] = chances
        self._window[rows, 1:] = features.take(self._columns, axis=1)
        self._seen += len(chances)

    def indices(self) -> dict[str, float]:
        if self._seen < _FEWEST:
            return {}
        return {
            name: stability_index(self._expected[name], self._window[: self._seen, column])
            for column, name in enumerate(self._names)
            if name in self._expected
        }

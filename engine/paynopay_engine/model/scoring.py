"""A bundle's model: its input columns, its ONNX graph and its calibration."""

import logging
from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import (
    MODEL_INPUT,
    MODEL_OUTPUT,
    Calibration,
    Feature,
    Manifest,
)
from paynopay_engine.core import COLUMN, FEATURE_NAMES, Matrix
from paynopay_engine.features.attributes import Attributes, Value

SCORE_TOLERANCE = 1e-5

log = logging.getLogger(__name__)


class Graph:
    """An ONNX graph on one thread: idle thread pools spin, and workers scale by process."""

    def __init__(self, model: bytes) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def run(self, inputs: Matrix) -> NDArray[np.float64]:
        """Uncalibrated scores, one for each row."""
        (scores,) = self._session.run([MODEL_OUTPUT], {MODEL_INPUT: inputs})
        return np.asarray(scores, np.float64).reshape(len(inputs))


def logit(scores: NDArray[np.float64], margin: float) -> NDArray[np.float64]:
    kept = np.minimum(np.maximum(scores, margin), 1 - margin)
    odds: NDArray[np.float64] = np.log(kept / (1 - kept))
    return odds


def calibrate(calibration: Calibration, scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Rounded as it is published, so that anyone can redo a decision's sums from the decision."""
    odds = calibration.slope * logit(scores, calibration.score_margin) + calibration.intercept
    chance = 1 / (1 + np.exp(-odds))
    kept: NDArray[np.float64] = chance.clip(calibration.margin, 1 - calibration.margin)
    return kept.round(6)


def _bank_value(feature: Feature, value: Value | None) -> float:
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
        self._bank = [feature for feature in features if feature.source != "engine"]
        self.names = (*FEATURE_NAMES, *(feature.name for feature in self._bank))
        if twice := [name for name, count in Counter(self.names).items() if count > 1]:
            raise PaynopayError(f"the model has two features named {twice[0]}: rename an attribute")
        self._order = np.array([self.names.index(feature.name) for feature in features])

    def extend(
        self, engine: Matrix, item_types: Sequence[str], attributes: Sequence[Attributes]
    ) -> Matrix:
        """The engine's features and then the bank's, under `names`. What is missing is NaN."""
        if not self._bank:
            return engine
        # Items of one type with no attributes share a row.
        place_of = {item_type: place for place, item_type in enumerate(set(item_types))}
        rows = [self._bank_row(item_type, {}) for item_type in place_of]
        places = list(map(place_of.__getitem__, item_types))
        for item in compress(range(len(places)), attributes):
            places[item] = len(rows)
            rows.append(self._bank_row(item_types[item], attributes[item]))
        bank = np.array(rows, np.float32).reshape(len(rows), len(self._bank))
        return np.concatenate([engine, bank.take(np.array(places, np.intp), axis=0)], axis=1)

    def _bank_row(self, item_type: str, held: Attributes) -> list[float]:
        return [
            _bank_value(
                feature, item_type if feature.source == "item_type" else held.get(feature.key)
            )
            for feature in self._bank
        ]

    def select(self, extended: Matrix) -> Matrix:
        """The model's own columns, in its order."""
        return extended.take(self._order, axis=1)


class Model:
    def __init__(self, manifest: Manifest, model: bytes) -> None:
        self.manifest, self.onnx = manifest, model
        self.columns = Columns(manifest.features)
        references = manifest.reference_rows
        try:
            self._graph = Graph(model)
            scores = self._graph.run(np.array([row.values for row in references], np.float32))
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise PaynopayError(f"onnxruntime cannot run the model: {error}") from None
        error_size = np.abs(scores - [row.score for row in references]).max()
        if not error_size <= SCORE_TOLERANCE:
            raise PaynopayError(
                f"the model's reference rows are off by {error_size:.2g} with onnxruntime"
                f" {onnxruntime.__version__}: use the version in its manifest, or train it again"
            )

    def probabilities(self, extended: Matrix) -> NDArray[np.float64]:
        """The chance of cure for each row, or NaN where scoring failed."""
        try:
            scores = self._graph.run(self.columns.select(extended))
        except Exception as error:  # the items still get a decision, from the fallback
            log.error("scoring failed: %s", type(error).__name__)
            return np.full(len(extended), np.nan)
        return calibrate(self.manifest.calibration, np.where(np.isinf(scores), np.nan, scores))

"""A bundle's ONNX graph, checked at load and run on a batch at a time."""

import logging

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import (
    MODEL_INPUT,
    MODEL_OUTPUT,
    Manifest,
)
from paynopay_engine.features.catalogue import Matrix
from paynopay_engine.model.calibration import calibrate
from paynopay_engine.model.columns import Columns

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
        """Give each row's score, before calibration."""
        (scores,) = self._session.run([MODEL_OUTPUT], {MODEL_INPUT: inputs})
        return np.asarray(scores, np.float64).reshape(len(inputs))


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
        """Give each row's probability of cure, or NaN where scoring failed."""
        try:
            scores = self._graph.run(self.columns.select(extended))
        except Exception as error:  # the items still get a decision, from the fallback
            log.error("scoring failed: %s", type(error).__name__)
            return np.full(len(extended), np.nan)
        return calibrate(self.manifest.calibration, np.where(np.isinf(scores), np.nan, scores))

"""A bundle's ONNX graph, checked at load and run on a batch at a time."""

import logging
from contextlib import suppress

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import (
    DRIVERS_OUTPUT,
    MODEL_INPUT,
    MODEL_OUTPUT,
    Manifest,
)
from paynopay_engine.features.catalogue import Matrix
from paynopay_engine.features.drivers import ATTRIBUTE, DRIVERS
from paynopay_engine.model.columns import Columns

SCORE_TOLERANCE = 1e-5
_TRIES = 3

log = logging.getLogger(__name__)


class Graph:
    """An ONNX graph on one thread: idle thread pools spin, and workers scale by process."""

    def __init__(self, model: bytes, *, row_by_row: bool = False) -> None:
        self._row_by_row = row_by_row
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        self._session = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
        self.output_names = [output.name for output in self._session.get_outputs()]

    def run(self, inputs: Matrix) -> NDArray[np.float64]:
        """Give each row's score, before calibration."""
        (scores,) = self.outputs(inputs, [MODEL_OUTPUT])
        return np.asarray(scores, np.float64).reshape(len(inputs))

    def outputs(self, inputs: Matrix, names: list[str]) -> list[Matrix]:
        if self._row_by_row:
            rows = (self._session.run(names, {MODEL_INPUT: row[None]}) for row in inputs)
            return list(map(np.concatenate, zip(*rows, strict=True)))
        outputs: list[Matrix] = self._session.run(names, {MODEL_INPUT: inputs})
        return outputs


class Model:
    def __init__(self, manifest: Manifest, model: bytes) -> None:
        self.manifest, self.onnx = manifest, model
        self.columns = Columns(manifest.features)
        self.attributes = {one.key for one in manifest.features if one.source == "attribute"}
        self.drivers = manifest.drivers or []
        known = {*DRIVERS, *(ATTRIBUTE + name for name in self.attributes)}
        if unknown := [code for code in self.drivers if code not in known]:
            raise PaynopayError(f"the model has the unknown driver {unknown[0]}: upgrade paynopay")
        width = len(manifest.features)
        if manifest.typical and not len(manifest.typical) == len(self.drivers) == width:
            raise PaynopayError("the model's typical values and drivers do not match its features")
        self._outputs = [MODEL_OUTPUT, DRIVERS_OUTPUT] if self.drivers else [MODEL_OUTPUT]
        references = manifest.reference_rows
        try:
            self._graph = Graph(model, row_by_row=bool(manifest.row_by_row))
            scores, _ = self._run(np.array([row.values for row in references], np.float32))
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise PaynopayError(f"onnxruntime cannot run the model: {error}") from None
        error_size = np.abs(scores - [row.score for row in references]).max()
        if not error_size <= SCORE_TOLERANCE:
            raise PaynopayError(
                f"the model's reference rows are off by {error_size:.2g} with onnxruntime"
                f" {onnxruntime.__version__}: use the version in its manifest, or train it again"
            )

    def __reduce__(self) -> tuple[object, ...]:
        return Model, (self.manifest, self.onnx)

    def score(self, extended: Matrix) -> tuple[NDArray[np.float64], Matrix]:
        """Give each row's uncalibrated score, or NaN if it failed, and its drivers' effects."""
        inputs = self.columns.select(extended)
        try:
            return self._run(inputs)
        except Exception as error:  # onnxruntime's errors share no narrower base
            log.error("scoring failed, and is tried again row by row: %s", type(error).__name__)
            return self._run_singly(inputs)

    def _run_singly(self, inputs: Matrix) -> tuple[NDArray[np.float64], Matrix]:
        """Fail only the rows that keep failing alone, as they would in any worker and batch."""
        scores = np.full(len(inputs), np.nan)
        effects = np.zeros((len(inputs), len(self.drivers)), np.float32)
        for row in range(len(inputs)):
            for _ in range(_TRIES):
                with suppress(Exception):  # the item still gets a decision, from the fallback
                    scores[row : row + 1], effects[row : row + 1] = self._run(inputs[row : row + 1])
                    break
        return scores, effects

    def _run(self, inputs: Matrix) -> tuple[NDArray[np.float64], Matrix]:
        outputs = self._graph.outputs(inputs, self._outputs)
        effects = np.asarray(outputs[1] if self.drivers else (), np.float32)
        return (
            np.asarray(outputs[0], np.float64).reshape(len(inputs)),
            effects.reshape(len(inputs), len(self.drivers)),
        )

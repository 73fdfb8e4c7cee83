"""Writing an ONNX graph with the input and output that a bundle promises."""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper
from onnx.shape_inference import infer_shapes
from onnx.utils import Extractor

from paynopay_contracts.manifest import DRIVERS_OUTPUT, MODEL_INPUT, MODEL_OUTPUT

ML_DOMAIN = "ai.onnx.ml"

# Pinned, so that a newer onnx package cannot write what a worker's runtime cannot read.
_IR_VERSION = 8
OPSETS = {"": 17, ML_DOMAIN: 3}


class GraphBuilder:
    """A graph in the making. A method that adds one value returns its name."""

    def __init__(self, width: int, prefix: str = "") -> None:
        self._width, self._prefix = width, prefix
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []

    def constant(self, values: ArrayLike, dtype: DTypeLike = np.float64) -> str:
        name = f"{self._prefix}constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def apply(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"{self._prefix}{operator}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(operator, inputs, [name], **attributes))
        return name

    def double(self, value: str) -> str:
        return self.apply("Cast", value, to=TensorProto.DOUBLE)

    def clip(self, value: str, low: float, high: float) -> str:
        return self.apply("Clip", value, self.constant(low), self.constant(high))

    def include(self, model: onnx.ModelProto, value: str) -> None:
        """Add the part of `model` that makes `value`. Its input must be a value of this graph."""
        part = Extractor(infer_shapes(model)).extract_model([model.graph.input[0].name], [value])
        self._nodes += part.graph.node
        # They come in a set's order, which differs from one process to the next.
        self._constants += sorted(part.graph.initializer, key=lambda constant: constant.name)

    def feed(self, value: str, model: bytes, inputs: list[onnx.ValueInfoProto]) -> bytes:
        """The finished graph `model`, fed with `value`, which this one makes from `inputs`."""
        whole = onnx.load_from_string(model)
        own = [*self._nodes, helper.make_node("Identity", [value], [MODEL_INPUT])]
        graph = helper.make_graph(
            [*own, *whole.graph.node],
            "paynopay",
            inputs,
            whole.graph.output,
            [*self._constants, *whole.graph.initializer],
        )
        whole.graph.CopyFrom(graph)
        onnx.checker.check_model(whole)
        return bytes(whole.SerializeToString())

    def columns(self, value: str, start: int, stop: int) -> str:
        ends = (self.constant([number], np.int64) for number in (start, stop, 1))
        return self.apply("Slice", value, *ends)

    def finish(self, score: str, effects: str | None = None) -> bytes:
        """The ONNX file that gives `score`, of shape [rows, 1], and any drivers' `effects`."""
        outputs: list[tuple[str, str, int | str]]
        outputs = [
            (score, MODEL_OUTPUT, 1),
            *([(effects, DRIVERS_OUTPUT, "drivers")] if effects else []),
        ]
        casts = [
            helper.make_node("Cast", [v], [name], to=TensorProto.FLOAT) for v, name, _ in outputs
        ]
        graph = helper.make_graph(
            [*self._nodes, *casts],
            "paynopay",
            [helper.make_tensor_value_info(MODEL_INPUT, TensorProto.FLOAT, ["rows", self._width])],
            [
                helper.make_tensor_value_info(name, TensorProto.FLOAT, ["rows", width])
                for _, name, width in outputs
            ],
            self._constants,
        )
        model = helper.make_model(
            graph,
            producer_name="paynopay",
            ir_version=_IR_VERSION,
            opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        )
        onnx.checker.check_model(model)
        return bytes(model.SerializeToString())

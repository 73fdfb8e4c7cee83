"""A modeller's own estimator or ONNX graph, given the input and output that a bundle promises."""

import math
import warnings

import onnx
from onnx import TensorProto, helper
from onnx.compose import add_prefix
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import BaseEstimator

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import MODEL_INPUT, MODEL_OUTPUT
from paynopay_training.models.export.graph import OPSETS

_DECIMALS = (TensorProto.FLOAT, TensorProto.DOUBLE)


def converted_graph(estimator: BaseEstimator, width: int) -> bytes:
    try:
        with warnings.catch_warnings(action="ignore"):
            rows = [("rows", FloatTensorType([None, width]))]
            model = convert_sklearn(estimator, "paynopay", rows, target_opset=OPSETS)
    except Exception as error:  # its converters raise all kinds
        raise PaynopayError(f"skl2onnx cannot convert the estimator: {error!r}") from None
    return adapted_graph(model, width)


def adapted_graph(model: onnx.ModelProto, width: int, *, clipped: bool = True) -> bytes:
    """Feed a graph with a bundle's input, and take the last column of its probabilities.

    In float32, votes can add up to a little over 1. The gate refuses a graph that is further out.
    """
    model = add_prefix(model, "own/")
    graph = model.graph
    constants = {constant.name for constant in graph.initializer}
    inputs = [one for one in graph.input if one.name not in constants]
    tensors = [one.type.tensor_type for one in inputs]
    shapes = [[size.dim_value for size in tensor.shape.dim][1:] for tensor in tensors]
    if shapes != [[width]] or tensors[0].elem_type not in _DECIMALS:
        raise PaynopayError(
            f"the graph must have one input, of floats shaped [rows, {width}]: a column for each of"
            " `inputs`, in their order"
        )
    # skl2onnx ends a classifier by making a dictionary of each row's probabilities.
    chances = [node.input[0] for node in graph.node if node.op_type == "ZipMap"]
    chances += [one.name for one in graph.output if one.type.tensor_type.elem_type in _DECIMALS]
    if len(chances) != 1:
        raise PaynopayError(
            "the graph must have one output of floats, ending in the chance of cure"
        )
    nodes = [
        helper.make_node("Cast", [MODEL_INPUT], [inputs[0].name], to=tensors[0].elem_type),
        *(node for node in graph.node if node.op_type != "ZipMap"),
        helper.make_node("Flatten", chances, ["chances"], axis=1),
        helper.make_node("Gather", ["chances", "last"], ["chance"], axis=1),
        helper.make_node("Cast", ["chance"], ["float"], to=TensorProto.FLOAT),
        helper.make_node("Max", ["float", "least"], ["raised"]),
        helper.make_node("Min", ["raised", "most"], [MODEL_OUTPUT]),
    ]
    least, most = (0, 1) if clipped else (-math.inf, math.inf)
    own = [
        helper.make_tensor("last", TensorProto.INT64, [1], [-1]),
        helper.make_tensor("least", TensorProto.FLOAT, [1], [least]),
        helper.make_tensor("most", TensorProto.FLOAT, [1], [most]),
    ]
    model.graph.CopyFrom(
        helper.make_graph(
            nodes,
            "paynopay",
            [helper.make_tensor_value_info(MODEL_INPUT, TensorProto.FLOAT, ["rows", width])],
            [helper.make_tensor_value_info(MODEL_OUTPUT, TensorProto.FLOAT, ["rows", 1])],
            [*graph.initializer, *own],
        )
    )
    model.opset_import.sort(key=lambda opset: opset.domain)  # a bundle's id is a hash of its bytes
    return bytes(model.SerializeToString())

"""Networks and logistic regressions as ONNX graphs.

All arithmetic is in double: in float32, a matrix product rounds differently from one batch size
to the next, and a row's score would depend on its neighbours.
"""

import numpy as np
from skl2onnx.common.data_types import DoubleTensorType
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from paynopay_contracts.manifest import MODEL_INPUT
from paynopay_training.models.arrays import IntArray
from paynopay_training.models.export.conversion import convert
from paynopay_training.models.export.graph import GraphBuilder
from paynopay_training.models.signed_log import LIMIT_DEVIATIONS, SignedLogScaler


def layered_graph(pipeline: Pipeline, groups: IntArray | None = None) -> bytes:
    """Export an `MLPClassifier` or a `LogisticRegression`, alone or after a `SignedLogScaler`."""
    graph = GraphBuilder(pipeline.n_features_in_)
    rows = _scaled(graph, pipeline[0]) if len(pipeline) > 1 else graph.double(MODEL_INPUT)
    model = convert(pipeline[-1], rows, DoubleTensorType)
    # What follows the last sigmoid works out a label, which only costs time.
    *_, score = (node.output[0] for node in model.graph.node if node.op_type == "Sigmoid")
    graph.include(model, score)
    if isinstance(pipeline[-1], LogisticRegression):  # it has a column for each class
        score = graph.apply("Gather", score, graph.constant([1], np.int64), axis=1)
    return graph.finish(score, None if groups is None else _effects(graph, pipeline, rows, groups))


def _effects(graph: GraphBuilder, pipeline: Pipeline, rows: str, groups: IntArray) -> str:
    """Share among the groups the distance in log odds from the mean row.

    That is exact for a regression. A hidden unit passes on its inputs in proportion to how far it
    moved (DeepLIFT's rescale rule), so a network's effects add up exactly too.
    """
    scaler, model = pipeline[0], pipeline[-1]
    mean = np.concatenate([np.zeros(len(groups)), scaler.unknown_share_])
    members = np.eye(groups.max() + 1)[np.concatenate([groups, groups[scaler.flagged_]])]
    moved = graph.apply("Sub", rows, graph.constant(mean))
    if isinstance(model, LogisticRegression):
        return graph.apply("MatMul", moved, graph.constant(model.coef_.T * members))
    inner, outer = model.coefs_
    usual = mean @ inner + model.intercepts_[0]
    change = graph.apply("MatMul", moved, graph.constant(inner))
    active = graph.apply(
        "Max", graph.apply("Add", change, graph.constant(usual)), graph.constant(0)
    )
    rise = graph.apply("Abs", graph.apply("Sub", active, graph.constant(usual.clip(0))))
    run = graph.apply("Max", graph.apply("Abs", change), graph.constant(1e-12))
    slopes = graph.apply(
        "MatMul", graph.apply("Div", rise, run), graph.constant((inner * outer.T).T)
    )
    return graph.apply("MatMul", graph.apply("Mul", moved, slopes), graph.constant(members))


def _scaled(graph: GraphBuilder, scaler: SignedLogScaler) -> str:
    """Add the scaler's `transform` by hand: it is our own, so skl2onnx has no converter for it."""
    rows, unknown = graph.double(MODEL_INPUT), graph.apply("IsNaN", MODEL_INPUT)
    sizes = graph.apply("Div", graph.apply("Abs", rows), graph.constant(scaler.unit_))
    logs = graph.apply("Log", graph.apply("Add", sizes, graph.constant(1)))
    signed = graph.apply("Mul", graph.apply("Sign", rows), logs)
    centred = graph.apply("Sub", signed, graph.constant(scaler.mean_))
    standard = graph.apply("Mul", centred, graph.constant(scaler.gain_))
    clipped = graph.clip(standard, -LIMIT_DEVIATIONS, LIMIT_DEVIATIONS)
    values = graph.apply("Where", unknown, graph.constant(0), clipped)
    if not len(scaler.flagged_):
        return values
    flags = graph.apply("Gather", unknown, graph.constant(scaler.flagged_, np.int64), axis=1)
    return graph.apply("Concat", values, graph.double(flags), axis=1)

"""Networks and logistic regressions as ONNX graphs.

All arithmetic is in double: in float32, a matrix product rounds differently from one batch size
to the next, and a row's score would depend on its neighbours.
"""

from collections.abc import Sequence

from sklearn.pipeline import Pipeline

from paynopay_contracts.manifest import MODEL_INPUT
from paynopay_training.models.arrays import Vector
from paynopay_training.models.graph import GraphBuilder
from paynopay_training.models.squash import Squash

_ACTIVATIONS = {"identity": "Identity", "logistic": "Sigmoid", "relu": "Relu", "tanh": "Tanh"}


def network_graph(pipeline: Pipeline) -> bytes:
    """For an `MLPClassifier`, after a `Squash` unless its input is scaled and has no gaps."""
    network = pipeline[-1]
    squash = pipeline[0] if len(pipeline) > 1 else None
    hidden = [_ACTIVATIONS[network.activation]] * (len(network.coefs_) - 1)
    layers = zip(network.coefs_, network.intercepts_, [*hidden, "Sigmoid"], strict=True)
    return _layered_graph(squash, list(layers))


def regression_graph(pipeline: Pipeline) -> bytes:
    """For a `Squash` followed by a `LogisticRegression`."""
    squash, regression = pipeline
    return _layered_graph(squash, [(regression.coef_.T, regression.intercept_, "Sigmoid")])


def _layered_graph(squash: Squash | None, layers: Sequence[tuple[Vector, Vector, str]]) -> bytes:
    graph = GraphBuilder(squash.n_features_in_ if squash else len(layers[0][0]))
    signal = squash.write(graph, MODEL_INPUT) if squash else graph.double(MODEL_INPUT)
    for weights, biases, activation in layers:
        product = graph.apply("MatMul", signal, graph.constant(weights))
        signal = graph.apply(activation, graph.apply("Add", product, graph.constant(biases)))
    return graph.finish(signal)

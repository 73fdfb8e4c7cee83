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
    """For a `Squash` followed by an `MLPClassifier`."""
    squash, network = pipeline
    hidden = [_ACTIVATIONS[network.activation]] * (len(network.coefs_) - 1)
    layers = zip(network.coefs_, network.intercepts_, [*hidden, "Sigmoid"], strict=True)
    return _layered_graph(squash, list(layers))


def regression_graph(pipeline: Pipeline) -> bytes:
    """For a `Squash` followed by a `LogisticRegression`."""
    squash, regression = pipeline
    return _layered_graph(squash, [(regression.coef_.T, regression.intercept_, "Sigmoid")])


def _layered_graph(squash: Squash, layers: Sequence[tuple[Vector, Vector, str]]) -> bytes:
    graph = GraphBuilder(squash.n_features_in_)
    signal = squash.write(graph, MODEL_INPUT)
    for weights, biases, activation in layers:
        product = graph.apply("MatMul", signal, graph.constant(weights))
        signal = graph.apply(activation, graph.apply("Add", product, graph.constant(biases)))
    return graph.finish(signal)

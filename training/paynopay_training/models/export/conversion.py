"""The one call to skl2onnx."""

from onnx import ModelProto
from skl2onnx import convert_sklearn
from skl2onnx.common.data_types import TensorType
from sklearn.base import BaseEstimator

from paynopay_training.models.export.graph import OPSETS


def convert(classifier: BaseEstimator, rows: str, element: type[TensorType]) -> ModelProto:
    """Convert a classifier that reads the value named `rows`.

    Take only nodes and constants from the result. Its name is random and its opsets come in any
    order, while a bundle's id is a hash of its bytes.
    """
    model: ModelProto = convert_sklearn(
        classifier,
        initial_types=[(rows, element([None, classifier.n_features_in_]))],
        target_opset=OPSETS,
        options={"zipmap": False},
    )
    return model

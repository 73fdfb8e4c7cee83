"""A bundle whose model gives drivers."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from paynopay_contracts.manifest import Feature
from paynopay_engine.bundle.files import write_bundle
from tests.bank import (
    POLICY,
    logistic_model,
)

SCORED = "min_history_days = 0\n" + POLICY
SCORE = Feature(source="attribute", key="score {0}")
FIRM, PERSON = (
    Feature(source="attribute", key="kind", equals=kind) for kind in ('a "firm"', "person")
)


def driven(folder, effects, policy=SCORED, intercept=0.0, currency="EUR"):
    """A bundle whose graph gives every item these effects, by code."""
    weights = {FIRM: 0.0, "amount_minor": 0.0, SCORE: 0.0, PERSON: 0.0}
    manifest, graph = logistic_model(weights, intercept, currency)
    model = onnx.load_from_string(graph)
    model.graph.initializer.extend(
        numpy_helper.from_array(np.array(values, np.float32), name)
        for name, values in (("none", [0]), ("effects", [list(effects.values())]))
    )
    model.graph.node.extend(
        [
            helper.make_node("Mul", ["score", "none"], ["nothing"]),
            helper.make_node("Add", ["nothing", "effects"], ["drivers"]),
        ]
    )
    model.graph.output.append(helper.make_tensor_value_info("drivers", TensorProto.FLOAT, None))
    manifest = manifest.model_copy(update={"drivers": list(effects)})
    return write_bundle(folder, policy, (manifest, model.SerializeToString()))

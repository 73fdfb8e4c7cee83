"""A bundle whose model gives drivers."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from paynopay_contracts.manifest import Feature
from paynopay_engine.bundle.files import write_bundle
from paynopay_training.train.inputs import Inputs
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
    """A bundle whose graph gives every item these effects.

    Each is by its input, with the typical value beside it. Or, as in format 2, it is by its code.
    """
    weights = {FIRM: 0.0, "amount_minor": 0.0, SCORE: 0.0, PERSON: 0.0}
    own = {"drivers": list(effects)}
    if all(isinstance(pair, tuple) for pair in effects.values()):
        features = [Feature(key=key) if isinstance(key, str) else key for key in effects]
        own = {"drivers": Inputs(features, [], []).drivers}
        own["typical"] = [typical for _, typical in effects.values()]
        weights = dict.fromkeys(features, 0.0)
        effects = {key: effect for key, (effect, _) in effects.items()}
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
    manifest = manifest.model_copy(update=own)
    return write_bundle(folder, policy, (manifest, model.SerializeToString()))

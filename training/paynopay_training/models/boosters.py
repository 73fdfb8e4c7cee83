"""LightGBM, XGBoost and CatBoost models, read from each library's own export of its trees.

Their ONNX converters give a score alone. The trees give drivers too, and thresholds that the export
can round so that every float32 goes the same way.
"""

import json
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logit

from paynopay_contracts.errors import PaynopayError
from paynopay_training.models.arrays import IntArray, Matrix, Vector
from paynopay_training.models.export.trees import additive_graph
from paynopay_training.models.trees import Tree

_FARTHEST = 1e38  # each parts gaps from values at float32's very end, which cannot be rounded
_LIGHTGBM_ZERO = np.float32(1e-35)  # it takes any smaller value for 0
_NO_ROWS = 1e-9  # for a leaf that none reached, so that its parent still has a mean

Json = dict[str, Any]


class _Split(NamedTuple):
    feature: int
    threshold: float
    unknown_goes_left: bool
    left: Any
    right: Any


class _Leaf(NamedTuple):
    value: float
    rows: float


class Booster:
    """A fitted model, as the export and its gate want it."""

    def __init__(self, model: Any) -> None:
        self.model, self.classes_ = model, model.classes_
        self.baseline, self.unfolded_trees = _READERS[library_of(model) or ""](model)

    def predict_proba(self, rows: Matrix) -> Vector:
        return np.asarray(self.model.predict_proba(rows.copy()), np.float64)  # CatBoost locks it

    def graph(self, groups: IntArray | None = None) -> bytes:
        return additive_graph(self.unfolded_trees, self.baseline, self.model.n_features_in_, groups)


def library_of(model: object) -> str | None:
    """Name the library whose model this is, without importing any."""
    packages = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    return next((name for name in packages if name in _READERS), None)


def _lightgbm(model: Any) -> tuple[float, list[Tree]]:
    saved = model.booster_.dump_model()
    objective, _, slope = saved.get("objective", "").partition(" sigmoid:")
    _require(
        objective in ("binary", "cross_entropy"), f"the objective {objective or 'of your own'}"
    )
    scale = float(slope or 1) / (len(saved["tree_info"]) if saved["average_output"] else 1)

    def read(node: Json) -> _Split | _Leaf:
        if "leaf_value" in node:
            _require("leaf_coeff" not in node, "linear trees")
            return _Leaf(scale * node["leaf_value"], node.get("leaf_count", 0))
        _require(node["decision_type"] == "<=", "categorical features")
        _require(node["missing_type"] != "Zero", "zero_as_missing")
        threshold = (
            _below(-_LIGHTGBM_ZERO)
            if node["threshold"] == float(-_LIGHTGBM_ZERO)
            else node["threshold"]
        )
        goes_left = node["default_left"] if node["missing_type"] == "NaN" else threshold >= 0
        return _Split(
            node["split_feature"], threshold, goes_left, node["left_child"], node["right_child"]
        )

    return 0, [_tree(tree["tree_structure"], read) for tree in saved["tree_info"]]


def _xgboost(model: Any) -> tuple[float, list[Tree]]:
    booster = model.get_booster()
    if best := booster.attr("best_iteration"):  # as its own predictions do, after early stopping
        booster = booster[: int(best) + 1]
    saved = json.loads(booster.save_raw("json"))["learner"]
    objective, kind = saved["objective"]["name"], saved["gradient_booster"]["name"]
    _require(objective == "binary:logistic", f"the objective {objective}")
    _require(kind == "gbtree", f"the booster {kind}")

    def read(place: tuple[Json, int]) -> _Split | _Leaf:
        tree, node = place
        figure, left = tree["split_conditions"][node], tree["left_children"][node]
        if left < 0:
            return _Leaf(figure, tree["sum_hessian"][node])
        _require(not tree["split_type"][node], "categorical features")
        children = (tree, left), (tree, tree["right_children"][node])
        # It goes left below its threshold, and not at it.
        return _Split(
            tree["split_indices"][node], _below(figure), tree["default_left"][node], *children
        )

    start = float(saved["learner_model_param"]["base_score"].strip("[]"))
    trees = saved["gradient_booster"]["model"]["trees"]
    return float(logit(start)), [_tree((tree, 0), read) for tree in trees]


def _catboost(model: Any) -> tuple[float, list[Tree]]:
    loss = model.get_all_params()["loss_function"]
    _require(loss in ("Logloss", "CrossEntropy"), f"the loss {loss}")
    _require(not model.get_cat_feature_indices(), "categorical features")
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder) / "model.json"), format="json")
        saved = json.loads(path.read_text())
    (scale, bias), features = model.get_scale_and_bias(), saved["features_info"]["float_features"]

    def read(node: Json) -> _Split | _Leaf:
        if "value" in node:
            return _Leaf(scale * node["value"], node["weight"])
        feature, border = node["split"]["float_feature_index"], np.float32(node["split"]["border"])
        goes_left = features[feature]["nan_value_treatment"] != "AsTrue"
        return _Split(feature, float(border), goes_left, node["left"], node["right"])

    trees = saved.get("trees") or map(_nested, saved["oblivious_trees"])
    return float(bias), [_tree(tree, read) for tree in trees]


def _nested(symmetric: Json) -> Json:
    """Unfold a tree that has one split to a level. The first tells neighbouring leaves apart."""
    leaves = zip(symmetric["leaf_values"], symmetric["leaf_weights"], strict=True)
    nodes = [{"value": value, "weight": weight} for value, weight in leaves]
    for split in symmetric["splits"] or ():
        pairs = zip(nodes[::2], nodes[1::2], strict=True)
        nodes = [{"split": split, "left": left, "right": right} for left, right in pairs]
    return nodes[0]


def _tree(root: Any, read: Callable[[Any], _Split | _Leaf]) -> Tree:
    """Number the nodes level by level, so that a child comes after its parent."""

    def rows() -> Iterator[tuple[object, ...]]:
        waiting = [root]
        for node in map(read, waiting):
            if isinstance(node, _Leaf):
                yield True, 0, 0.0, True, -1, -1, float(node.value), max(node.rows, _NO_ROWS)
                continue
            threshold = min(max(node.threshold, -_FARTHEST), _FARTHEST)
            children = len(waiting), len(waiting) + 1
            yield False, node.feature, threshold, bool(node.unknown_goes_left), *children, 0.0, 0.0
            waiting += node.left, node.right

    return Tree(*map(np.array, zip(*rows(), strict=True)))


def _below(threshold: float | np.float32) -> float:
    return float(np.nextafter(np.float32(threshold), np.float32(-np.inf)))


def _require(is_met: bool, what: str) -> None:
    if not is_met:
        raise PaynopayError(
            f"a model with {what} cannot be exported: fit a binary classifier of plain trees, on"
            " the columns of `rows` as numbers"
        )


_READERS = {"lightgbm": _lightgbm, "xgboost": _xgboost, "catboost": _catboost}

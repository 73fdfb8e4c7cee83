"""Trees, forests and boosting as ONNX graphs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from onnx import helper
from skl2onnx.common.data_types import FloatTensorType
from sklearn.base import BaseEstimator

from paynopay_contracts.manifest import MODEL_INPUT
from paynopay_training.models.arrays import IntArray, Vector
from paynopay_training.models.export.conversion import convert
from paynopay_training.models.export.graph import ML_DOMAIN, GraphBuilder
from paynopay_training.models.trees import Tree, path_effects, trees_of

Attributes = dict[str, Any]  # of an ONNX tree ensemble


def tree_graph(estimator: BaseEstimator, groups: IntArray | None = None) -> bytes:
    """Export a tree, a forest or histogram boosting with skl2onnx, and correct its splits."""
    (classifier,) = convert(estimator, MODEL_INPUT, FloatTensorType).graph.node
    # As a regressor of the positive class, the same trees score faster: there is no label to pick.
    ensemble = {
        attribute.name.replace("class_", "target_"): helper.get_attribute_value(attribute)
        for attribute in classifier.attribute
        if attribute.name not in ("classlabels_int64s", "nodes_hitrates")
    }
    gives_log_odds = ensemble.pop("post_transform") == b"LOGISTIC"
    graph = GraphBuilder(estimator.n_features_in_)
    trees = trees_of(estimator)
    if gives_log_odds:
        total, effects = _sum_of_leaves(graph, ensemble, trees, groups)
        return graph.finish(graph.apply("Sigmoid", total), effects)
    # Votes are added whole and divided after: in float32, a thousand small shares add up wrongly.
    leaves = zip(ensemble["target_treeids"], ensemble["target_nodeids"], strict=True)
    ensemble["target_weights"] = [float(trees[tree].value[leaf]) for tree, leaf in leaves]
    votes, effects = _sum_of_leaves(graph, ensemble, trees, groups, 1 / len(trees))
    return graph.finish(graph.apply("Div", votes, graph.constant(len(trees))), effects)


def additive_graph(
    trees: Sequence[Tree], baseline: float, width: int, groups: IntArray | None = None
) -> bytes:
    """Export the sigmoid of a baseline plus the trees' steps.

    It is built by hand, for other libraries' boosters and for trees cut down after fitting.
    """
    is_leaf = np.concatenate([tree.is_leaf for tree in trees])
    tree_ids = np.repeat(np.arange(len(trees)), [len(tree.is_leaf) for tree in trees])
    node_ids = np.concatenate([np.arange(len(tree.is_leaf)) for tree in trees])
    ensemble = {
        "nodes_treeids": tree_ids.tolist(),
        "nodes_nodeids": node_ids.tolist(),
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        "nodes_featureids": _of_branches(trees, [tree.feature for tree in trees]),
        "nodes_truenodeids": _of_branches(trees, [tree.left for tree in trees]),
        "nodes_falsenodeids": _of_branches(trees, [tree.right for tree in trees]),
        "target_treeids": tree_ids[is_leaf].tolist(),
        "target_nodeids": node_ids[is_leaf].tolist(),
        "target_ids": [0] * int(is_leaf.sum()),
        "target_weights": np.concatenate([tree.value for tree in trees])[is_leaf].tolist(),
    }
    graph = GraphBuilder(width)
    total, effects = _sum_of_leaves(graph, ensemble, trees, groups)
    log_odds = graph.apply("Add", total, graph.constant(baseline))
    return graph.finish(graph.apply("Sigmoid", log_odds), effects)


def round_down(thresholds: Vector) -> NDArray[np.float32]:
    """The float32 that sends every float32 input the way that the exact threshold does."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _exact_splits(trees: Sequence[Tree]) -> Attributes:
    """The two attributes that skl2onnx gets wrong, in silence."""
    return {
        # It sends every unknown to the right in a tree or a forest.
        "nodes_missing_value_tracks_true": _of_branches(
            trees, [tree.unknown_goes_left for tree in trees]
        ),
        # It rounds boosting's thresholds to the nearest float32, which may lie above.
        "nodes_values": _of_branches(trees, [round_down(tree.threshold) for tree in trees]),
    }


def _of_branches(trees: Sequence[Tree], columns: Sequence[ArrayLike]) -> object:
    is_leaf = np.concatenate([tree.is_leaf for tree in trees])
    return np.where(is_leaf, 0, np.concatenate(columns)).tolist()


def _sum_of_leaves(
    graph: GraphBuilder,
    ensemble: Attributes,
    trees: Sequence[Tree],
    groups: IntArray | None,
    vote: float = 1,
) -> tuple[str, str | None]:
    """Add the ensemble. With `groups`, the same walk down the trees also gives their effects."""
    ensemble = ensemble | _exact_splits(trees) | {"n_targets": 1}
    if groups is not None:
        ensemble |= _with_effects(ensemble, trees, groups, vote)
    sums = graph.apply("TreeEnsembleRegressor", MODEL_INPUT, domain=ML_DOMAIN, **ensemble)
    if groups is None:
        return graph.double(sums), None
    return graph.double(graph.columns(sums, 0, 1)), graph.columns(sums, 1, ensemble["n_targets"])


def _with_effects(
    ensemble: Attributes, trees: Sequence[Tree], groups: IntArray, vote: float
) -> Attributes:
    """Give each leaf a further target for each group on its path."""
    names = [f"target_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
    parts = [[np.array(ensemble[name]) for name in names]]
    for number, tree in enumerate(trees):
        effects = vote * path_effects(tree, groups) * tree.is_leaf[:, None]
        leaves, own = effects.nonzero()
        parts.append([np.full(len(leaves), number), leaves, 1 + own, effects[leaves, own]])
    columns = [np.concatenate(column) for column in zip(*parts, strict=True)]
    order, targets = np.lexsort(columns[2::-1]), int(groups.max()) + 2
    return {name: column[order].tolist() for name, column in zip(names, columns, strict=True)} | {
        "n_targets": targets,
        "base_values": [*ensemble.get("base_values", [0.0]), *[0.0] * (targets - 1)],
    }

"""Trees, forests and boosting as ONNX graphs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paynopay_contracts.manifest import MODEL_INPUT
from paynopay_training.models.arrays import BoolArray, IntArray, Vector
from paynopay_training.models.graph import ML_DOMAIN, GraphBuilder


@dataclass(frozen=True)
class Tree:
    """One entry to a node. A row goes left when its feature is at most the threshold."""

    is_leaf: BoolArray
    feature: IntArray
    threshold: Vector
    unknown_goes_left: BoolArray
    left: IntArray
    right: IntArray
    value: Vector


def trees_of(estimator: Any) -> list[Tree]:
    """The trees of a fitted tree, forest or boosting; none for any other model."""
    if hasattr(estimator, "unfolded_trees"):
        return list(estimator.unfolded_trees)
    if hasattr(estimator, "_predictors"):
        return [_boosted_tree(stage.nodes) for (stage,) in estimator._predictors]
    members = getattr(estimator, "estimators_", [estimator])
    return [_voting_tree(member.tree_) for member in members if hasattr(member, "tree_")]


def voting_graph(estimator: Any) -> bytes:
    """The mean of the trees' shares of positive rows."""
    trees = trees_of(estimator)
    graph = GraphBuilder(estimator.n_features_in_)
    mean = graph.apply("Div", _sum_of_leaves(graph, trees), graph.constant(len(trees)))
    return graph.finish(graph.clip(mean, 0, 1))


def boosting_graph(estimator: Any) -> bytes:
    baseline = estimator._baseline_prediction.item()
    return additive_graph(trees_of(estimator), baseline, estimator.n_features_in_)


def additive_graph(trees: Sequence[Tree], baseline: float, width: int) -> bytes:
    """The sigmoid of the baseline plus the trees' steps."""
    graph = GraphBuilder(width)
    start = graph.constant(baseline)
    logit = graph.apply("Add", _sum_of_leaves(graph, trees), start)
    return graph.finish(graph.apply("Sigmoid", logit))


def round_down(thresholds: Vector) -> NDArray[np.float32]:
    """The float32 that sends every float32 input the way that the exact threshold does."""
    nearest = thresholds.astype(np.float32)
    return np.where(nearest > thresholds, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _voting_tree(tree: Any) -> Tree:
    return Tree(
        is_leaf=tree.children_left < 0,
        feature=tree.feature,
        threshold=tree.threshold,
        unknown_goes_left=tree.missing_go_to_left.astype(bool),
        left=tree.children_left,
        right=tree.children_right,
        value=tree.value[:, 0, 1],
    )


def _boosted_tree(nodes: Any) -> Tree:
    return Tree(
        is_leaf=nodes["is_leaf"].astype(bool),
        feature=nodes["feature_idx"],
        threshold=nodes["num_threshold"],
        unknown_goes_left=nodes["missing_go_to_left"].astype(bool),
        left=nodes["left"],
        right=nodes["right"],
        value=nodes["value"],
    )


def _sum_of_leaves(graph: GraphBuilder, trees: Sequence[Tree]) -> str:
    is_leaf = np.concatenate([tree.is_leaf for tree in trees])
    tree_ids = np.repeat(np.arange(len(trees)), [len(tree.is_leaf) for tree in trees])
    node_ids = np.concatenate([np.arange(len(tree.is_leaf)) for tree in trees])

    def of_branches(columns: Sequence[NDArray[Any]]) -> Any:
        return np.where(is_leaf, 0, np.concatenate(columns)).tolist()

    total = graph.apply(
        "TreeEnsembleRegressor",
        MODEL_INPUT,
        domain=ML_DOMAIN,
        n_targets=1,
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_modes=np.where(is_leaf, "LEAF", "BRANCH_LEQ").tolist(),
        nodes_featureids=of_branches([tree.feature for tree in trees]),
        nodes_values=of_branches([round_down(tree.threshold) for tree in trees]),
        nodes_missing_value_tracks_true=of_branches([tree.unknown_goes_left for tree in trees]),
        nodes_truenodeids=of_branches([tree.left for tree in trees]),
        nodes_falsenodeids=of_branches([tree.right for tree in trees]),
        target_treeids=tree_ids[is_leaf].tolist(),
        target_nodeids=node_ids[is_leaf].tolist(),
        target_ids=[0] * int(is_leaf.sum()),
        target_weights=np.concatenate([tree.value for tree in trees])[is_leaf].tolist(),
    )
    return graph.double(total)

"""One form for the trees of any fitted model, which the export and its gate both read."""

from dataclasses import dataclass
from typing import Any

from paynopay_training.models.arrays import BoolArray, IntArray, Vector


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

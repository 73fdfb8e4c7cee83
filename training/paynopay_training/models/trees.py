"""One form for the trees of any fitted model, which the export and its gate both read."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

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
    rows: Vector | None = None  # that reached the node in training


def trees_of(estimator: Any) -> list[Tree]:
    """The trees of a fitted tree, forest or boosting; none for any other model."""
    if hasattr(estimator, "unfolded_trees"):
        return list(estimator.unfolded_trees)
    if hasattr(estimator, "_predictors"):
        return [_boosted_tree(stage.nodes) for (stage,) in estimator._predictors]
    members = getattr(estimator, "estimators_", [estimator])
    return [_voting_tree(member.tree_) for member in members if hasattr(member, "tree_")]


def at_least_value(tree: Tree, feature: int) -> Tree:
    """Cut a tree down to what it does where this feature has its least value."""
    kept: list[int] = []
    children: dict[int, tuple[int, int]] = {}

    def keep(node: int) -> int:
        while not tree.is_leaf[node] and tree.feature[node] == feature:
            node = tree.left[node]
        place = len(kept)
        kept.append(node)
        children[place] = (
            (0, 0) if tree.is_leaf[node] else (keep(tree.left[node]), keep(tree.right[node]))
        )
        return place

    keep(0)
    left, right = np.array([children[place] for place in range(len(kept))]).T
    columns = (getattr(tree, column.name)[kept] for column in fields(tree))
    return replace(Tree(*columns), left=left, right=right)


def path_effects(tree: Tree, groups: IntArray) -> Vector:
    """Share each node's distance from the tree's mean among the groups of features on its path.

    Each split is credited with the change in the mean value that it brings. A child comes after
    its parent in every tree of scikit-learn's.
    """
    assert tree.rows is not None
    rows, totals = tree.rows.copy(), tree.rows * tree.value
    branches = [
        (node, [tree.left[node], tree.right[node]]) for node in np.flatnonzero(~tree.is_leaf)
    ]
    for node, (left, right) in reversed(branches):
        rows[node], totals[node] = rows[left] + rows[right], totals[left] + totals[right]
    means, effects = totals / rows, np.zeros((len(rows), groups.max() + 1))
    for node, children in branches:
        effects[children] = effects[node]
        effects[children, groups[tree.feature[node]]] += means[children] - means[node]
    return effects


def _voting_tree(tree: Any) -> Tree:
    return Tree(
        is_leaf=tree.children_left < 0,
        feature=tree.feature,
        threshold=tree.threshold,
        unknown_goes_left=tree.missing_go_to_left.astype(bool),
        left=tree.children_left,
        right=tree.children_right,
        value=tree.value[:, 0, 1],
        rows=tree.weighted_n_node_samples,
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
        rows=nodes["count"].astype(float),
    )

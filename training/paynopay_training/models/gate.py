"""The export gate: no graph leaves training unless it scores as the fitted model does."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.model.scoring import Graph
from paynopay_training.models.arrays import Matrix, Vector
from paynopay_training.models.trees import Tree, trees_of

TOLERANCE = 1e-5

_HELD_OUT_ROWS = 5_000
_ALTERED_ROWS = 1_000
_THRESHOLDS = 3_000
_LARGE = np.array([2**24 + 2, 1e9, 1e15, 1e30], np.float32)


class ExportError(PaynopayError):
    """The graph and the fitted model disagree."""


@dataclass(frozen=True)
class Probe:
    """One kind of input that the graph got right."""

    kind: str
    rows: int
    largest_error: float


def check_export(estimator: Any, graph: bytes, held_out: Matrix) -> list[Probe]:
    """Compare the graph with the estimator on ordinary and awkward rows, or raise ExportError."""
    score = Graph(graph).run
    return [
        check_scores(kind, score(rows), estimator.predict_proba(rows)[:, 1])
        for kind, rows in _probes(estimator, held_out)
    ]


def depends_on_batch(graph: bytes, held_out: Matrix) -> bool:
    """Say whether a row's score can differ with its neighbours, as float32 products often do."""
    rows = held_out[:_ALTERED_ROWS]
    return not np.array_equal(Graph(graph).run(rows), Graph(graph, row_by_row=True).run(rows))


def check_scores(kind: str, scores: Vector, expected: Vector) -> Probe:
    """Compare a graph's scores with the estimator's on one kind of input, or raise ExportError."""
    error = float(np.abs(scores - expected).max())
    if not error <= TOLERANCE:  # NaN fails too
        raise _refusal(f"is off by {error:.2g} on {kind} inputs; the limit is {TOLERANCE:g}")
    if scores.min() < 0 or scores.max() > 1:
        raise _refusal(f"scores outside 0 to 1 on {kind} inputs")
    # A forest adds up its threads' votes in any order, which stirs the last digits.
    return Probe(kind, len(scores), round(error, 9))


def _refusal(finding: str) -> ExportError:
    return ExportError(
        f"the ONNX graph was refused: it {finding}. Choose another model family, or install the "
        "versions of scikit-learn, skl2onnx, onnx and onnxruntime that paynopay locks. For a model "
        "of your own, docs/guides/python.md lists those that convert exactly"
    )


def _probes(estimator: Any, held_out: Matrix) -> Iterator[tuple[str, Matrix]]:
    random = np.random.default_rng(0)
    yield "held-out", random.permutation(held_out)[:_HELD_OUT_ROWS]
    rows = random.choice(held_out, _ALTERED_ROWS)
    yield "NaN", _altered(rows, np.full_like(rows, np.nan), random)
    if trees := [tree for tree in trees_of(estimator) if not tree.is_leaf.all()]:
        yield "on-threshold", _on_thresholds(trees, held_out, random)
    large = random.choice(np.concatenate([_LARGE, -_LARGE]), rows.shape)
    yield "very large", _altered(rows, large, random)


def _altered(rows: Matrix, values: Matrix, random: np.random.Generator) -> Matrix:
    """The rows with a rising share of their cells replaced: from a few in the first to all."""
    shares = np.linspace(0.1, 1, len(rows))[:, None] ** 2
    return np.where(random.random(rows.shape) < shares, values, rows)


def _on_thresholds(trees: list[Tree], held_out: Matrix, random: np.random.Generator) -> Matrix:
    """Rows led down to a split, then put on its threshold and one float32 to either side."""
    splits = [(tree, int(node)) for tree in trees for node in np.flatnonzero(~tree.is_leaf)]
    probes = []
    for index in random.permutation(len(splits))[:_THRESHOLDS]:
        tree, node = splits[index]
        row = held_out[random.integers(len(held_out))].copy()
        _lead_to(tree, node, row)
        rows = np.tile(row, (3, 1))
        rows[:, tree.feature[node]] = _around(tree.threshold[node])
        probes.append(rows)
    return np.concatenate(probes)


def _lead_to(tree: Tree, node: int, row: Matrix) -> None:
    """Change as few of the row's values as it takes for it to reach the node."""
    while node:
        parent = int(np.argmax((tree.left == node) | (tree.right == node)))
        feature, threshold = tree.feature[parent], tree.threshold[parent]
        value = row[feature]
        goes_left = tree.unknown_goes_left[parent] if np.isnan(value) else value <= threshold
        if goes_left != (tree.left[parent] == node):
            below, _, above = _around(threshold)
            row[feature] = (above if np.isfinite(threshold) else np.nan) if goes_left else below
        node = parent


def _around(threshold: float) -> Matrix:
    # A split of known from unknown has an infinite threshold, which no input may hold.
    on = np.float32(np.clip(threshold, -_LARGE[-1], _LARGE[-1]))
    return np.nextafter(on, np.array([-np.inf, on, np.inf], np.float32))

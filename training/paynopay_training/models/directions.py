"""Tests that a model moves the way that each feature's declared direction says."""

import numpy as np

from paynopay_training.models.arrays import IntArray, Matrix, Scorer, Vector

WRONG_MOVE = 0.005  # in the chance of cure
MATERIAL_SHARE = 0.05  # of rows

_ROWS = 1_000


def wrong_way_shares(score: Scorer, rows: Matrix, directions: IntArray) -> Vector:
    """Raise each column by its deviation, and give the share of rows that move the wrong way."""
    rows = np.random.default_rng(0).permutation(rows)[:_ROWS]
    usual, shares = score(rows), np.zeros(len(directions))
    for column in np.flatnonzero(directions):
        if (known := ~np.isnan(rows[:, column])).any():
            raised = rows[known]
            raised[:, column] += raised[:, column].std() or 1
            moves = (score(raised) - usual[known]) * directions[column]
            shares[column] = (moves < -WRONG_MOVE).mean()
    return shares

"""The shapes that models pass around."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float32]  # [rows, features], NaN for unknown
Vector = NDArray[np.float64]  # one number to a row
BoolArray = NDArray[np.bool_]  # one yes or no to a row: an outcome, or a selection
IntArray = NDArray[np.int64]  # one whole number to a row: money, a day, an account's index
Scorer = Callable[[Matrix], Vector]


class Sample(NamedTuple):
    rows: Matrix
    outcomes: BoolArray
    weights: Vector | None = None

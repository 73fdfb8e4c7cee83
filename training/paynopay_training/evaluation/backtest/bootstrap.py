"""A Poisson bootstrap over accounts, which can be added up a batch at a time and in any order."""

from collections.abc import Sequence
from hashlib import shake_128
from math import e, factorial

import numpy as np

from paynopay_training.models.arrays import IntArray, Vector

RESAMPLES = 1_000

# Turns 16 random bits into a draw from the Poisson distribution with a mean of 1.
_AT_MOST = np.cumsum([1 / (e * factorial(times)) for times in range(12)])
_TIMES_DRAWN = np.searchsorted(_AT_MOST, (np.arange(2**16) + 0.5) / 2**16).astype(np.float64)
_HALF = 2**26


def times_drawn(account_ids: Sequence[str]) -> Vector:
    """Return how often each resample draws each item, as [items, resamples].

    It depends on the account's id alone, so an account's items go together.
    """
    bits = b"".join(shake_128(name.encode()).digest(2 * RESAMPLES) for name in account_ids)
    drawn: Vector = _TIMES_DRAWN[np.frombuffer(bits, "<u2")]
    return drawn.reshape(len(account_ids), RESAMPLES)


def resampled_sums(drawn: Vector, values: IntArray) -> IntArray:
    """Sum a batch's [items, strategies] into [strategies, resamples], exactly and so in any order.

    Floats multiply far faster than integers. Split in two, no amount is too large for them.
    """
    halves = np.divmod(values.T.astype(np.int64), _HALF)
    high, low = ((half.astype(np.float64) @ drawn).astype(np.int64) for half in halves)
    sums: IntArray = high * _HALF + low
    return sums

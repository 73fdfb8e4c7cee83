"""A Poisson bootstrap over accounts, which can be added up a batch at a time and in any order."""

from collections.abc import Sequence
from hashlib import shake_128
from math import e, factorial

import numpy as np

from paynopay_training.models.arrays import IntArray

RESAMPLES = 1_000

# Turns 16 random bits into a draw from the Poisson distribution with a mean of 1.
_AT_MOST = np.cumsum([1 / (e * factorial(times)) for times in range(12)])
_TIMES_DRAWN = np.searchsorted(_AT_MOST, (np.arange(2**16) + 0.5) / 2**16)


def times_drawn(account_ids: Sequence[str]) -> IntArray:
    """Return how often each resample draws each item, as [items, resamples].

    It depends on the account's id alone, so an account's items go together.
    """
    bits = b"".join(shake_128(name.encode()).digest(2 * RESAMPLES) for name in account_ids)
    drawn: IntArray = _TIMES_DRAWN[np.frombuffer(bits, "<u2")]
    return drawn.reshape(len(account_ids), RESAMPLES)


def resampled_sums(drawn: IntArray, values: IntArray) -> IntArray:
    """Sum [items, strategies] into [strategies, resamples], exactly and so in any order."""
    sums: IntArray = np.einsum("iw,ir->wr", values.astype(np.int64), drawn)
    return sums

"""Copies between tables and bytes, with their bounds checked."""

import numpy as np
from numba.core.unsafe.bytes import memcpy_region
from numpy.typing import NDArray

from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.layouts import Bytes


@routine
def put(out: Bytes, at: int, table: NDArray[np.generic], first: int, count: int) -> int:
    """Copy rows of a table to `out[at:]`, and return where they end."""
    start, size = first * table.itemsize, count * table.itemsize
    if min(at, first, count) < 0 or at + size > len(out) or first + count > len(table):
        raise IndexError("a copy does not fit")
    memcpy_region(out.ctypes.data, at, table.ctypes.data, start, size, 1)
    return at + size


@routine
def get(table: NDArray[np.generic], first: int, count: int, data: Bytes, at: int) -> int:
    """Fill rows of a table from `data[at:]`, and return where they end."""
    start, size = first * table.itemsize, count * table.itemsize
    if min(at, first, count) < 0 or at + size > len(data) or first + count > len(table):
        raise IndexError("a copy does not fit")
    memcpy_region(table.ctypes.data, start, data.ctypes.data, at, size, 1)
    return at + size

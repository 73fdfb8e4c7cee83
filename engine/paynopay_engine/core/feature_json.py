"""Writes rows of features as JSON objects. A dict for each would cost more than scoring it."""

from functools import cache
from itertools import pairwise

import numpy as np
import orjson
from msgspec import Raw
from numba import njit
from numpy.typing import NDArray

from paynopay_engine.core.features import Matrix

Bytes = NDArray[np.uint8]
Places = NDArray[np.uint64]

_COMMA, _CLOSE_ROW, _CLOSE_OBJECT = b",]}"


@cache
def _keys(names: tuple[str, ...]) -> tuple[Bytes, Places]:
    """The text before each value, `{"a":` or `,"b":`, and where each begins."""
    keys = [(b"," if at else b"{") + orjson.dumps(name) + b":" for at, name in enumerate(names)]
    return np.frombuffer(b"".join(keys), np.uint8), np.cumsum([0, *map(len, keys)], dtype=np.uint64)


@njit(cache=True)
def _weave(values: Bytes, keys: Bytes, starts: Places, out: Bytes, ends: Places) -> None:
    """`values` is `[[1,2],[3,4]]`."""
    # With unsigned places the compiler need not allow for negative ones, and copies in blocks.
    one, read, write = np.uint64(1), np.uint64(2), np.uint64(0)
    for row in range(1, len(ends)):
        for column in range(len(starts) - 1):
            for at in range(starts[column], starts[column + 1]):
                out[write] = keys[at]
                write += one
            while values[read] != _COMMA and values[read] != _CLOSE_ROW:
                out[write] = values[read]
                read, write = read + one, write + one
            read += one
        out[write] = _CLOSE_OBJECT
        read, write = read + one + one, write + one
        ends[row] = write


def named_rows(names: tuple[str, ...], rows: Matrix) -> list[Raw]:
    """Each value is the shortest text that reads back as the same float32. NaN is null."""
    values = np.frombuffer(orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)
    keys, starts = _keys(names)
    out = np.empty(len(values) + len(rows) * len(keys), np.uint8)
    ends = np.zeros(len(rows) + 1, np.uint64)
    _weave(values, keys, starts, out, ends)
    text = out.data
    return [Raw(text[start:end]) for start, end in pairwise(ends.tolist())]

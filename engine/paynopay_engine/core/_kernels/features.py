"""Computes the catalogue's features. A new feature needs no change here."""

import sys
from collections.abc import Callable
from inspect import getmembers, isfunction
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.core._kernels.compiler import kernel, routine
from paynopay_engine.core._kernels.history import sum_up
from paynopay_engine.core._kernels.memory import get
from paynopay_engine.core._kernels.work import RequestRow
from paynopay_engine.features import definition
from paynopay_engine.features.catalogue import DEFINITIONS, FEATURE_NAMES
from paynopay_engine.features.definition import Earlier, Item
from paynopay_engine.features.history import History
from paynopay_engine.layouts import Bytes, Table

FEATURE_ROW = np.dtype([(name, np.float32) for name in FEATURE_NAMES])

for _module in {definition, *(sys.modules[one.formula.__module__] for one in DEFINITIONS)}:
    for _, _function in getmembers(_module, isfunction):
        if _function.__module__ == _module.__name__:
            routine(_function)


def _all_formulas() -> Callable[[Item, History, Earlier], None]:
    """Write one function that calls each formula in turn, as numba cannot loop over functions."""
    scope: dict[str, Any] = {f"_{one.name}": one.formula for one in DEFINITIONS}
    calls = "".join(f"\n f.{name} = _{name}(item, h, f)" for name in FEATURE_NAMES)
    exec(f"def fill_row(item, h, f):{calls}", scope | {"__name__": __name__}, scope)
    return routine(cast(Callable[[Item, History, Earlier], None], scope["fill_row"]))


_fill_row = _all_formulas()


@kernel
def fill_features(
    rows: NDArray[np.void], requests: Table[RequestRow], histories: Bytes, copy: Table[History]
) -> None:
    """Fill a FEATURE_ROW for each request. `copy` has room for one history."""
    for index in range(len(rows)):
        get(copy, 0, 1, histories, index * copy.itemsize)
        sum_up(copy[0], requests[index].day)
        _fill_row(requests[index], copy[0], rows[index])

"""A limit matrix: checked for gaps and overlaps, and turned into CEL that gives a cell's number."""

import json
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from math import inf
from typing import NamedTuple

import numpy as np

from paynopay_contracts.errors import did_you_mean
from paynopay_contracts.limits import Band, Cell, Matrix
from paynopay_engine.diagnostics.mistakes import Mistake, Place
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.policy.rules import Expression

_OTHERS = "*"
_INPUT = re.compile(r"features\.(?P<feature>\w+)|attributes\.[A-Za-z_]\w*", re.ASCII)

_Entry = Band | bool | str | list[str]


class CompiledMatrix(NamedTuple):
    which_cell: Expression
    cell_ids: tuple[str, ...]
    limits: tuple[int | Expression, ...]


class _Slice(NamedTuple):
    """A stretch of an axis that no cell divides: a band between two edges, or one value."""

    words: str
    cells: frozenset[int]  # that span it
    start: float | bool | str


def malformed(place: Place, matrix: Matrix) -> Iterator[Mistake]:
    """Find the mistakes that would keep `chooser` from reading a matrix."""
    for axis, source in matrix.by.items():
        if not (found := _INPUT.fullmatch(source)):
            yield (*place, "by", axis), "write `features.NAME` or `attributes.NAME`"
        elif (feature := found["feature"]) and feature not in COLUMN:
            hint = did_you_mean(feature, COLUMN)
            yield (*place, "by", axis), f"`{source}` is not a feature.{hint}"
        kinds = {_kind(entry) for cell in matrix.cells if (entry := _entry(cell, axis)) is not None}
        if len(kinds) > 1 or (kinds - {Band} and source.startswith("features.")):
            advice = "give all bands, like { from = 0, below = 10 }"
            alone = ", all text, or all true and false" * source.startswith("attributes.")
            yield (*place, "by", axis), f"its cells do not read it alike: {advice}{alone}"
    ids = [cell.id for cell in matrix.cells]
    for number, cell in enumerate(matrix.cells):
        here = *place, "cells", number
        if cell.id in ids[:number]:
            yield (*here, "id"), f"an earlier cell has the id {cell.id!r}: rename one"
        for axis, entry in (cell.model_extra or {}).items():
            if axis not in matrix.by:
                yield (*here, axis), f"`by` names no such axis.{did_you_mean(axis, matrix.by)}"
            elif entry == [] or (isinstance(entry, Band) and _ends(entry)[0] >= _ends(entry)[1]):
                yield (*here, axis), "it holds no value, so the cell would never apply"


def chooser(matrix: Matrix) -> tuple[str, list[str]]:
    """Write the CEL, and describe each gap and overlap. If there are any, the CEL is of no use."""
    faults: dict[object, str] = {}

    def among(cells: frozenset[int], axes: Sequence[str], region: tuple[str, ...]) -> str:
        if cells and axes:
            runs = _runs(_slices(matrix, axes[0], cells))
            if len(runs) == 1:
                return among(cells, axes[1:], region)
            branches = [
                among(run[0].cells, axes[1:], (*region, _words(axes[0], run))) for run in runs
            ]
            return _branching(matrix.by[axes[0]], runs, branches)
        where = " and ".join(region) or "every account"
        if not cells:
            faults[region] = f"a gap: no cell holds {where}"
        elif len(cells) > 1:
            names = " and ".join(repr(matrix.cells[number].id) for number in sorted(cells))
            faults.setdefault(cells, f"an overlap: the cells {names} each hold {where}")
        return str(min(cells, default=0))

    source = among(frozenset(range(len(matrix.cells))), list(matrix.by), ())
    return f"({source})", list(faults.values())


def _slices(matrix: Matrix, axis: str, cells: frozenset[int]) -> list[_Slice]:
    entries = [_entry(cell, axis) for cell in matrix.cells]
    given = [entry for entry in entries if entry is not None]

    def cut(words: str, start: float | bool | str) -> _Slice:
        spanning = (one for one in cells if _holds(entries[one], start))
        return _Slice(words, frozenset(spanning), start)

    if not given or isinstance(given[0], Band):
        edges = {end for entry in given if isinstance(entry, Band) for end in _ends(entry)}
        bands = pairwise(sorted({-inf, *edges, inf}))
        return [cut(f"below {_number(high)}" * (high < inf), low) for low, high in bands]
    if isinstance(given[0], bool):
        return [cut("false", False), cut("true", True)]
    listed = {value for entry in given for value in _values(entry)} - {_OTHERS}
    named = [cut(json.dumps(value, ensure_ascii=False), value) for value in sorted(listed)]
    return [*named, cut(f'any other value (write "{_OTHERS}")', _OTHERS)]


def _runs(slices: Sequence[_Slice]) -> list[list[_Slice]]:
    """Join the neighbours that have the same cells."""
    runs = [[slices[0]]]
    for one in slices[1:]:
        if one.cells == runs[-1][0].cells:
            runs[-1].append(one)
        else:
            runs.append([one])
    return runs


def _words(axis: str, run: Sequence[_Slice]) -> str:
    if isinstance(start := run[0].start, float):
        ends = f"from {_number(start)}" * (start > -inf), run[-1].words
        return f"{axis} {' '.join(filter(None, ends))}"
    return f"{axis} = {' or '.join(one.words for one in run)}"


def _branching(source: str, runs: Sequence[Sequence[_Slice]], branches: Sequence[str]) -> str:
    """Choose by halves, as CEL allows little nesting."""
    if not (half := len(runs) // 2):
        return branches[0]
    if isinstance(edge := runs[half][0].start, float):
        test = f"{source} < {np.format_float_positional(edge, trim='0')}"
    elif isinstance(edge, bool):
        test = f"{source} == false"
    else:
        texts = [str(one.start) for run in runs[:half] for one in run]
        # A code that the bank sends as the number 12 is the value "12", as it is for a scope.
        numbers = [float(text) for text in texts if re.fullmatch(r"0|[1-9][0-9]{0,14}", text)]
        test = f"dyn({source}) in {json.dumps([*texts, *numbers], ensure_ascii=False)}"
    low = _branching(source, runs[:half], branches[:half])
    high = _branching(source, runs[half:], branches[half:])
    return f"({test}) ? {f'({low})' if '?' in low else low} : {high}"


def _entry(cell: Cell, axis: str) -> _Entry | None:
    return (cell.model_extra or {}).get(axis)


def _kind(entry: _Entry) -> type:
    return str if isinstance(entry, list) else type(entry)


def _values(entry: _Entry) -> list[str]:
    return entry if isinstance(entry, list) else [str(entry)]


def _ends(band: Band) -> tuple[float, float]:
    low, high = band.from_, band.below
    return -inf if low is None else float(low), inf if high is None else float(high)


def _holds(entry: _Entry | None, start: float | bool | str) -> bool:
    if isinstance(entry, Band):
        return _ends(entry)[0] <= float(start) < _ends(entry)[1]
    return entry is None or entry is start or start in _values(entry)


def _number(edge: float) -> str:
    return np.format_float_positional(edge, trim="-")

"""Which of several spellings a file uses, judged by all its values."""

from collections import Counter
from collections.abc import Callable, Mapping
from itertools import permutations
from pathlib import Path

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_training.data.tables.reader import LINE

# A few mistyped cells must not unsettle a file, nor may a file of two spellings pass as one.
_CLEAR_MAJORITY = 20


class Survey:
    """`readings` give each spelling's value of a cell, or null where it cannot be so read."""

    def __init__(self, readings: Mapping[str, Callable[[pl.Expr], pl.Expr]], doubt: str) -> None:
        self._readings, self._doubt = readings, doubt
        self._read: Counter[str] = Counter()
        self._read_only_by_first: Counter[tuple[str, str]] = Counter()
        self._two_ways: dict[tuple[str, str], str] = {}

    def add(self, cells: pl.DataFrame, column: str) -> None:
        distinct = cells.group_by(cell=column).agg(rows=pl.len(), line=pl.min(LINE))
        values = {name: read(pl.col("cell")) for name, read in self._readings.items()}
        seen = distinct.lazy().with_columns(**values).collect()
        for name in values:
            self._read[name] += int(seen["rows"].filter(seen[name].is_not_null()).sum())
        for pair in permutations(values, 2):
            one, other = seen[pair[0]], seen[pair[1]]
            alone = seen["rows"].filter(one.is_not_null() & other.is_null())
            self._read_only_by_first[pair[0], pair[1]] += int(alone.sum())
            if pair not in self._two_ways and (differs := one != other).any():
                line, cell = seen.filter(differs).sort("line").select("line", "cell").row(0)
                self._two_ways[pair[0], pair[1]] = f"line {line}, column {column!r}: {cell!r}"

    @property
    def leader(self) -> str:
        return max(self._readings, key=self._read.__getitem__)

    @property
    def doubtful_cell(self) -> str | None:
        """A cell that reads two ways, if the others do not say which."""
        for (one, other), cell in self._two_ways.items():
            support, against = (self._read_only_by_first[p] for p in ((one, other), (other, one)))
            if one == self.leader and support < max(1, _CLEAR_MAJORITY * against):
                return cell
        return None

    def verdict(self, path: Path) -> str:
        if cell := self.doubtful_cell:
            raise PaynopayError(f"{path}, {cell} {self._doubt}")
        return self.leader

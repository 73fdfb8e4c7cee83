"""CSV files that a spreadsheet may open."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from paynopay_engine.outputs import whole_file

_FORMULA_STARTS = frozenset("=+-@\t\r")


def write_csv(path: Path, heading: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with whole_file(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(heading)
        writer.writerows(map(_with_no_formula, rows))


def _with_no_formula(row: Iterable[object]) -> list[object]:
    return [f"'{one}" if type(one) is str and one[:1] in _FORMULA_STARTS else one for one in row]

"""CSV files that a spreadsheet may open."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from paynopay_engine.outputs import whole_file

_FORMULA_STARTS = "=", "+", "-", "@", "\t", "\r"


def as_text(cell: str) -> str:
    """Keep someone's words from being run as a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell


def write_csv(path: Path, heading: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with whole_file(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(heading)
        writer.writerows([as_text(one) if type(one) is str else one for one in row] for row in rows)

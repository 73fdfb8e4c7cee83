"""CSV files that a spreadsheet may open."""

import csv
import io
from collections.abc import Iterable, Sequence
from pathlib import Path

from paynopay_engine.outputs import as_text, whole_file


def write_csv(path: Path, heading: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with whole_file(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(heading)
        writer.writerows(map(as_text, row) for row in rows)

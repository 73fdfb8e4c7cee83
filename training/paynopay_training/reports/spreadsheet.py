"""CSV that is safe to open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path

_STARTS_A_FORMULA = ("=", "+", "-", "@")


def as_text(value: object) -> object:
    """Text that a spreadsheet would run gets a leading apostrophe. Numbers are left alone."""
    if isinstance(value, str) and (
        value.lstrip().startswith(_STARTS_A_FORMULA) or value.startswith(("\t", "\r", "\n"))
    ):
        return f"'{value}"
    return value


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(as_text, header))
        writer.writerows(map(as_text, row) for row in rows)

"""Delimited text and ARFF as records."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any

from paynopay_contracts.errors import PaynopayError
from paynopay_training.data.tables.header import SAMPLE_ROWS, Record, names_found
from paynopay_training.data.tables.layout import TableLayout

# A tie goes to the first: a comma is the likeliest to stand inside a value.
_SEPARATORS = "\t;|,"
_ATTRIBUTE = re.compile(r"""@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", re.IGNORECASE)


def decoded_lines(path: Path, text: IO[str], encoding: str) -> Iterator[str]:
    done = 0
    try:
        for line in text:
            if not done and "\0" in line:
                raise UnicodeError
            yield line if done else line.removeprefix("\ufeff")
            done += 1
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # text is decoded ahead of the rows
            done += error.object.count(b"\n", 0, error.start)
        raise PaynopayError(
            f"{path}, line {done + 1}: this is not {encoding} text. Save it as CSV or .xlsx,"
            ' and set table.encoding to its encoding, such as "cp1252" or "utf-16"'
        ) from None


def delimited_records(
    path: Path, lines: Iterator[str], layout: TableLayout, wanted: Sequence[str]
) -> Iterator[Record]:
    skipped = max((layout.header_line or 1) - 1, 0)
    sample = list(islice(lines, skipped, skipped + SAMPLE_ROWS))
    separator = layout.separator or _separator(sample, wanted)
    # A title may hold a quote that never closes, so it must not reach the parser.
    titles = 0
    while titles < len(sample) - 1 and sample[titles].strip() and separator not in sample[titles]:
        titles += 1
    if layout.header_line is not None or not any(separator in line for line in sample[titles:]):
        titles = 0
    return _records(path, chain(sample[titles:], lines), skipped + titles + 1, separator)


def arff_records(path: Path, lines: Iterator[str]) -> Iterator[Record]:
    """The attributes' names, as line 1, and then the data."""
    names = []
    for number, line in enumerate(lines, 1):
        if attribute := _ATTRIBUTE.match(line.strip()):
            names.append("".join(attribute.groups("")))
        elif line.strip().lower() == "@data":
            yield 1, names
            data = ("" if row.lstrip().startswith("%") else row for row in lines)
            for place, cells in _records(path, data, number + 1, ",", quotechar="'"):
                if cells[0].startswith("{"):
                    raise PaynopayError(f"{path}, line {place}: save this sparse ARFF as dense")
                yield place, [cell.strip('"') for cell in cells]
            return
    raise PaynopayError(f"{path} has no @data line, so it is not ARFF")


def _records(
    path: Path, lines: Iterable[str], first: int, separator: str, **dialect: Any
) -> Iterator[Record]:
    """Each record that is not blank. The csv module, unlike faster readers, knows its line."""
    if separator == " ":
        lines = (line.strip(" \r\n") for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True, **dialect)
    line = first
    try:
        for cells in reader:
            if "".join(cells).strip():
                yield line, cells
            line = first + reader.line_num
    except csv.Error as error:
        raise PaynopayError(
            f"{path}, line {line}: the quotes do not pair up ({error}). Correct the row, or set"
            f" table.separator if it is not {separator!r}"
        ) from None


def _separator(sample: list[str], wanted: Sequence[str]) -> str:
    """The one that gives the wanted names, or else splits the most lines alike."""
    lines = [line.strip(" \r\n")[:100_000] for line in sample if line.strip()]

    def merit(separator: str) -> tuple[int, int]:
        rows = [next(csv.reader([x], delimiter=separator, skipinitialspace=True)) for x in lines]
        widths = Counter(len(row) for row in rows if len(row) > 1)
        named = max((names_found(row, wanted) for row in rows), default=0)
        return named, max(widths.values(), default=0)

    merits = {separator: merit(separator) for separator in _SEPARATORS + " "}
    best = max(_SEPARATORS, key=merits.__getitem__)
    spaced = merits[" "][1] == len(lines) and not merits[best][0]
    return " " if spaced and 2 * merits[best][1] < len(lines) else best

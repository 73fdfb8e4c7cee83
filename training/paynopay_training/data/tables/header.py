"""Which of a table's first rows holds the names of its columns."""

import re
import unicodedata
from collections.abc import Sequence
from statistics import mode

# A row's line in the file, and its cells.
Record = tuple[int, list[str]]

SAMPLE_ROWS = 200
# A cell that cannot be read holds this and then why. That matters only if its column is wanted.
UNREADABLE = "\uffff"
GAPS = frozenset({"", "na", "n/a", "#n/a", "?", "null", "nan", "\\n"})

_FIGURE = re.compile(r"[-+−($€£ ]*[.,]?\d[-+\d.,'\u2019/:\sTZeE%)€]*")


def plain(name: str) -> str:
    """Names match whatever their case, spaces, hyphens and underscores."""
    name = unicodedata.normalize("NFC", name)
    return "".join(name.replace("_", " ").replace("-", " ").casefold().split())


def filled(cells: Sequence[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def extent(cells: Sequence[str]) -> int:
    """The number of cells up to the last that holds anything."""
    return max((place for place, cell in enumerate(cells, 1) if cell.strip()), default=0)


def names_found(cells: Sequence[str], wanted: Sequence[str]) -> int:
    return len(set(map(plain, cells)) & set(map(plain, wanted)))


def find_header(sample: Sequence[Record], wanted: Sequence[str]) -> tuple[int, bool]:
    """The place in `sample` at which the table starts, and whether that row is a header."""
    rows = [cells for _, cells in sample]
    best = max(range(len(rows)), key=lambda place: names_found(rows[place], wanted))
    if names_found(rows[best], wanted):
        return best, True

    body = rows[len(rows) // 2 :]
    width = mode(map(extent, body))
    figures = [place for place in range(width) if _holds_figures(body, place)]

    def words(cells: list[str]) -> int:
        return sum(_is_word(cells[place]) for place in figures if place < len(cells))

    def is_names(cells: list[str]) -> bool:
        distinct = len({cell.strip() for cell in cells} - {""})
        return distinct >= max(width - 1, min(width, 2)) and 2 * words(cells) > len(figures)

    fullest_title = 0
    for place, cells in enumerate(rows):
        if filled(cells) > fullest_title and is_names(cells):
            # Of two header rows the lower is the names. One word is too little to tell it by.
            below = rows[place + 1] if place + 1 < len(rows) else []
            second = len(figures) > 1 and is_names(below) and words(below) == len(figures)
            return place + (second and filled(below) >= filled(cells)), True
        fullest_title = max(fullest_title, filled(cells))
    first = next((place for place, cells in enumerate(rows) if 2 * filled(cells) > width), 0)
    return first, not figures or words(rows[first]) > 0


def _is_word(cell: str) -> bool:
    return cell.strip().lower() not in GAPS and not _FIGURE.fullmatch(cell.strip())


def _holds_figures(rows: Sequence[list[str]], place: int) -> bool:
    cells = [row[place] for row in rows if place < len(row)]
    cells = [cell for cell in cells if cell.strip().lower() not in GAPS]
    return 5 * sum(map(_is_word, cells)) < len(cells)

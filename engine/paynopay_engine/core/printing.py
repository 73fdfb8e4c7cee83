"""Fills the blanks of many forms at once. Formatting each figure in Python would cost more than all
the rest of a decision."""

import re
import secrets
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import orjson

from paynopay_engine.compiled import Bytes, Table, cut, joined, kernel, put, routine
from paynopay_engine.core.features import Matrix

# What fills a blank: a figure, one with thousands marks, a text, or the row's next feature.
FIGURE, MONEY, TEXT, FEATURE, _END = range(5)

# Some text of a form, and the blank after it.
_PIECE = np.dtype([("length", "i8"), ("blank", "u1"), ("column", "u1"), ("decimals", "u1")])
_MARK = secrets.token_hex(16)  # no policy or event can hold it
_BLANK = re.compile(rf"{_MARK}(\d)(\d\d)(\d)".encode())
_LONGEST_NUMBER = 32
_MINUS, _POINT, _COMMA, _ZERO, _OPEN, _CLOSE, _NEW_LINE = b"-.,0[]\n"


def blank(kind: int, column: int = 0, decimals: int = 0) -> str:
    return f"{_MARK}{kind}{column:02}{decimals}"


class Template(NamedTuple):
    text: bytes
    pieces: bytes


def template(with_blanks: bytes) -> Template:
    parts: list[Any] = [*_BLANK.split(with_blanks), _END, 0, 0]
    texts = parts[::4]
    rows = [(len(parts[at]), *map(int, parts[at + 1 : at + 4])) for at in range(0, len(parts), 4)]
    return Template(b"".join(texts), np.array(rows, _PIECE).tobytes())


def fill(
    templates: Sequence[Template], figures: Table, texts: Sequence[bytes], features: Matrix
) -> list[bytes]:
    """`figures` has a row for each template, and each of `texts` a line. `features` has a row for
    each that shows them, written as the shortest text that reads back as the same float32."""
    text = joined(map(attrgetter("text"), templates))
    pieces = joined(map(attrgetter("pieces"), templates), _PIECE)
    lines = joined([b"\n", *texts])
    values = joined([orjson.dumps(features, option=orjson.OPT_SERIALIZE_NUMPY)])
    out = np.empty(len(text) + len(lines) + len(values) + _LONGEST_NUMBER * len(pieces), np.uint8)
    sizes = np.empty(len(templates), np.int64)
    _fill(pieces, text, figures, lines, (lines == _NEW_LINE).nonzero()[0], values, out, sizes)
    return list(cut(out, sizes.tolist()))


@kernel
def _fill(
    pieces: Table,
    text: Bytes,
    figures: Table,
    lines: Bytes,
    breaks: Table,
    values: Bytes,
    out: Bytes,
    sizes: Table,
) -> None:
    """`values` is `[[1,2],[3,4]]`."""
    row = start = at = read = value = 0
    for piece in pieces:
        at = put(out, at, text, read, piece.length)
        read += piece.length
        if piece.blank == FEATURE:
            while values[value] in (_COMMA, _OPEN, _CLOSE):
                value += 1
            while values[value] != _COMMA and values[value] != _CLOSE:
                out[at] = values[value]
                at, value = at + 1, value + 1
        elif piece.blank == TEXT:
            line = piece.column * len(sizes) + row
            at = put(out, at, lines, breaks[line] + 1, breaks[line + 1] - breaks[line] - 1)
        elif piece.blank == _END:
            sizes[row], start, row = at - start, at, row + 1
        else:
            at = _number(out, at, figures[row, piece.column], piece.decimals, piece.blank == MONEY)


@routine
def _number(out: Bytes, at: int, value: int, decimals: int, marked: bool) -> int:
    if value < 0:
        out[at], at, value = _MINUS, at + 1, -value
    digits, rest = 1, value // 10
    while rest or digits <= decimals:
        digits, rest = digits + 1, rest // 10
    end = at = at + digits + (decimals > 0) + ((digits - decimals - 1) // 3 if marked else 0)
    for place in range(digits):
        if place and place == decimals:
            out[at - 1], at = _POINT, at - 1
        elif marked and place > decimals and (place - decimals) % 3 == 0:
            out[at - 1], at = _COMMA, at - 1
        at -= 1
        out[at], value = _ZERO + value % 10, value // 10
    return end

"""Fills the blanks of many forms at once. Formatting each figure in Python would cost more than all
the rest of a decision."""

import re
import secrets
from collections.abc import Sequence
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
    templates: Sequence[Template],
    chosen: Sequence[int],
    figures: Table,
    texts: Sequence[bytes],
    features: Matrix,
) -> list[bytes]:
    """A message for each chosen template. `figures` has a row for each, and each of `texts` a line.
    `features` has a row for each that shows them, and each value is written as the shortest text
    that reads back as the same float32."""
    text = joined(one.text for one in templates)
    pieces = joined((one.pieces for one in templates), _PIECE)
    sizes = np.array([(len(one.text), len(one.pieces) // _PIECE.itemsize) for one in templates])
    starts = (sizes.cumsum(axis=0) - sizes).take(chosen, axis=0)
    lines = joined([b"\n", *texts])
    values = np.frombuffer(orjson.dumps(features, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)
    longest = (sizes @ (1, _LONGEST_NUMBER)).max()
    out = np.empty(len(chosen) * longest + len(lines) + len(values), np.uint8)
    ends, breaks = np.empty(len(chosen), np.int64), (lines == _NEW_LINE).nonzero()[0]
    _fill(_Sources(text, pieces, starts, figures, lines, breaks, values), out, ends)
    return list(cut(out, ends.tolist()))


class _Sources(NamedTuple):
    text: Bytes
    pieces: Table
    starts: Table  # of each message's text and pieces
    figures: Table
    lines: Bytes
    breaks: Table
    values: Bytes  # like [[1,2],[3,4]]


@kernel
def _fill(sources: _Sources, out: Bytes, ends: Table) -> None:
    text, pieces, starts, figures, lines, breaks, values = sources
    at = value = 0
    for row in range(len(ends)):
        read = starts[row, 0]
        for piece in pieces[starts[row, 1] :]:
            at = put(out, at, text, read, piece.length)
            read += piece.length
            if piece.blank == FEATURE:
                while values[value] in (_COMMA, _OPEN, _CLOSE):
                    value += 1
                while values[value] != _COMMA and values[value] != _CLOSE:
                    out[at] = values[value]
                    at, value = at + 1, value + 1
            elif piece.blank == TEXT:
                line = piece.column * len(ends) + row
                at = put(out, at, lines, breaks[line] + 1, breaks[line + 1] - breaks[line] - 1)
            elif piece.blank == _END:
                break
            else:
                figure = figures[row, piece.column]
                at = _number(out, at, figure, piece.decimals, piece.blank == MONEY)
        ends[row] = at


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

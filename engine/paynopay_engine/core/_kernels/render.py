"""Fills the blanks of many templates at once."""

from enum import IntEnum
from typing import NamedTuple

from paynopay_engine.core._kernels.compiler import kernel, routine
from paynopay_engine.core._kernels.memory import put
from paynopay_engine.layouts import Bytes, Integers, Row, Table

_MINUS, _POINT, _COMMA, _ZERO, _CLOSE = b"-.,0]"


class Blank(IntEnum):
    FIGURE = 0
    MONEY = 1  # a figure with thousands marks
    TEXT = 2
    FEATURE = 3  # the row's next
    END = 4
    BREAK = 5  # between two messages of one row


class Piece(Row):
    """Some text of a template, and the blank after it."""

    length: int
    blank: Blank
    column: int
    decimals: int


class Sources(NamedTuple):
    text: Bytes
    pieces: Table[Piece]
    starts: Integers  # of each message's text and pieces
    figures: Integers
    lines: Bytes
    breaks: Integers
    values: Bytes  # like [[1,2],[3,4]]


@kernel
def fill_blanks(sources: Sources, first: int, value: int, out: Bytes, ends: Integers) -> int:
    """Write a message for each of `ends`, from the row `first` on. A row may make several.

    `value` is where the last feature ended in the values, and the same is returned.
    """
    text, pieces, starts, figures, lines, breaks, values = sources
    at, written, row = 0, 0, first
    while written < len(ends):
        read = starts[row, 0]
        for piece in pieces[starts[row, 1] :]:
            at = put(out, at, text, read, piece.length)
            read += piece.length
            if piece.blank == Blank.FEATURE:
                start = value + (3 if values[value] == _CLOSE else 1)  # past "],[" or ","
                value = _end_of_number(values, start)
                at = put(out, at, values, start, value - start)
            elif piece.blank == Blank.TEXT:
                line = piece.column * len(starts) + row
                at = put(out, at, lines, breaks[line] + 1, breaks[line + 1] - breaks[line] - 1)
            elif piece.blank in (Blank.BREAK, Blank.END):
                ends[written], written = at, written + 1
                if piece.blank == Blank.END:
                    break
            else:
                figure = figures[row, piece.column]
                at = _number(out, at, figure, piece.decimals, piece.blank == Blank.MONEY)
        row += 1
    return value


@routine
def _end_of_number(values: Bytes, start: int) -> int:
    for length, byte in enumerate(values[start:]):
        if byte in (_COMMA, _CLOSE):
            return start + length
    return len(values)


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

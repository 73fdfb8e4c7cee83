"""Fills the blanks of many templates at once."""

from enum import IntEnum
from typing import NamedTuple

from paynopay_engine.core._kernels.compiler import kernel, routine
from paynopay_engine.core._kernels.memory import put
from paynopay_engine.layouts import Bytes, Integers, Row, Table

_MINUS, _POINT, _COMMA, _ZERO, _CLOSE, _NEWLINE = b"-.,0]\n"


class Blank(IntEnum):
    FIGURE = 0
    MONEY = 1  # a figure with thousands marks
    FEE = 2  # a figure of the fee lines
    TEXT = 3
    FEATURE = 4  # the row's next
    DRIVERS = 5  # their sentences for staff, with commas between
    ADVERSE_ACTION = 6  # those for the customer
    END = 7
    BREAK = 8  # between two messages of one row


class Piece(Row):
    """Some text of a template, and the blank after it."""

    length: int
    blank: Blank
    column: int
    decimals: int


class Templates(NamedTuple):
    text: Bytes
    pieces: Table[Piece]
    starts: Integers  # of each one's text and pieces
    longest: int  # that any can get with its figures


class Drivers(NamedTuple):
    sentences: Templates  # each for staff, and then for the customer
    picked: Integers  # [row, place]: a sentence, and its figure


class Fillings(NamedTuple):
    chosen: Integers  # each row's template
    figures: Integers
    fees: Integers
    texts: Bytes  # row after row, each on a line
    breaks: Integers  # room for where a row's texts begin, and the next row's
    features: Bytes  # like [[1,2],[3,4]]


@kernel
def fill_blanks(
    templates: Templates,
    fillings: Fillings,
    drivers: Drivers,
    place: tuple[int, int, int],
    out: Bytes,
    ends: Integers,
) -> tuple[int, int, int]:
    """Write a message for each of `ends`. A row may make several.

    `place` and the result are the next row, and how far the texts and features have been read.
    """
    chosen, figures, fees, texts, breaks, features = fillings
    row, text_at, feature_at = place
    at = written = 0
    while written < len(ends):
        breaks[0] = text_at
        for line in range(1, len(breaks)):
            text_at = breaks[line] = _end_of(texts, text_at, _NEWLINE, _NEWLINE) + 1
        read = templates.starts[chosen[row], 0]
        for piece in templates.pieces[templates.starts[chosen[row], 1] :]:
            at = put(out, at, templates.text, read, piece.length)
            read += piece.length
            if piece.blank == Blank.FEATURE:
                start = feature_at + (3 if features[feature_at] == _CLOSE else 1)  # "],[" or ","
                feature_at = _end_of(features, start, _COMMA, _CLOSE)
                at = put(out, at, features, start, feature_at - start)
            elif piece.blank == Blank.TEXT:
                start = breaks[piece.column]
                at = put(out, at, texts, start, breaks[piece.column + 1] - start - 1)
            elif piece.blank in (Blank.DRIVERS, Blank.ADVERSE_ACTION):
                at = _sentences(out, at, drivers, row, piece.blank == Blank.ADVERSE_ACTION)
            elif piece.blank in (Blank.BREAK, Blank.END):
                ends[written], written = at, written + 1
                if piece.blank == Blank.END:
                    break
            else:
                numbers = fees if piece.blank == Blank.FEE else figures
                at = _number(out, at, numbers[row, piece.column], piece)
        row += 1
    return row, text_at, feature_at


@routine
def _sentences(out: Bytes, at: int, drivers: Drivers, row: int, for_customer: bool) -> int:
    text, pieces, starts, _ = drivers.sentences
    for place in range(drivers.picked.shape[1]):
        sentence, figure = drivers.picked[row, place, 0], drivers.picked[row, place, 1]
        if place and sentence and not for_customer:
            out[at], at = _COMMA, at + 1
        read = starts[2 * sentence + for_customer, 0]
        for piece in pieces[starts[2 * sentence + for_customer, 1] :]:
            at = put(out, at, text, read, piece.length)
            read += piece.length
            if piece.blank == Blank.END:
                break
            at = _number(out, at, figure, piece)
    return at


@routine
def _end_of(text: Bytes, start: int, ending: int, other_ending: int) -> int:
    for length, byte in enumerate(text[start:]):
        if byte in (ending, other_ending):
            return start + length
    return len(text)


@routine
def _number(out: Bytes, at: int, value: int, piece: Piece) -> int:
    decimals, marked = piece.decimals, piece.blank == Blank.MONEY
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

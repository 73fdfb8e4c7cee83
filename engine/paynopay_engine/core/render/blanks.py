"""Texts with blanks, many of which are filled at once.

Formatting each figure in Python would cost more than all the rest of a decision.
"""

import re
import secrets
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
import orjson

from paynopay_engine.core._kernels.render import (
    Blank,
    Drivers,
    Fillings,
    Piece,
    Templates,
    fill_blanks,
)
from paynopay_engine.features.catalogue import Matrix
from paynopay_engine.layouts import Integers, join_bytes, split_bytes

_MARK = secrets.token_hex(16)  # no policy or event can hold it
_BLANK = re.compile(rf"{_MARK}(\d)(\d{{6}})(\d)".encode())
_LONGEST_NUMBER = 32
_AT_ONCE = 64  # rows, so that their messages are still in the cache when they are copied out
_encode_lines = msgspec.json.Encoder().encode_lines
_pack_piece = Piece.packer("length", "blank", "column", "decimals").pack


def blank(kind: Blank, column: int = 0, decimals: int = 0) -> str:
    return f"{_MARK}{kind:d}{column:06}{decimals}"


class TextWithBlanks(NamedTuple):
    text: bytes
    pieces: bytes
    messages: int  # that it makes of each row


def split_at_blanks(*marked: bytes) -> TextWithBlanks:
    whole = blank(Blank.BREAK).encode().join(marked)
    parts = [*_BLANK.split(whole), b"%d" % Blank.END, b"0", b"0"]
    numbers = (map(int, parts[first::4]) for first in (1, 2, 3))
    pieces = map(_pack_piece, map(len, parts[::4]), *numbers)
    return TextWithBlanks(b"".join(parts[::4]), b"".join(pieces), len(marked))


@lru_cache(maxsize=64)  # small batches, to which this cost matters, often share their templates
def side_by_side(*templates: TextWithBlanks) -> Templates:
    sizes = np.array([(len(one.text), len(one.pieces) // Piece.size) for one in templates])
    return Templates(
        join_bytes(one.text for one in templates),
        Piece.join(one.pieces for one in templates),
        starts=sizes.cumsum(axis=0) - sizes,
        longest=int((sizes @ (1, _LONGEST_NUMBER)).max()),
    )


NO_DRIVERS = Drivers(side_by_side(split_at_blanks(b"")), np.empty((0, 0, 2), np.int64))


def fill(
    templates: Sequence[TextWithBlanks],
    figures: Integers,
    fees: Integers,
    texts: Sequence[object],
    features: Matrix,
    drivers: Drivers = NO_DRIVERS,
) -> list[bytes]:
    """Make each row's messages from its template. All must make as many.

    `texts` holds as many for each row, and they are written as JSON. `features` has a row for each
    that shows them, and each is written as the shortest text that reads back as the same float32.
    """
    count, each = len(templates), templates[0].messages
    numbers: dict[TextWithBlanks, int] = {}
    fillings = Fillings(
        np.array([numbers.setdefault(one, len(numbers)) for one in templates]),
        figures,
        fees,
        np.frombuffer(_encode_lines(texts), np.uint8),
        np.empty(len(texts) // count + 1, np.int64),
        np.frombuffer(orjson.dumps(features, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8),
    )
    distinct = side_by_side(*numbers)
    longest = distinct.longest + 2 * each * drivers.picked.shape[1] * drivers.sentences.longest
    room = min(count, _AT_ONCE) * longest + each * len(fillings.texts) + len(fillings.features)
    out, messages, place = np.empty(room, np.uint8), list[bytes](), (0, 0, 1)
    for first in range(0, count, _AT_ONCE):
        ends = np.empty(each * min(_AT_ONCE, count - first), np.int64)
        place = fill_blanks(distinct, fillings, drivers, place, out, ends)
        messages += split_bytes(out, ends.tolist())
    return messages

"""Renders many decisions at once. Formatting each figure in Python would cost more than all the
rest of a decision."""

import re
import secrets
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import orjson

from paynopay_engine.core._kernels.render import Blank, Piece, Sources, fill_blanks
from paynopay_engine.features.catalogue import Matrix
from paynopay_engine.layouts import Bytes, Integers, Table, join_bytes, split_bytes

_MARK = secrets.token_hex(16)  # no policy or event can hold it
_BLANK = re.compile(rf"{_MARK}(\d)(\d{{6}})(\d)".encode())
_LONGEST_NUMBER = 32
_AT_ONCE = (
    64  # rows, so that their messages are still in the processor's cache when they are copied out
)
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


def render(
    templates: Sequence[TextWithBlanks],
    chosen: Sequence[int],
    figures: Integers,
    texts: Sequence[bytes],
    features: Matrix,
) -> list[bytes]:
    """Make the messages of each chosen template. All must make as many.

    `figures` has a row for each, and each of `texts` a line. `features` has a row for each that
    shows them, and each value is written as the shortest text that reads back as the same float32.
    """
    sources, longest = _sources(templates, chosen, figures, texts, features)
    each = templates[0].messages
    room = min(len(chosen), _AT_ONCE) * longest + each * len(sources.lines) + len(sources.values)
    out, messages, value = np.empty(room, np.uint8), list[bytes](), 1
    for first in range(0, len(chosen), _AT_ONCE):
        ends = np.empty(each * min(_AT_ONCE, len(chosen) - first), np.int64)
        value = fill_blanks(sources, first, value, out, ends)
        messages += split_bytes(out, ends.tolist())
    return messages


class Phrases:
    """A fixed set of templates with one figure each, many of which are rendered into one text."""

    def __init__(self, marked: Sequence[bytes]) -> None:
        templates, none = list(map(split_at_blanks, marked)), np.empty((0, 0), np.float32)
        every = range(len(templates))
        self._sources, self._longest = _sources(
            templates, every, np.empty((0, 1), np.int64), [], none
        )

    def joined(self, chosen: Integers, figures: Integers) -> bytes:
        starts = self._sources.starts.take(chosen.ravel(), axis=0)
        sources = self._sources._replace(starts=starts, figures=figures.reshape(-1, 1))
        out, ends = np.empty(len(starts) * self._longest, np.uint8), np.empty(len(starts), np.int64)
        fill_blanks(sources, 0, 1, out, ends)
        return out[: ends[-1]].tobytes()


def _sources(
    templates: Sequence[TextWithBlanks],
    chosen: Sequence[int],
    figures: Integers,
    texts: Sequence[bytes],
    features: Matrix,
) -> tuple[Sources, int]:
    """Lay all out for compiled code, and say how long a template can get with its figures."""
    text, pieces, starts, longest = _side_by_side(*templates)
    lines = join_bytes([b"\n", *texts])
    values = np.frombuffer(orjson.dumps(features, option=orjson.OPT_SERIALIZE_NUMPY), np.uint8)
    breaks = (lines == ord("\n")).nonzero()[0]
    sources = Sources(text, pieces, starts.take(chosen, axis=0), figures, lines, breaks, values)
    return sources, longest


@lru_cache(maxsize=64)  # small batches, to which this cost matters, often share their templates
def _side_by_side(*templates: TextWithBlanks) -> tuple[Bytes, Table[Piece], Integers, int]:
    text = join_bytes(one.text for one in templates)
    pieces = Piece.join(one.pieces for one in templates)
    sizes = np.array([(len(one.text), len(one.pieces) // Piece.size) for one in templates])
    return text, pieces, sizes.cumsum(axis=0) - sizes, int((sizes @ (1, _LONGEST_NUMBER)).max())

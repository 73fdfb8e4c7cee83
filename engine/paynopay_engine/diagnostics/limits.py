"""How large and how deep a file may be. Parsers set no limits, and some take quadratic memory."""

import re
from collections.abc import Iterator
from importlib.resources.abc import Traversable
from pathlib import Path

from paynopay_contracts.errors import PaynopayError

MIB = 2**20
MAX_TOML_BYTES = MIB
MAX_JSON_BYTES = 16 * MIB
MAX_JSON_VALUES = 250_000
MAX_MISTAKES = 100  # in one report

_MAX_DEPTH = 32
_MAX_VALUES = 100_000
_MAX_WORD = 256  # an attribute's name may be that long, and any such number fits a float
# A string that is left open matches too, or each quote in it would begin another search.
_TOKEN = re.compile(
    r"""
    "{3} (?: [^"\\]++ | \\. | "(?!"") )*+ "{0,5}
    | '{3} (?: [^']++ | '(?!'') )*+ '{0,5}
    | " (?: [^"\\\n]++ | \\. )*+ "?
    | ' [^'\n]*+ '?
    | \# [^\n]*+
    | (?P<word> \w++ )
    | (?P<mark> [][{}.,=\n] )
    """,
    re.VERBOSE | re.DOTALL,
)


def read_bytes(path: Traversable, most: int) -> bytes:
    """Read a file or a pipe, but never far past the limit."""
    if isinstance(path, Path):
        check_size(path, path.stat().st_size, most)
    parts, size = [], 0
    with path.open("rb") as file:
        while part := file.read(MIB):
            parts.append(part)
            check_size(path, size := size + len(part), most)
    return b"".join(parts)


def check_size(source: object, size: int, most: int) -> None:
    if size > most:
        raise PaynopayError(
            f"{source} is larger than the limit of {most // MIB:,} MiB: is it the right file?"
        )


def toml_statements(text: str, source: str | Path) -> Iterator[tuple[int, str]]:
    """Yield each header or `key = value` with its line. Raise where the text passes a limit.

    The text need not be valid TOML: that is left to the parser.
    """
    check_size(source, len(text.encode()), MAX_TOML_BYTES)
    opened, depth, values = [0], 0, 0  # `opened` has the depth just inside each open bracket
    start, line = 0, 1
    for token in _TOKEN.finditer(text + "\n"):
        mark, past = token["mark"], None
        if mark in (".", "[", "{"):
            depth += 1
            opened += [] if mark == "." else [depth]
        elif mark in ("]", "}", ",", "\n"):
            if mark in "]}" and len(opened) > 1:
                opened.pop()
            depth = opened[-1]
        values += mark in (",", "=", "[")
        if depth > _MAX_DEPTH:
            past = f"it is nested deeper than the limit of {_MAX_DEPTH} levels"
        elif values > _MAX_VALUES:
            past = f"by here the file has more than the limit of {_MAX_VALUES:,} values"
        elif len(token["word"] or "") > _MAX_WORD:
            past = f"a number or a key is longer than the limit of {_MAX_WORD:,} characters"
        if past:
            line += text.count("\n", start, token.start())
            raise PaynopayError(f"{source}, line {line}: {past}")
        if mark == "\n" and len(opened) == 1:
            statement, start = text[start : token.end()], token.end()
            if statement.lstrip()[:1] not in ("", "#"):
                yield line, statement
            line += statement.count("\n")

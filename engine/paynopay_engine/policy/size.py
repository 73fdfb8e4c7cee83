"""Limits on what is slow to compile, checked before any of it is compiled."""

import re
from collections.abc import Iterator

from paynopay_contracts.policy import Policy
from paynopay_engine.diagnostics.mistakes import Mistake, Place
from paynopay_engine.policy.attribute_types import STRINGS_AND_COMMENTS
from paynopay_engine.policy.validation import settings_of

_MAX_TABLES = 2_000  # of one kind
# An expression is compiled again several times for each place where it reads an attribute.
_MAX_READS, _MAX_READS_IN_ALL = 100, 5_000
_MAX_GROWTH = 1_000
_CEL_DEPTH = 32

_NOT_CODE = re.compile(STRINGS_AND_COMMENTS)
_READ = re.compile(r"\battributes\b")
_MACRO = re.compile(r"\.\s*(map|filter|all|exists|exists_one)\s*\(\s*(\w+)\s*,")
_MACRO_OR_BRACKET = re.compile(rf"{_MACRO.pattern}|[()]")
_WORD = re.compile(r"\w+")


def excesses(policy: Policy) -> Iterator[Mistake]:
    for kind in ("scope", "fee", "cap", "rule", "example"):
        if (count := len(getattr(policy, kind))) > _MAX_TABLES:
            yield (kind, _MAX_TABLES), f"there are {count:,}, and the limit is {_MAX_TABLES:,}"
    in_all = 0
    for place, source in _expressions(policy):
        in_all += (reads := len(_READ.findall(source)))
        if reads > _MAX_READS:
            words = f"it reads attributes {reads:,} times, and the limit is {_MAX_READS}"
            yield place, f"{words}: write `attributes.x in [1, 2]`, or split it"
        elif _grows_too_much(source):
            words = f"its macros could copy a value more than the limit of {_MAX_GROWTH:,} times"
            yield place, f"{words}: use fewer, like `map`, after or inside each other"
    if in_all > _MAX_READS_IN_ALL:
        yield (), f"it reads attributes {in_all:,} times, and the limit is {_MAX_READS_IN_ALL:,}"


def _expressions(policy: Policy) -> Iterator[tuple[Place, str]]:
    for number, rule in enumerate(policy.rule):
        yield ("rule", number, "when"), rule.when
    for place, settings in settings_of(policy):
        if isinstance(source := settings.limits.max_overdraft_minor, str):
            yield (*place, "limits", "max_overdraft_minor"), source
        for number, cell in enumerate(matrix.cells if (matrix := settings.limits.matrix) else ()):
            if isinstance(cell.limit_minor, str):
                yield (*place, "limits", "matrix", "cells", number, "limit_minor"), cell.limit_minor


def _grows_too_much(source: str) -> bool:
    """Each `.map(x, x + x)` doubles a value, and CEL limits only the number of steps."""
    code, growth = _NOT_CODE.sub('""', source), 1
    opened: list[re.Match[str]] = []
    for token in _MACRO_OR_BRACKET.finditer(code):
        if token[0] != ")":
            opened.append(token)
        elif opened and (macro := opened.pop())[1]:
            body = code[macro.end() : token.start()]
            if macro[1] == "map" or _MACRO.search(body):  # any other passes no new value on
                growth *= _WORD.findall(body).count(macro[2]) or 1
        if len(opened) > _CEL_DEPTH:
            return False  # CEL's parser refuses it
    return growth > _MAX_GROWTH

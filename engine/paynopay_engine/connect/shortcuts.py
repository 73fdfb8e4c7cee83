"""Spares the connector most runs of CEL, each of which costs as much as all else in a message.

A shortcut gives what CEL would. Where it cannot, it runs CEL, which also words the errors.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from paynopay_contracts.errors import did_you_mean
from paynopay_engine.connect.values import EXACT, as_decimal, shown

VARIABLES = ("value", "key", "headers", "change")
Scope = Mapping[str, object]
Evaluate = Callable[[Scope], Any]

_VARIABLE = rf"(?:{'|'.join(VARIABLES)})"
PATH = re.compile(rf"{_VARIABLE}(?:\.\??\w+)*", re.ASCII)
_MENTION = re.compile(rf"\b{_VARIABLE}\b(?:\.\??\w++(?!\s*\())*", re.ASCII)
_SIGNED = rf"\s*(-?{_VARIABLE}(?:\.\w+)+)\s*"
SIGNED_PATH = re.compile(_SIGNED, re.ASCII)
SIGNED_CHOICE = re.compile(rf"((?:(?!//)[^?])+)\?{_SIGNED}:{_SIGNED}", re.ASCII)

_MAX_REMEMBERED, _MAX_INPUT_LENGTH = 1_000, 200
# Not a float, as 0.0 equals -0.0 and CEL can tell them apart.
_CODES = frozenset((str, int, bool, type(None)))


def follow(path: str) -> Evaluate:
    """Read a member, as in `value.debtor.?account`."""
    return partial(_follow, _names(path), path)


def signed(path: str, run: Evaluate) -> Evaluate:
    """Read an amount of money, as in `-value.amount`."""
    read, is_negated = follow(path.removeprefix("-")), path.startswith("-")

    def evaluate(scope: Scope) -> Any:
        try:
            return EXACT.minus(as_decimal(read(scope))) if is_negated else read(scope)
        except (ValueError, ArithmeticError):
            return run(scope)

    return evaluate


def choice(condition: Evaluate, if_true: Evaluate, if_false: Evaluate, run: Evaluate) -> Evaluate:
    def evaluate(scope: Scope) -> Any:
        try:
            holds = condition(scope)
        except ValueError:
            holds = None
        return (if_true if holds is True else if_false if holds is False else run)(scope)

    return evaluate


def remembering(source: str, run: Evaluate) -> Evaluate:
    """Run once for each set of inputs, if they are a few short codes: `value.kind == 'DD'`."""
    paths = list(map(_names, dict.fromkeys(_MENTION.findall(source))))
    results: dict[tuple[object, ...], object] = {}

    def evaluate(scope: Scope) -> Any:
        inputs: tuple[object, ...] = ()
        for names in paths:
            member: Any = scope
            for depth, name in enumerate(names):
                if type(member) is not dict:
                    return run(scope)
                if name not in member:
                    inputs += KeyError, depth
                    break
                member = member[name]
            else:
                if type(member) not in _CODES:
                    return run(scope)
                inputs += type(member), member  # or true would pass for 1
        if inputs in results:
            return results[inputs]
        result = run(scope)
        if len(results) < _MAX_REMEMBERED and len(repr(inputs)) < _MAX_INPUT_LENGTH * len(paths):
            results[inputs] = result
        return result

    return evaluate


def _names(path: str) -> list[str]:
    return re.findall(r"\w+", path)


def _follow(names: list[str], source: str, scope: Scope) -> Any:
    found: Any = scope
    try:
        for name in names:
            found = found[name]
    except (KeyError, TypeError):
        return _absent(source, scope)
    return found


def _absent(source: str, scope: Scope) -> None:
    """Raise, unless the path has a `?` by the step that fails."""
    found: object = scope
    for step in re.finditer(r"\w+", source):
        if not (isinstance(found, dict) and step[0] in found):
            if "?" in source[: step.start()]:
                return
            within, rest = source[: step.start() - 1], source[step.start() :]
            if not isinstance(found, dict):
                raise ValueError(f"{within} is {shown(found)}, which has no `{step[0]}`")
            hint = did_you_mean(step[0], found) or f" If it may be absent, write {within}.?{rest}"
            raise ValueError(f"{within} has no `{step[0]}`.{hint}")
        found = found[step[0]]

"""What an expression takes each attribute for. To CEL, `1 == true` is just false, with no error."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from cel_expr_python import cel

from paynopay_engine.core.attributes import Value, as_flag

STRINGS_AND_COMMENTS = r'"(?:[^"\\]|\\.)*"|\'(?:[^\'\\]|\\.)*\'|//.*'
_VALUE = re.compile(
    rf"{STRINGS_AND_COMMENTS}|\bhas\s*\(\s*attributes\b|(?<![.\w])attributes\s*"
    r"""(?:\.\s*(\w++)(?!\s*\()|\[\s*["']([^"'\\]*)["']\s*\])"""
)
FLAG, NUMBER, TEXT = "true or false", "a number", "text"
_TYPES = {FLAG: [cel.Type.BOOL], NUMBER: [cel.Type.DOUBLE, cel.Type.INT], TEXT: [cel.Type.STRING]}
_KINDS = {bool: FLAG, float: NUMBER, int: NUMBER, str: TEXT}


class AttributeTypes:
    """Each value that the source reads becomes a variable, so that CEL's own checker can say which
    types fit it. One that fits none of them is left unbound, and fails the expression if needed."""

    def __init__(self, source: str, checks: Callable[[str, Mapping[str, cel.Type]], bool]) -> None:
        self.variables: dict[str, str] = {}  # by attribute
        self.source, self._checks = _VALUE.sub(self._as_variable, source), checks
        # Where no one type fits, the author has allowed for several.
        fitting = {name: self._fitting(name) for name in self.variables}
        self._kinds = {name: kinds or [*_TYPES] for name, kinds in fitting.items()}
        self._free = [name for name, kinds in fitting.items() if kinds == [*_TYPES]]
        self._agree: dict[tuple[tuple[str, str], ...], bool] = {}

    def bind(self, held: Mapping[str, Value]) -> dict[str, Any]:
        values = {name: self._read(name, held[name]) for name in self.variables if name in held}
        if not self._free_ones_agree(held):
            values |= dict.fromkeys(self._free)
        return {self.variables[name]: one for name, one in values.items() if one is not None}

    def why_unbound(self, variable: str, held: Mapping[str, Value]) -> str | None:
        """None if it is no attribute's variable."""
        name = next((name for name, own in self.variables.items() if own == variable), None)
        if name is None or name not in held:
            return name and f"{name} is not known"
        if name in self._free:
            return f"{' and '.join(self._free)} are not of one type"
        return f"{name} is {_KINDS[type(held[name])]} that cannot be read as {self._kinds[name][0]}"

    def _as_variable(self, found: re.Match[str]) -> str:
        if not (name := found[1] or found[2]):
            return found[0]
        return self.variables.setdefault(name, f"attribute_{len(self.variables)}_")

    def _fitting(self, name: str) -> list[str]:
        fits = {kind: any(self._fits({name: one}) for one in _TYPES[kind]) for kind in _TYPES}
        return [kind for kind in fits if fits[kind]]

    def _fits(self, types: Mapping[str, cel.Type]) -> bool:
        declared = {own: types.get(name, cel.Type.DYN) for name, own in self.variables.items()}
        return self._checks(self.source, declared)

    def _read(self, name: str, value: Value) -> Value | None:
        kinds = self._kinds[name]
        if _KINDS[type(value)] in kinds:
            return value
        return as_flag(value) if kinds == [FLAG] else None

    def _free_ones_agree(self, held: Mapping[str, Value]) -> bool:
        """As in `attributes.a == attributes.b`, where each could be anything."""
        kinds = tuple((name, _KINDS[type(held[name])]) for name in self._free if name in held)
        if len(kinds) > 1 and kinds not in self._agree:
            self._agree[kinds] = self._fits({name: _TYPES[kind][0] for name, kind in kinds})
        return self._agree.get(kinds, True)

"""Tells a credit officer what is wrong with a policy file, where, and what to write instead."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from paynopay_contracts.errors import did_you_mean
from paynopay_contracts.policy import Policy
from paynopay_contracts.policy_types import Table
from paynopay_engine.policy.validation import Mistake, Place

_WANTED = {
    "int_type": "a whole number",
    "float_type": "a number, such as 0.18",
    "string_type": "text in quotes",
    "bool_type": "true or false, without quotes",
    "date_type": "a date, such as 2026-01-31",
    "time_type": 'a time, such as "15:30"',
    "datetime_type": "a time with its offset and no quotes, such as 2026-01-05T10:00:00Z",
    "timezone_aware": "a time with its offset, such as 2026-01-05T10:00:00Z",
    "dict_type": "a table",
}


def _keys(table: type[Table]) -> dict[str, type[Table] | None]:
    """Each key of a table, and the table that it holds, if any."""
    return {
        field.alias or name: next(
            (
                kind
                for kind in (field.annotation, *get_args(field.annotation))
                if isinstance(kind, type) and issubclass(kind, Table)
            ),
            None,
        )
        for name, field in table.model_fields.items()
    }


def _table_at(place: Place) -> tuple[type[Table], Place]:
    """The table that holds a place's key, and the place without pydantic's names for types."""
    table: type[Table] = Policy
    for depth, part in enumerate(place):
        if isinstance(part, str):
            inner = _keys(table).get(part)
            if inner is None or depth == len(place) - 1:
                return table, place[: depth + 1]
            table = inner
    return table, place


def _homes(key: str, table: type[Table] = Policy, name: str = "") -> list[str]:
    homes = (
        [f"in [{name}]" if name else "at the top, before any [table]"]
        if key in _keys(table)
        else []
    )
    for inner_name, inner in _keys(table).items():
        if inner and not name and inner_name not in ("scope", "example"):
            homes += _homes(key, inner, inner_name)
    return homes


def _describe(error: ErrorDetails, table: type[Table], key: str) -> str:
    kind, found, context = error["type"], error["input"], error.get("ctx", {})
    shown = f'"{found}"' if isinstance(found, str) else str(found).lower()
    if kind == "extra_forbidden":
        if homes := _homes(key):
            return f"it does not belong here, but {homes[0]}"
        hint = did_you_mean(key, _keys(table)) or f" There are: {', '.join(_keys(table))}."
        return f"there is no such setting.{hint}"
    if kind == "missing":
        return "it is needed, and missing"
    if kind == "literal_error":
        if key == "format_version":
            return f"this release reads format 1, not {shown}: upgrade paynopay"
        hint = did_you_mean(str(found), re.findall(r"'(.*?)'", context["expected"]))
        return f"it must be {context['expected']}, not {shown}.{hint}"
    if kind == "int_type" and key.endswith("_minor"):
        return f"it must be a whole number of minor units, not {shown}: for 10.00, write 10_00"
    if kind == "less_than_equal" and context["le"] == 1:
        return f"it must be a share from 0 to 1, not {shown}: for 18%, write 0.18"
    if kind == "list_type":
        return f"begin each with [[{key}]]" if isinstance(found, dict) else "it must be a [list]"
    if kind == "model_type":
        return f"it must be one table, begun with [{key}]"
    if kind in _WANTED:
        return f"it must be {_WANTED[kind]}, not {shown}"
    return re.sub(r"^\w+ should", "it must", error["msg"].removeprefix("Value error, "))


def in_plain_words(error: ValidationError) -> list[Mistake]:
    mistakes: dict[Place, str] = {}
    for detail in error.errors():
        table, place = _table_at(detail["loc"])
        mistakes.setdefault(place, _describe(detail, table, str(place[-1])))
    return list(mistakes.items())


def not_toml(source: str | Path, text: str, error: tomllib.TOMLDecodeError) -> str:
    found = re.fullmatch(r"(.*) \(at line (\d+), column \d+\)", str(error))
    if not found:
        return f"{source}: it is not valid TOML: {error}"
    line, hint = text.split("\n")[int(found[2]) - 1].strip(), ""
    if re.search("[\u201c\u201d\u2018\u2019]", line):
        hint = " Use straight quotes."
    elif "\xa0" in text.split("\n")[int(found[2]) - 1]:
        hint = " It holds a no-break space: type an ordinary one."
    elif re.search(r"=\s*\d+[,% ]+\d*$", line.partition("#")[0].rstrip()):
        hint = " Write numbers like 0.18 or 1_500_00."
    return f"{source}, line {found[2]}: it is not valid TOML: {found[1]}.{hint}\n    {line}"


def _depth(document: Any, place: Place) -> int:
    for depth, part in enumerate(place):
        try:
            document = document[part]
        except (KeyError, IndexError, TypeError):
            return depth
    return len(place)


def located(source: str | Path, text: str, mistakes: list[Mistake]) -> str:
    """The parser keeps no positions, so a key's line is the first whose prefix holds the key."""
    lines, whole = text.split("\n"), tomllib.loads(text)
    waiting = {at: _depth(whole, place) for at, (place, _) in enumerate(mistakes)}
    numbers, start = {}, 1
    for end in range(1, len(lines) + 1):
        with suppress(tomllib.TOMLDecodeError):  # it ends inside a value
            prefix = tomllib.loads("\n".join(lines[:end]))
            for at in [at for at in waiting if _depth(prefix, mistakes[at][0]) == waiting[at]]:
                numbers[at] = start
                del waiting[at]
            start = end + 1
        if not waiting:
            break
    report = [
        f"{source}, line {numbers[at]}: {'.'.join(p for p in place if isinstance(p, str))}: {words}"
        for at, (place, words) in sorted(enumerate(mistakes), key=lambda one: numbers[one[0]])
    ]
    return "\n".join(report if len(report) == 1 else [f"{len(report)} mistakes", *report])

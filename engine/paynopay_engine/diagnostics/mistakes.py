"""A pydantic validation error in plain words."""

import re
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path
from typing import TypeVar, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from paynopay_contracts.errors import PaynopayError, did_you_mean
from paynopay_engine.diagnostics.limits import (
    MAX_JSON_BYTES,
    MAX_JSON_VALUES,
    MAX_MISTAKES,
    check_size,
)

Place = tuple[str | int, ...]  # keys and list positions, from the top of a document
Mistake = tuple[Place, str]
Model = TypeVar("Model", bound=BaseModel)

_UPGRADE = "upgrade paynopay"
_WANTED = {
    "int_type": "a whole number",
    "int_parsing": "a whole number",
    "float_type": "a number, such as 0.18",
    "string_type": "text in quotes",
    "bool_type": "true or false, without quotes",
    "date_type": "a date, such as 2026-01-31",
    "time_type": 'a time, such as "15:30"',
    "datetime_type": "a time with its offset and no quotes, such as 2026-01-05T10:00:00Z",
    "timezone_aware": "a time with its offset, such as 2026-01-05T10:00:00Z",
    "dict_type": "a table",
}


def in_plain_words(
    error: ValidationError,
    model: type[BaseModel],
    *,
    within: Place = (),
    secret: bool = False,
    unsuggested: Collection[str] = (),
) -> list[Mistake]:
    """Say what is wrong at each place that `model` refused.

    `within` is the model's own place in a larger document. With `secret`, no value is quoted.
    A misplaced key is never sent to one of the `unsuggested` tables.
    """
    homes = _homes(model, _dotted(within), unsuggested)
    mistakes: dict[Place, str] = {}
    for detail in error.errors(include_url=False, include_input=not secret):
        if len(mistakes) > MAX_MISTAKES:
            break
        table, place = _table_at(model, detail["loc"])
        if detail["type"] in ("list_type", "too_short"):  # it may be one list in a table of lists
            place = detail["loc"]
        key = str(place[-1]) if place else ""
        if detail["type"] == "extra_forbidden":
            nearby = {} if table is model else _inside(table)
            mistakes[*within, *place] = _describe_unknown(key, table, homes | nearby)
        else:
            inline = _keys(table).get(key) if len(place) > 2 else None
            mistakes.setdefault((*within, *place), _describe(detail, key, inline))
    return list(mistakes.items())


def stated(mistake: Mistake) -> str:
    """The mistake as `table.key: words`."""
    place, words = mistake
    return shortened(f"{_dotted(place)}: {words}" if place else words)


def shortened(message: str) -> str:
    """Take the middle out of a message that quotes something very long."""
    return message if len(message) <= 2_000 else f"{message[:600]} … {message[-300:]}"


def parse_json(model: type[Model], content: bytes, source: str | Path, advice: str) -> Model:
    """Read a file that paynopay wrote. No one edits those, so one mistake is enough to show."""
    check_size(source, len(content), MAX_JSON_BYTES)
    if content.count(b",") > MAX_JSON_VALUES:  # each could be a mistake, and pydantic keeps all
        raise PaynopayError(f"{source} has more than the limit of {MAX_JSON_VALUES:,} values")
    try:
        return model.model_validate_json(content)
    except ValidationError as error:
        mistake = in_plain_words(error, model)[0]
    ending = "" if mistake[1].endswith(_UPGRADE) else f". {advice}"
    raise PaynopayError(f"{source}: {stated(mistake)}{ending}")


def _dotted(place: Place) -> str:
    return ".".join(part for part in place if isinstance(part, str))


def _keys(table: type[BaseModel]) -> dict[str, type[BaseModel] | None]:
    """Each key of a table, and the table that it holds, if any."""
    return {
        field.alias or name: next(
            (
                kind
                for kind in (field.annotation, *get_args(field.annotation))
                if isinstance(kind, type) and issubclass(kind, BaseModel)
            ),
            None,
        )
        for name, field in table.model_fields.items()
    }


def _table_at(table: type[BaseModel], place: Place) -> tuple[type[BaseModel], Place]:
    """The table that holds a place's key, and the place without pydantic's names for types."""
    for depth, part in enumerate(place):
        if isinstance(part, str):
            inner = _keys(table).get(part)
            if inner is None or depth == len(place) - 1:
                return table, place[: depth + 1]
            table = inner
    return table, place


def _homes(table: type[BaseModel], name: str, unsuggested: Collection[str] = ()) -> dict[str, str]:
    """Where each key belongs: the first table that has it."""
    homes = dict.fromkeys(
        _keys(table), f"in [{name}]" if name else "at the top, before any [table]"
    )
    for inner_name, inner in _keys(table).items():
        if inner and not name and inner_name not in unsuggested:
            homes = _homes(inner, inner_name) | homes
    return homes


def _inside(table: type[BaseModel]) -> dict[str, str]:
    """Say where the keys of a table's own inner tables belong."""
    holders = defaultdict[str, list[str]](list)
    for name, inner in _keys(table).items():
        for key in _keys(inner) if inner else ():
            holders[key].append(f"`{name}`")
    return {key: f"inside {' or '.join(names)}" for key, names in holders.items()}


def _describe_unknown(key: str, table: type[BaseModel], homes: dict[str, str]) -> str:
    if key in homes:
        return f"it does not belong here, but {homes[key]}"
    hint = did_you_mean(key, _keys(table)) or f" There are: {', '.join(_keys(table)) or 'none'}."
    return f"there is no such setting.{hint}"


def _describe(error: ErrorDetails, key: str, inline: type[BaseModel] | None) -> str:
    """Word one mistake. `inline` is the key's table, if that is written within a list's table."""
    kind, found, context = error["type"], error.get("input"), error.get("ctx", {})
    shown = f'"{found}"' if isinstance(found, str) else str(found).lower()
    not_that = f", not {shown}" if "input" in error else ""
    if kind == "missing":
        return "it is needed, and missing"
    if kind == "literal_error":
        if key == "format_version":
            return f"this release reads format {context['expected']}{not_that}: {_UPGRADE}"
        hint = did_you_mean(str(found), re.findall(r"'(.*?)'", context["expected"]))
        return f"it must be {context['expected']}{not_that}.{hint if not_that else ''}"
    if kind == "int_type" and key.endswith("_minor"):
        return f"it must be a whole number of minor units{not_that}: for 10.00, write 10_00"
    if kind == "less_than_equal" and context["le"] == 1:
        return f"it must be a share from 0 to 1{not_that}: for 18%, write 0.18"
    if kind == "list_type":
        return f"begin each with [[{key}]]" if isinstance(found, dict) else "it must be a [list]"
    if kind == "model_type" and inline:
        needed = [name for name, field in inline.model_fields.items() if field.is_required()]
        if needed:
            return f"it must be a table, like {{ {', '.join(f'{name} = …' for name in needed)} }}"
    if kind == "model_type":
        return f"it must be one table, begun with [{key}]"
    if kind in _WANTED:
        return f"it must be {_WANTED[kind]}{not_that}"
    words = re.sub(r"^\w+ should", "it must", error["msg"].removeprefix("Value error, "))
    # A validator that only says what to use has not said what it found.
    return words + not_that if words.startswith(("use ", "choose ")) else words

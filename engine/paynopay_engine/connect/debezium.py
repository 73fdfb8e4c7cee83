"""Debezium's change records: which change each is, and the row that it is about."""

import re
from collections.abc import Iterable
from typing import Any

from paynopay_engine.connect.fields import MONEY, TIMES
from paynopay_engine.connect.sources import Source

_CHANGES = {"r": "snapshot", "c": "insert", "u": "update", "d": "delete"}
_OLD_KEY = "__debezium.oldkey"
_MAY_BE_BASE64 = re.compile(r"(?:[0-9+eE]{4})+")


def change_of(record: Any, header_names: Iterable[str]) -> tuple[str, Any]:
    """Give the kind of change, and its row. A truncation or a message has none."""
    if not (isinstance(record, dict) and isinstance(record.get("op"), str) and "source" in record):
        raise ValueError("it is not a change record, with `op` and `source`: is it flattened?")
    change = _CHANGES.get(record["op"], "other")
    if change == "insert" and _OLD_KEY in header_names:
        change = "rekey"
    return change, record.get("before" if change == "delete" else "after")


class UntypedRows:
    """Refuses what could mean two things in a change record that came without its schema."""

    def __init__(self, source: Source) -> None:
        given = {name: source.fields[name].source for name in {*MONEY, *TIMES} & {*source.fields}}
        money = " ".join(code for name, code in given.items() if name in MONEY)
        self._money = _columns(re.sub(r"\bdecimal\([^)]*\)", "", money))
        times = " ".join(code for name, code in given.items() if name in TIMES)
        self._times = [] if source.time_format else _columns(times)

    def check(self, row: dict[str, Any]) -> None:
        for column in self._money:
            if isinstance(text := row.get(column), str) and _MAY_BE_BASE64.fullmatch(text):
                raise ValueError(
                    f"with no schema, {text!r} may be digits or Base64: write"
                    f" decimal(value.{column}) for digits, or decimal(value.{column}, SCALE)"
                )
        for column in self._times:
            if isinstance(row.get(column), int):
                raise ValueError(
                    f"with no schema, value.{column} may be an instant or a local time: give the"
                    ' source time_format = "epoch", or "local_epoch" for a column with no zone'
                )


def _columns(code: str) -> list[str]:
    return re.findall(r"""\bvalue(?:\.\??|\[\??["'])(\w+)""", code)

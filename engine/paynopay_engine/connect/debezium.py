"""Debezium's messages, whole or flattened: which change each is, and the row that it is about."""

from typing import Any

from msgspec import Struct

from paynopay_engine.connect.formats import Reader
from paynopay_engine.connect.formats.decoded import (
    DELETED_MARKS,
    FLATTENING_MARKS,
    NO_SCHEMA,
    OP_MARKS,
    Described,
)
from paynopay_engine.connect.formats.json import in_text
from paynopay_engine.connect.unavailable import PLACEHOLDER_BYTES
from paynopay_engine.connect.values import shown
from paynopay_engine.servers.source_messages import SourceMessage

# A flattened row with no `__op` may be any of these.
UNSAID, UNSAID_KINDS = "unsaid", frozenset(("snapshot", "insert", "update"))

_KINDS = {"r": "snapshot", "c": "insert", "u": "update", "d": "delete", "t": "other", "m": "other"}
_OLD_KEY = "__debezium.oldkey"


class Change(Struct, gc=False):
    kind: str  # as in a source's `changes`, or UNSAID, or "other" for a truncation or a message
    row: Any
    record: dict[str, Any] | None = None  # the whole change record, unless it was flattened
    key_columns: frozenset[str] = frozenset()  # read only for a flattened update


def read_change(
    message: SourceMessage, read: Reader, declared: bool
) -> tuple[Any, Change | None, Described]:
    """Read a message's value, and give its change if Debezium sent it.

    `declared` is the source's word for that. Without it, the message itself must show it.
    """
    by_debezium = declared or (bool(message.headers) and _has_debeziums_headers(message))
    value, described = read(message.framed("value"), by_debezium)
    if type(value) is str:
        value, described, by_debezium = in_text(value), NO_SCHEMA, declared
    return value, _change_of(message, value, by_debezium or described.by_debezium), described


def _has_debeziums_headers(message: SourceMessage) -> bool:
    """Its outbox router, which adds an `id`, sends the application's payloads and not rows."""
    names = [name for name, _ in message.headers]
    has_own = OP_MARKS[0] in names or any(name.startswith("__debezium.") for name in names)
    return has_own and "id" not in names


def _change_of(message: SourceMessage, value: Any, by_debezium: bool) -> Change | None:
    if type(value) is not dict:
        return None
    if _is_change_record(value, by_debezium):
        kind = _kind(value["op"], message)
        return Change(kind, value.get("before" if kind == "delete" else "after"), value)
    is_marked = not value.keys().isdisjoint(FLATTENING_MARKS)
    if by_debezium or is_marked or PLACEHOLDER_BYTES in (message.value or b""):
        return Change(_kind(_flattened_op(value, message), message), value)
    return None


def _is_change_record(value: dict[str, Any], by_debezium: bool) -> bool:
    """A flattened row may have columns called `op` and `source` too."""
    if "source" not in value or type(value.get("op")) is not str:
        return False
    if by_debezium:
        return "after" in value or isinstance(value["source"], dict)
    return "after" in value and value["op"] in _KINDS


def _flattened_op(row: dict[str, Any], message: SourceMessage) -> str | None:
    deleted = next((row[mark] for mark in DELETED_MARKS if mark in row), None)
    if deleted in ("true", True):
        return "d"
    if deleted not in ("false", False, None, ""):
        raise ValueError(f"its `__deleted` is {shown(deleted)}, which is neither true nor false")
    if op := next((row[mark] for mark in OP_MARKS if mark in row), None):
        return str(op)
    in_header = dict(message.headers).get(OP_MARKS[0]) or b""
    return in_header.decode(errors="replace").strip('"') or None


def _kind(op: str | None, message: SourceMessage) -> str:
    if op in ("c", None) and any(name == _OLD_KEY for name, _ in message.headers):
        return "rekey"
    if op is not None and op not in _KINDS:
        raise ValueError(f"its `op` is {shown(op)}, and Debezium's are {', '.join(_KINDS)}")
    return UNSAID if op is None else _KINDS[op]

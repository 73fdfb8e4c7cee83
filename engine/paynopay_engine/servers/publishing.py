"""Puts the lines of a log on the events topic, each as it is."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import Protocol, get_args

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Event, Id
from paynopay_engine.logfile import can_be_read_twice, read_events

_ABOUT_DECISIONS = ("debit_request", "override", "recommendation", "clock", "inquiry")
_OF_ONE_DEPLOYMENT = ("started", "approvers", "imported")  # in another, they would be false
_EVENT_TYPES = {kind.__struct_config__.tag for kind in get_args(Event)}
_CHECKED_OF_A_PIPE = 1_000  # lines


class Publisher(Protocol):
    def send(self, account_id: str | None, event: bytes) -> None: ...

    def broadcast(self, event: bytes) -> None: ...

    def flush(self) -> None: ...


class _Address(msgspec.Struct):
    """The fields that route a line. Judging it is the worker's job, which keeps the rejects."""

    type: str | None = None
    account_id: Id | None = None
    signatures: msgspec.Raw = msgspec.Raw(b"")


_decode_address = msgspec.json.Decoder(_Address).decode


def _address(line: bytes) -> _Address:
    try:
        return _decode_address(line)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return _Address()


def account_of(line: bytes) -> str | None:
    """Give the account that a line names, at less cost than parsing its event."""
    return _address(line).account_id


def lines_of_log(path: Path) -> Iterator[bytes]:
    """Give a file's lines, having checked that it is a log: a topic takes nothing back.

    Raises PaynopayError if the file is damaged, or if most of its lines are no events.
    """
    lines = read_events(path, "Publishing")
    if can_be_read_twice(path):
        _refuse_other_file(path, read_events(path, "Checking"))
        return (line for _, line in lines)
    first = list(islice(lines, _CHECKED_OF_A_PIPE))
    _refuse_other_file(path, first)
    return (line for _, line in chain(first, lines))


def _refuse_other_file(path: Path, lines: Iterable[tuple[int, bytes]]) -> None:
    total, strangers, example = 0, 0, ""
    for number, line in lines:
        total += 1
        if _address(line).type not in _EVENT_TYPES:
            strangers += 1
            example = example or f"Line {number} starts {line[:40].decode(errors='replace')!r}"
    if 2 * strangers > total:
        raise PaynopayError(
            f"{path} is not a log of events, so nothing was sent: {strangers:,} of {total:,} lines"
            f" are not a JSON object with an event's `type`. {example}. Give JSON Lines in UTF-8,"
            " or Parquet, such as `paynopay import` makes of an extract or a statement"
        )


def publish_lines(lines: Iterable[bytes], to: Publisher, *, history: bool = False) -> Counter[str]:
    """Count what was `sent`, how much of that was `unreadable`, and what was `left_out`."""
    counts: Counter[str] = Counter()
    for line in lines:
        address = _address(line)
        # Only `approve` and `rollback` give a signed release to all partitions or to none.
        is_signed = address.type == "activate" and b"ssh" in bytes(address.signatures)
        if (
            is_signed
            or address.type in _OF_ONE_DEPLOYMENT
            or (history and address.type in _ABOUT_DECISIONS)
        ):
            counts["left_out"] += 1
            continue
        counts["sent"] += 1
        if address.type == "activate":
            to.broadcast(line)
        else:
            counts["unreadable"] += address.account_id is None
            to.send(address.account_id, line)
    to.flush()
    return counts

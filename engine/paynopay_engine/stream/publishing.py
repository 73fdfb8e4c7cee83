"""Puts the lines of a log on the events topic, each as it is."""

from collections import Counter
from collections.abc import Iterable
from typing import Protocol

import msgspec

from paynopay_contracts.events import Id

_ABOUT_DECISIONS = ("debit_request", "override", "recommendation", "clock")
_OF_ONE_DEPLOYMENT = ("started", "imported")  # in another, they would be false


class Publisher(Protocol):
    def send(self, account_id: str | None, event: bytes) -> None: ...

    def broadcast(self, event: bytes) -> None: ...

    def flush(self) -> None: ...


class _Address(msgspec.Struct):
    """The fields that route a line. Judging it is the worker's job, which keeps the rejects."""

    type: str | None = None
    account_id: Id | None = None


_read_address = msgspec.json.Decoder(_Address).decode


def publish_lines(lines: Iterable[bytes], to: Publisher, *, history: bool = False) -> Counter[str]:
    """Count what was `sent`, how much of that was `unreadable`, and what was `left_out`."""
    counts: Counter[str] = Counter()
    for line in lines:
        try:
            address = _read_address(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            address = _Address()
        if address.type in _OF_ONE_DEPLOYMENT or (history and address.type in _ABOUT_DECISIONS):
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

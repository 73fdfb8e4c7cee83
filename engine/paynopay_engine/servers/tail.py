"""Reads the end of the decisions topic, from outside the group."""

import heapq
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, closing
from typing import NamedTuple

import msgspec

from paynopay_contracts.decisions import Action, Decision, parse_decision
from paynopay_engine.servers.log import Log, Message, partition_of, read_span, stretches_back


class Found(NamedTuple):
    taken_at: float
    message: bytes
    decision: Decision


class Tail:
    """The matching decisions before and after the moment at which it is made."""

    def __init__(
        self, log: Log, account: str | None, action: Action | None, warn: Callable[[str], None]
    ) -> None:
        self._log, self._account, self._action, self._warn = log, account, action, warn
        numbers = [partition_of(account, log.partitions)] if account else range(log.partitions)
        self._spans = {number: log.span("decisions", number) for number in numbers}
        self._made_at = time.time()

    def latest(self, count: int) -> list[Found]:
        """Return the last that came before, oldest first."""
        # Without the broker's timestamps a message seems taken just now, and its own time decides.
        merged = heapq.merge(
            *(self._latest_in(number, count) for number in self._spans),
            key=lambda one: (min(one.taken_at, self._made_at), one.decision.time.timestamp()),
        )
        return list(deque(merged, count))

    def following(self) -> Generator[list[Found], None, None]:
        """Yield those that come after, as they are committed. It never ends."""
        with ExitStack() as held:
            readers = {
                number: held.enter_context(
                    closing(self._log.reader("decisions", number, span.stop))
                )
                for number, span in self._spans.items()
            }
            while True:
                for number, reader in readers.items():
                    yield list(self._matching(number, reader.read(2_000)))

    def _latest_in(self, partition: int, count: int) -> list[Found]:
        found = list[Found]()
        for stretch in stretches_back(self._spans[partition], 4 * count) if count else ():
            messages = read_span(self._log, "decisions", partition, stretch)
            found[:0] = deque(self._matching(partition, messages), count - len(found))
            if len(found) == count:
                break
        return found

    def _matching(self, partition: int, messages: Iterable[Message]) -> Iterator[Found]:
        for offset, taken_at, message in messages:
            try:
                decision = parse_decision(message)
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                self._warn(f"passed over {partition}:{offset}, which is no decision")
                continue
            if self._account in (None, decision.account_id) and (
                self._action in (None, decision.action)
            ):
                yield Found(taken_at, message, decision)

"""Commits what the worker has decided, while the worker goes on.

Transactions go in by one queue, and their outcomes come back by another. Neither is touched by the
side that has handed it over.
"""

import threading
import time
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import NamedTuple

from msgspec import Struct

from paynopay_engine.servers.log import (
    Committed,
    LogError,
    Outgoing,
    Receipt,
    Topic,
    Transactions,
)
from paynopay_engine.servers.store import Expected, Store
from paynopay_engine.worker.partition import Snapshot


class Sent(NamedTuple):
    """The last messages that a transaction's batches wrote to a partition outside it."""

    receipt: Receipt
    end: int | None  # the offset after them, if only we may write there


class Transaction(Struct):
    offsets: dict[int, Committed] = {}
    outputs: dict[tuple[Topic, int], list[Outgoing]] = {}
    sent: dict[tuple[Topic, int], Sent] = {}
    snapshots: list[Snapshot] = []  # of the state at `offsets`
    expected: dict[int, tuple[Expected, tuple[()]]] = {}  # of the store, to check on it

    def __bool__(self) -> bool:
        return bool(self.offsets or self.sent or self.snapshots or self.expected)


class Outcome(Struct):
    committed_at: float | None = None  # in Kafka, also where Redis then failed
    written: Mapping[tuple[Topic, int], int] = {}  # where the outputs end
    seconds: dict[str, float] = {}  # by stage
    error: BaseException | None = None


class Committer:
    """This one commits as it is handed a transaction. Give it one at a time."""

    def __init__(
        self, transactions: Transactions, store: Store, clock: Callable[[], float] = time.time
    ) -> None:
        self._transactions, self._store, self._clock = transactions, store, clock
        self._outcomes = SimpleQueue[Outcome]()

    def begin(self, transaction: Transaction) -> None:
        self._commit(transaction)

    def outcome(self, *, wait: bool) -> Outcome | None:
        return self._outcomes.get() if wait or not self._outcomes.empty() else None

    def close(self) -> None:
        """Called last, with no commit in flight."""

    def _commit(self, transaction: Transaction) -> None:
        """Commit to Kafka, and only then checkpoint to Redis."""
        outcome, began = Outcome(), time.perf_counter()
        try:
            outcome.written = self._write(transaction)
            outcome.committed_at, committed = self._clock(), time.perf_counter()
            outcome.seconds["commit"] = committed - began
            if transaction.expected:
                self._store.read(transaction.expected)
            for snapshot in transaction.snapshots:
                snapshot.write(self._store, outcome.written)
                outcome.seconds["checkpoint"] = time.perf_counter() - committed
        except BaseException as error:  # the worker raises it, and would else wait for ever
            outcome.error = error
        self._outcomes.put(outcome)

    def _write(self, transaction: Transaction) -> Mapping[tuple[Topic, int], int]:
        if transaction.offsets:
            self._transactions.send_offsets(transaction.offsets)
        for (topic, number), messages in transaction.outputs.items():
            self._transactions.send(topic, number, messages)
        # Kafka cannot fence a replaced worker's answers. One that came before ours would bind.
        for (topic, number), (receipt, end) in transaction.sent.items():
            if end not in (receipt(), None):
                raise LogError(f"another worker has written to partition {number} of the {topic}")
        return self._transactions.commit() if transaction.offsets else {}


class CommitThread(Committer):
    """This one commits on a thread of its own."""

    def __init__(
        self, transactions: Transactions, store: Store, clock: Callable[[], float] = time.time
    ) -> None:
        super().__init__(transactions, store, clock)
        self._waiting = SimpleQueue[Transaction | None]()
        threading.Thread(target=self._run, name="commit", daemon=True).start()

    def begin(self, transaction: Transaction) -> None:
        self._waiting.put(transaction)

    def close(self) -> None:
        self._waiting.put(None)

    def _run(self) -> None:
        for transaction in iter(self._waiting.get, None):
            self._commit(transaction)
            del transaction  # or its snapshots would be held until the next came

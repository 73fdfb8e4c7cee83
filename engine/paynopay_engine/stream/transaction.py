"""What a worker has decided and not yet committed, and the steps that commit it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import NamedTuple

from paynopay_contracts.decisions import encode_output
from paynopay_engine.core import BatchResult
from paynopay_engine.stream.log import (
    Committed,
    LogError,
    Outgoing,
    Receipt,
    Topic,
    TransactionalConsumer,
)
from paynopay_engine.stream.metrics import Metrics
from paynopay_engine.stream.partition import Snapshot
from paynopay_engine.stream.store import Expected, Store


class Sent(NamedTuple):
    """The last messages that a transaction's batches wrote to a partition outside it."""

    receipt: Receipt
    end: int | None  # the offset after them, if only we may write there


@dataclass
class Transaction:
    """The deciding thread fills it. Another then commits it, and shares nothing else."""

    offsets: dict[int, Committed] = field(default_factory=dict)
    result: BatchResult = field(default_factory=BatchResult)
    taken_at: list[float] = field(default_factory=list)  # when the broker took each event
    answered_at: list[float] = field(default_factory=list)
    sent: dict[tuple[Topic, int], Sent] = field(default_factory=dict)
    snapshots: list[Snapshot] = field(default_factory=list)  # of the state at `offsets`
    checks_store: bool = False
    expected: dict[int, tuple[Expected, tuple[()]]] = field(default_factory=dict)

    # What `commit` leaves, also where Redis then failed.
    written: Mapping[tuple[Topic, int], int] = field(default_factory=dict)
    committed_at: float | None = None

    def __bool__(self) -> bool:
        return bool(self.offsets or self.sent or self.snapshots or self.expected)

    def commit(
        self,
        consumer: TransactionalConsumer,
        store: Store,
        metrics: Metrics,
        clock: Callable[[], float],
    ) -> None:
        """Commit to Kafka, and only then checkpoint to Redis. Raises LogError or StoreError."""
        if self.offsets:
            with metrics.timing("commit"):
                consumer.send_offsets(self.offsets)
                self._send_outputs(consumer)
                self._check_receipts()
                self.written = consumer.commit()
        else:
            self._check_receipts()
        self.committed_at = clock()
        if self.expected:
            store.read(self.expected)
        for snapshot in self.snapshots:
            with metrics.timing("checkpoint"):
                snapshot.write(store, self.written)

    def _send_outputs(self, consumer: TransactionalConsumer) -> None:
        result, decisions = self.result, defaultdict[int, list[Outgoing]](list)
        for number, messages in by_partition(result, result.messages):
            decisions[number] += messages
        for number, messages in decisions.items():
            consumer.send("decisions", number, messages)
        result.messages.clear()
        for reject in result.rejects:
            consumer.send("rejects", reject.source_partition, [(None, encode_output(reject))])

    def _check_receipts(self) -> None:
        """Kafka cannot fence a replaced worker's answers. One that came before ours would bind."""
        for (topic, number), (receipt, end) in self.sent.items():
            if end not in (receipt(), None):
                raise LogError(f"another worker has written to partition {number} of the {topic}")


def by_partition(result: BatchResult, values: list[bytes]) -> Iterator[tuple[int, list[Outgoing]]]:
    """Key a value for each decision by its account, and give them in runs of one partition."""
    keyed = zip(result.account_ids, values, strict=True)
    for number, run in groupby(result.partitions):
        yield number, list(islice(keyed, len(list(run))))

"""When to take a checkpoint. The log is the record, so one is only a way to start sooner."""

from collections.abc import Collection
from dataclasses import dataclass

from paynopay_engine.worker.partition import Partition

MOST_TO_REPLAY = 700_000  # events, on all of a worker's partitions: a few seconds' work
_LONGEST_SECONDS = 15  # by which the commands that read Redis may be behind
_WATCHED_SECONDS = 5  # after an operator's event, whose command waits for a checkpoint


@dataclass(frozen=True)
class Checkpoints:
    pause_seconds: float  # with no event, after which there is time to spare for one

    def note_batch(self, partition: Partition, now: float) -> None:
        partition.heard_at = now
        if partition.holds_operators:
            partition.operated_at = now

    def due(
        self, partitions: Collection[Partition], keep_accounts: int, now: float
    ) -> list[Partition]:
        """Take one a commit, so that none waits behind them all, and any that memory calls for."""
        due = list[Partition]()
        for partition in partitions:
            if partition.unsaved and (
                partition.is_overfull(keep_accounts)
                or (not due and self._is_needed(partition, len(partitions), now))
            ):
                partition.saved_at = now
                due.append(partition)
        return due

    def _is_needed(self, partition: Partition, partitions: int, now: float) -> bool:
        if partition.to_replay > MOST_TO_REPLAY / partitions:
            return True
        return now - partition.saved_at >= self.pause_seconds and (
            partition.lacks_checkpoint
            or now - partition.heard_at >= self.pause_seconds
            or now - partition.operated_at < _WATCHED_SECONDS
            or now - (partition.unsaved_since or now) >= _LONGEST_SECONDS
        )

"""One partition in a worker's memory: its last checkpoint, plus the events committed since."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import NamedTuple, get_args

from paynopay_contracts.answers import Answer
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import (
    Activate,
    Clock,
    Imported,
    OfficerEvent,
    OperatorEvent,
    ReleaseEvent,
)
from paynopay_engine import VERSION
from paynopay_engine.core import (
    BatchResult,
    Bundle,
    Engine,
    FindBundle,
    LogRecord,
    PartitionState,
    Question,
    Rejection,
    process_answered,
    read_records,
)
from paynopay_engine.servers.log import TOPICS, Committed, LogIdentity, Message, Topic, partition_of
from paynopay_engine.servers.store import Checkpoint, Expected, Store
from paynopay_engine.worker.clocks import Clocks

_OPERATORS = set(get_args(OperatorEvent))
_DECISION_IN_EVENTS = 4  # what it adds to the time that a replay takes
_LIVE_ONLY = ReleaseEvent | OfficerEvent | Question  # of the live bundle and its decisions


class Snapshot(NamedTuple):
    """A partition's changes since its last checkpoint, which later events leave as they are."""

    number: int
    expected: Expected
    checkpoint: Checkpoint
    accounts: dict[str, bytes]

    def write(self, store: Store, written: Mapping[tuple[Topic, int], int]) -> None:
        """Store it once its events are committed, given where that commit's outputs end."""
        offsets = self.checkpoint.offsets
        offsets |= {topic: end for (topic, n), end in written.items() if n == self.number}
        store.write(self.number, self.expected, self.checkpoint, self.accounts)


class Partition:
    def __init__(
        self,
        number: int,
        partitions: int,
        checkpoint: Checkpoint | None,
        bundle: Bundle,
        find_bundle: FindBundle,
        shadow: bool = False,
    ) -> None:
        self._shadow = shadow
        self.number = number
        self.partitions = partitions
        self.state = PartitionState(number)
        self.engine = Engine(self.state, bundle, find_bundle, shadow)
        self.log: LogIdentity | None = None
        self.offsets = dict.fromkeys(TOPICS, 0)  # as committed
        self._decided = 0  # the offset after the last event in memory, which may be ahead of those
        # Answers to events that are still to be decided, and where in their topic they begin.
        self.answered: dict[int, list[Answer]] = {}
        self.recalled_from = 0
        self.next_answer: int | None = None  # the offset that it will get. A shadow gives none
        self.saved: Expected = None
        self.saved_at = 0.0
        self.heard_at = self.operated_at = -inf  # when its last event came, and an operator's
        self.holds_operators = False  # whether the last messages read had such an event
        self.unsaved_since: float | None = None
        self._clocks = Clocks()
        # Another version's checkpoint is saved anew, as `promote` reads the workers' version there.
        self._is_outdated = bool(checkpoint and checkpoint.engine_version != VERSION)
        if checkpoint:
            self.offsets = dict(checkpoint.offsets)
            self.saved = checkpoint.offsets["events"]
            self.state.exposure = checkpoint.exposure
            self.state.deadlines = checkpoint.deadlines
            self.state.fee_deadlines = checkpoint.fee_deadlines
            self.state.releases = checkpoint.releases
        self._saved_decisions = self.offsets["decisions"]

    @property
    def unsaved(self) -> bool:
        return self._is_outdated or self._reached != (self.saved or 0)

    @property
    def lacks_checkpoint(self) -> bool:
        return self.saved is None or self._is_outdated

    @property
    def to_replay(self) -> int:
        """The work of catching up from its checkpoint, in events."""
        decisions = self.offsets["decisions"] - self._saved_decisions
        return self._reached - (self.saved or 0) + _DECISION_IN_EVENTS * decisions

    def is_overfull(self, keep_accounts: int) -> bool:
        return len(self.state.accounts) > keep_accounts

    @property
    def _reached(self) -> int:
        return max(self._decided, self.offsets["events"])

    @property
    def place(self) -> Committed:
        """What to commit, so that the next owner goes on from what is in memory."""
        return Committed(self._reached, self.recalled_from if self.answered else self.next_answer)

    def check_next(self, offset: int) -> None:
        if offset < self._reached:
            raise PaynopayError(
                f"partition {self.number}: going back from offset {self._reached} to {offset} would"
                " decide items twice. Start this worker again."
            )

    def reach(self, offset: int) -> None:
        """Note that memory holds every event before this offset."""
        self.check_next(offset)
        self._decided = offset
        if self.answered:
            self.answered = {at: some for at, some in self.answered.items() if at >= offset}

    def read(self, messages: Sequence[Message]) -> tuple[list[LogRecord], list[str]]:
        """Parse the messages, and list the accounts among them that are not in memory."""
        records = read_records(messages)
        if records:
            check_not_imported(records[0])
        if self._shadow:
            records = [e for e in records if not isinstance(e.event, _LIVE_ONLY)]
        ids = [getattr(record.event, "account_id", "") for record in records]
        missing = list(filter(None, self.state.accounts.lacking(ids)))
        if missing:
            missing = self._own(missing, ids, records)
        kinds = {type(record.event) for record in records}
        self.holds_operators = not kinds.isdisjoint(_OPERATORS)
        if Activate in kinds:  # it ends the overdue reviews of every account
            missing = list({*missing, *self.state.accounts.lacking(self.state.deadlines)})
        return records, missing

    def _own(self, missing: list[str], ids: list[str], records: list[LogRecord]) -> list[str]:
        """Reject the events of accounts that belong elsewhere, and list the other accounts."""
        homes = {key: partition_of(key, self.partitions) for key in missing}
        own = [key for key, home in homes.items() if home == self.number]
        for record, key in zip(records, ids, strict=True) if len(own) < len(homes) else ():
            if (home := homes.get(key, self.number)) != self.number:
                record.event = Rejection(
                    "wrong_partition",
                    f"the account belongs in partition {home}: use account_id as the key, and the"
                    " partitioner of Kafka's Java client (in librdkafka, murmur2_random)",
                )
        return own

    def decide(self, records: Sequence[LogRecord]) -> BatchResult:
        """Decide, keeping to any answers that the events already have."""
        if not self.answered:
            return self.engine.process(records)
        last = max(self.answered)
        count = sum(record.offset <= last for record in records)
        result = process_answered(self.engine, records[:count], self.answered)
        result.add(self.engine.process(records[count:]))
        return result

    def has_committed(self, offset: int, now: float) -> None:
        self.offsets["events"] = offset
        if self.unsaved and not self.unsaved_since:
            self.unsaved_since = now

    def clocks(self, now: float) -> list[Clock]:
        waits = (one.policy.definition.late_posting_seconds for one in self.engine.lineup.bundles)
        return self._clocks.to_send(self.state, now, max(waits))

    def save(self, store: Store, keep_accounts: int) -> None:
        """Write a checkpoint of memory, all of which must be committed."""
        snapshot = self.snapshot()
        snapshot.write(store, {})
        self.has_saved(snapshot, keep_accounts)

    def snapshot(self) -> Snapshot:
        """Take the changes to be saved. If they never are, this partition must be dropped."""
        state = self.state
        checkpoint = Checkpoint(
            log=self.log,
            partitions=self.partitions,
            time_zone=self.engine.bundle.policy.calendar.zone.key,
            offsets=self.offsets | {"events": self._reached},
            saved_at=self.saved_at,
            bundle_id=self.engine.bundle.id,
            engine_version=VERSION,
            exposure={currency: {**days} for currency, days in state.exposure.items()},
            deadlines={account: {**reviews} for account, reviews in state.deadlines.items()},
            fee_deadlines={**state.fee_deadlines},  # an account's are replaced, and never changed
        ).with_releases(state.releases)
        return Snapshot(self.number, self.saved, checkpoint, state.take_changes())

    def has_saved(self, snapshot: Snapshot, keep_accounts: int) -> None:
        """Note that the store has a snapshot, and forget idle accounts if there are too many."""
        offsets = snapshot.checkpoint.offsets
        self.saved, self._saved_decisions = offsets["events"], offsets["decisions"]
        self.unsaved_since, self._is_outdated = None, False
        if self.is_overfull(keep_accounts):
            # Leave a fifth free, or each new account would call for another checkpoint.
            self.state.shrink_to(keep_accounts * 4 // 5)


def check_not_imported(record: LogRecord) -> None:
    """Refuse to go from the very start of a partition whose accounts came from elsewhere."""
    if record.offset == 0 and isinstance(record.event, Imported):
        raise PaynopayError(
            "these topics begin with imported accounts, which they cannot give back. Begin from a"
            " backup (`state restore`, or --backup), run the `state import` again or, for a shadow,"
            " run `shadow seed`."
        )


def prepare(
    store: Store, batch: Mapping[Partition, list[Message]]
) -> dict[Partition, list[LogRecord]]:
    """Parse a batch, and bring the accounts that it needs into memory in one round trip."""
    parsed = {partition: partition.read(messages) for partition, messages in batch.items()}
    missing = {partition: ids for partition, (_, ids) in parsed.items() if ids}
    if missing:
        found = store.read({part.number: (part.saved, ids) for part, ids in missing.items()})
        for partition, ids in missing.items():
            partition.state.load(zip(ids, found[partition.number], strict=True))
    return {partition: records for partition, (records, _) in parsed.items()}

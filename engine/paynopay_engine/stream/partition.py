"""One partition in a worker's memory: its last checkpoint, plus the events committed since."""

from collections.abc import Mapping, Sequence
from itertools import filterfalse, islice, repeat
from operator import attrgetter

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, Clock, Imported, OfficerEvent, Started
from paynopay_engine.core import (
    Bundle,
    Engine,
    FindBundle,
    LogRecord,
    PartitionState,
    Rejection,
    read_records,
)
from paynopay_engine.stream.log import TOPICS, LogIdentity, Message, partition_of
from paynopay_engine.stream.store import Checkpoint, Expected, Store

_CLOCKS_AT_ONCE = 5_000
_LIVE_ONLY = Activate | Started | OfficerEvent  # these are about the live bundle and reviews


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
        self.offsets = dict.fromkeys(TOPICS, 0)
        self.saved: Expected = None
        self.saved_at = 0.0
        self.unsaved_since: float | None = None
        # The activations as they stood when one named a bundle that this worker cannot load.
        self.unusable_after: list[Activate] | None = None
        self._clocked: set[tuple[str, str, int]] = set()
        self._is_unbound = bool(checkpoint and not checkpoint.log)
        if checkpoint:
            self.offsets = dict(checkpoint.offsets)
            self.saved = checkpoint.offsets["events"]
            self.state.exposure = checkpoint.exposure
            self.state.deadlines = checkpoint.deadlines
            self.state.activations = checkpoint.activations
            self.state.started = checkpoint.started

    @property
    def unsaved(self) -> bool:
        return self._is_unbound or self.offsets["events"] != (self.saved or 0)

    def read(self, messages: Sequence[Message]) -> tuple[list[LogRecord], list[str]]:
        """Parse the messages, and list the accounts among them that are not in memory."""
        records = read_records(messages)
        if records:
            check_not_imported(records[0])
        if self._shadow:
            records = [e for e in records if not isinstance(e.event, _LIVE_ONLY)]
        ids = list(
            map(getattr, map(attrgetter("event"), records), repeat("account_id"), repeat(""))
        )
        unknown = filterfalse(self.state.accounts.__contains__, filter(None, ids))
        homes = {key: partition_of(key, self.partitions) for key in unknown}
        missing = [key for key, home in homes.items() if home == self.number]
        for record, key in zip(records, ids, strict=True) if len(missing) < len(homes) else ():
            if (home := homes.get(key, self.number)) != self.number:
                record.event = Rejection(
                    "wrong_partition",
                    f"the account belongs in partition {home}: use account_id as the key, and the"
                    " partitioner of Kafka's Java client (in librdkafka, murmur2_random)",
                )
        if Activate in map(
            type, map(attrgetter("event"), records)
        ):  # it ends the overdue reviews of every account
            missing = list({*missing, *(self.state.deadlines.keys() - self.state.accounts.keys())})
        return records, missing

    def clocks(self, now: float) -> list[Clock]:
        """Make a clock for each overdue review that has had none. A recovery may repeat one."""
        due = {(c.account_id, c.item_id, c.presentment): c for c in self.state.clocks_due(now)}
        fresh = list(islice((key for key in due if key not in self._clocked), _CLOCKS_AT_ONCE))
        self._clocked = self._clocked.intersection(due).union(fresh)
        return [due[key] for key in fresh]

    def save(self, store: Store, keep_accounts: int) -> None:
        """Write a checkpoint, then forget the accounts that have been idle longest."""
        state = self.state
        checkpoint = Checkpoint(
            log=self.log,
            partitions=self.partitions,
            time_zone=self.engine.bundle.policy.calendar.zone.key,
            offsets=self.offsets,
            saved_at=self.saved_at,
            bundle_id=self.engine.bundle.id,
            activations=state.activations,
            started=state.started,
            exposure=state.exposure,
            deadlines=state.deadlines,
        )
        store.write(self.number, self.saved, checkpoint, state.stored(state.changed))
        self.saved = self.offsets["events"]
        self.unsaved_since, self._is_unbound = None, False
        if (excess := len(state.accounts) - keep_accounts) > 0:
            for account_id in state.changed:  # putting it back moves it to the end
                state.accounts[account_id] = state.accounts.pop(account_id)
            state.forget(list(islice(state.accounts, excess)))
        state.changed.clear()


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

"""What the worker needs of Redis, and the format of what it keeps there."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Protocol

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, Approvers, Started
from paynopay_engine.core import Deadlines, Exposure, PartitionState
from paynopay_engine.governance.releases import Releases
from paynopay_engine.servers.log import Log, LogIdentity, Topic

CHECKPOINT_FORMAT = 7


class StoreError(PaynopayError):
    """The store refused or did not answer. A write may or may not have happened."""


class UnexpectedCheckpointError(StoreError):
    """The store does not hold the checkpoint that our memory builds on."""

    def __init__(self, partition: int) -> None:
        super().__init__(f"partition {partition}'s checkpoint is not the one expected")


class DamagedCheckpointError(PaynopayError):
    """What is stored is no checkpoint."""


class Checkpoint(msgspec.Struct, kw_only=True):
    """What a partition's stored accounts stand for."""

    format_version: int = CHECKPOINT_FORMAT
    log: LogIdentity | None = None  # formats 1 and 2 have none, and get one at their next save
    partitions: int
    time_zone: str
    # The accounts hold every event before offsets["events"]. No output of a later event lies
    # before the others.
    offsets: dict[Topic, int]
    saved_at: float = 0.0
    bundle_id: str | None = None  # that its worker was deciding with
    engine_version: str | None = None  # that worker's. Formats before 7 have none
    activations: list[Activate] = []
    started: Started | None = None
    approvers: Approvers | None = None
    exposure: Exposure = {}
    deadlines: Deadlines = {}
    fee_deadlines: Deadlines = {}

    def __post_init__(self) -> None:
        self.offsets.setdefault("charges", 0)  # formats before 6 had no such topic

    @property
    def releases(self) -> Releases:
        return Releases(self.activations, self.started, self.approvers)

    def with_releases(self, releases: Releases) -> "Checkpoint":
        return msgspec.structs.replace(self, **msgspec.structs.asdict(releases))

    def remade_topics(self, log: LogIdentity) -> list[Topic]:
        known = self.log.topics if self.log else {}
        return [topic for topic in known if known[topic] != log.topics.get(topic)]

    def check_log(self, log: LogIdentity) -> None:
        """Raise unless this state was made from these very topics."""
        if self.log and self.log.cluster != log.cluster:
            raise PaynopayError(
                f"the stored state belongs to the Kafka cluster {self.log.cluster}, and this is"
                f" {log.cluster}. Check --kafka. Two clusters need different names or Redis"
                " databases; to move between them, use `paynopay state export`."
            )
        if remade := self.remade_topics(log):
            advice = "Stop the workers and run `paynopay state repair --new-topics`."
            if "events" in remade:
                advice = "Take a `paynopay state backup`, and import it under a new --name."
            raise PaynopayError(
                f"the {' and the '.join(remade)} topic was made anew since the state was stored."
                f" {advice}"
            )

    def check_partitions(self, partitions: int, advice: str) -> None:
        if self.partitions != partitions:
            raise PaynopayError(
                f"the stored state is for {self.partitions} partitions and the topics have"
                f" {partitions}. {advice}"
            )

    def check_time_zone(self, zone: str, advice: str) -> None:
        if self.time_zone != zone:
            raise PaynopayError(
                f"the stored state counts days in {self.time_zone} and the policy in {zone}."
                f" {advice}"
            )


class _Versioned(msgspec.Struct):
    format_version: int


def parse_checkpoint(data: bytes) -> Checkpoint:
    try:
        version = msgspec.json.decode(data, type=_Versioned).format_version
        if (
            version <= CHECKPOINT_FORMAT
        ):  # no field changed its meaning, and accounts name their format
            return msgspec.json.decode(data, type=Checkpoint)
    except (msgspec.DecodeError, RecursionError) as error:
        raise DamagedCheckpointError(f"a stored checkpoint is damaged: {error}") from None
    raise PaynopayError(
        f"the stored state has format {version}, and this release reads up to {CHECKPOINT_FORMAT}:"
        " upgrade paynopay"
    )


# The events offset of the checkpoint that the caller builds on. None matches only no checkpoint.
Expected = int | None


class Store(Protocol):
    """Each partition's checkpoint and accounts.

    Every method blocks for a few seconds at most. It raises StoreError for a fault that may pass,
    and a plain PaynopayError if our user or certificate is refused.
    """

    def checkpoint(self, partition: int) -> Checkpoint | None:
        """Return the partition's checkpoint, if it has one. Called as a recovery starts.

        Raises PaynopayError if it is damaged or too new, or if the store may evict it.
        """

    def read(
        self, wanted: Mapping[int, tuple[Expected, Sequence[str]]]
    ) -> dict[int, list[bytes | None]]:
        """Return accounts of several partitions in one round trip, with None for a new account.

        Called before a batch, and with no ids as a health check. Raises UnexpectedCheckpointError.
        """

    def write(
        self,
        partition: int,
        expected: Expected,
        checkpoint: Checkpoint,
        accounts: Mapping[str, bytes],
    ) -> None:
        """Store a checkpoint with its changed accounts, all or none. An empty one is erased.

        Called only with what Kafka has committed. Raises UnexpectedCheckpointError.
        """


def own_checkpoints(log: Log, store: Store) -> list[Checkpoint]:
    """Read each partition's checkpoint. Raises PaynopayError if any belongs to another log."""
    saved = [found for partition in range(log.partitions) if (found := store.checkpoint(partition))]
    identity = log.identity()
    for checkpoint in saved:
        checkpoint.check_log(identity)
    return saved


def read_accounts(
    store: Store, partition: int, ids: Sequence[str]
) -> tuple[Checkpoint, PartitionState] | None:
    """Read a checkpoint, and those of these accounts that it holds, while workers run."""
    while checkpoint := store.checkpoint(partition):
        with suppress(UnexpectedCheckpointError):  # a worker saved between the two reads
            found = store.read({partition: (checkpoint.offsets["events"], ids)})[partition]
            state = PartitionState(partition)
            state.load(zip(ids, found, strict=True))
            return checkpoint, state
    return None

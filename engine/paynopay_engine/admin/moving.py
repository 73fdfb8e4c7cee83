"""Carries the state to other topics: on another cluster, name or number of partitions."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import file_digest
from itertools import filterfalse
from pathlib import Path

from msgspec.structs import replace

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import MAX_EVENT_BYTES, Clock, Imported, Started, encode_event
from paynopay_engine.admin.backup_file import (
    read_backup,
    read_header,
    read_release_messages,
    writing_backup,
)
from paynopay_engine.admin.carrying import fill_release_topics, messages_to_carry
from paynopay_engine.core import Account, PartitionState, Question, read_record
from paynopay_engine.servers.kafka.group import set_offsets
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.publisher import KafkaPublisher
from paynopay_engine.servers.live_bundle import live_bundle_id, releases_in
from paynopay_engine.servers.log import OUTPUTS, Log, partition_of, read_span, settled_offset
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import Checkpoint, own_checkpoints
from paynopay_engine.terminal import progress

_AFTER_THE_MARK = 1  # each partition's first event marks it as imported, and is never replayed


def export_state(name: str, log: KafkaLog, store: RedisStore, path: Path) -> int:
    """Write a backup after which no event came, and return the number of accounts."""
    count, numbers = 0, range(log.partitions)
    if not own_checkpoints(log, store):
        raise PaynopayError(f"Redis holds no state for {name}, so nothing was exported")
    saved = [store.checkpoint(number) for number in numbers]
    releases = messages_to_carry(log, list(filter(None, saved)))
    with (
        writing_backup(path, name, releases, final=True) as write,
        progress("Exporting", len(saved)) as report,
    ):
        for number, checkpoint in enumerate(saved):
            _check_drained(log, number, checkpoint)
            count += write(number, checkpoint, store.accounts(number)) if checkpoint else 0
            report(number + 1)
        for number, checkpoint in enumerate(saved):
            _check_drained(log, number, checkpoint)
            if store.checkpoint(number) != checkpoint:
                raise PaynopayError("the state changed meanwhile, so nothing was exported")
    return count


def _check_drained(log: Log, number: int, checkpoint: Checkpoint | None) -> None:
    start, committed = (
        checkpoint.offsets["events"] if checkpoint else 0,
        settled_offset(log, number),
    )
    for message in read_span(log, "events", number, range(start, log.spans(number)["events"].stop)):
        # These change nothing or are written again, unless one was taken and not saved.
        harmless = isinstance(read_record(*message).event, Clock | Started | Imported | Question)
        if not harmless or message[0] < (committed or 0):
            raise PaynopayError(
                f"partition {number}: the state lacks the events from offset {message[0]} on."
                " Stop the bank's producers, let a worker finish, and stop it with SIGTERM."
            )


@dataclass
class Export:
    """A file that has been read once, whole."""

    path: Path
    name: str
    id: str
    final: bool
    saved: list[Checkpoint]
    accounts: int = 0
    reviews: int = 0

    @classmethod
    def read(cls, path: Path) -> "Export":
        header = read_header(path)
        saved = {number: checkpoint for number, checkpoint, _ in read_backup(path, header.name)}
        if not saved:
            raise PaynopayError(f"{path} holds no state")
        with path.open("rb") as file:
            export_id = file_digest(file, "sha256").hexdigest()[:32]
        return cls(path, header.name, export_id, header.final, list(saved.values()))

    def states(self) -> Iterator[PartitionState]:
        """Open the accounts, some at a time and each once: Redis may list one twice."""
        last, seen = None, set[str]()
        for number, _, accounts in read_backup(self.path, self.name):
            seen = seen if number == last else set()
            state, last = PartitionState(), number
            state.load((key, data) for key, data in accounts.items() if key not in seen)
            seen.update(accounts)
            yield state


def import_state(export: Export, log: KafkaLog, live: RedisStore, spare: RedisStore) -> None:
    """Begin the topics with an export. A second run does only what is undone or lost."""
    numbers = range(log.partitions)
    own_checkpoints(log, live)
    unmarked = [number for number in numbers if not _is_marked(log, number, export)]
    unset = [number for number in numbers if settled_offset(log, number) is None]
    has_run = any(log.spans(number)[topic].stop for number in numbers for topic in OUTPUTS)
    if unmarked and (has_run or any(map(live.checkpoint, unmarked))):
        raise PaynopayError(f"{log.connection.name} has run before: import under a new --name")
    try:
        _store_accounts(export, log, spare)
        approvers = releases_in(export.saved).approvers
        fill_release_topics(log, read_release_messages(export.path), approvers)
        publisher = KafkaPublisher(log)
        mark = Imported(time=datetime.now(UTC), export_id=export.id)
        if unmarked:
            publisher.broadcast(encode_event(mark))
            publisher.flush()
        for number in unmarked:
            _is_marked(log, number, export)  # it raises if a producer got there first
        for event in _open_items(export, mark) if unset and not has_run else ():
            publisher.send(event.account_id, encode_event(event))
        publisher.flush()
        spare.move_to(live, *filterfalse(live.checkpoint, numbers))
    finally:
        for number in numbers:
            spare.delete(number)
    if unset:
        set_offsets(log, dict.fromkeys(unset, _AFTER_THE_MARK))


def _is_marked(log: Log, number: int, export: Export) -> bool:
    """Say whether a partition begins with this export, or else is empty. Raise if it is neither."""
    span = log.spans(number)["events"]
    if not span.stop:
        return False
    with closing(read_span(log, "events", number, span[:1])) as messages:
        first = next((read_record(*message) for message in messages), None)
    if first and first.offset == 0 and getattr(first.event, "export_id", None) == export.id:
        return True
    raise PaynopayError(
        f"partition {number} of the events topic is not empty. Import into new topics, before any"
        " worker or producer uses them."
    )


def _store_accounts(export: Export, log: Log, spare: RedisStore) -> None:
    """Put each account in its new partition, and work out the totals that each partition keeps."""
    blank = Checkpoint(
        log=log.identity(),
        partitions=log.partitions,
        time_zone=export.saved[0].time_zone,
        offsets=dict.fromkeys(OUTPUTS, 0) | {"events": _AFTER_THE_MARK},
        bundle_id=live_bundle_id(export.saved),
    ).with_releases(releases_in(export.saved))
    homes = [PartitionState(number) for number in range(log.partitions)]
    for home in homes:
        spare.write(home.partition, None, blank, {})
    for state in export.states():
        by_home = defaultdict[int, dict[str, bytes]](dict)
        for account_id, data in state.stored(state.accounts).items():
            home = homes[partition_of(account_id, log.partitions)]
            by_home[home.partition][account_id] = data
            home.count_exposure(data, 1)
            home.note_deadlines(account_id, state)
            export.reviews += len(state.reviews.get(account_id, ()))
        for number, accounts in by_home.items():
            spare.write(number, _AFTER_THE_MARK, blank, accounts)
        export.accounts += len(state.accounts)
    for home in homes:
        whole = replace(
            blank,
            exposure=home.exposure,
            deadlines=home.deadlines,
            fee_deadlines=home.fee_deadlines,
        )
        spare.write(home.partition, _AFTER_THE_MARK, whole, {})


def _open_items(export: Export, mark: Imported) -> Iterator[Imported]:
    """Tell the consoles, which read only the topics, of what is reserved and what is in review."""
    for state in export.states():
        for account_id, data in state.accounts.items():
            if Account.read(data).exposure() and len(data) < MAX_EVENT_BYTES // 2:
                yield replace(mark, account_id=account_id, account=data)
            for review in state.reviews.get(account_id, {}).values():
                yield replace(mark, account_id=account_id, review=review.decision.decode())

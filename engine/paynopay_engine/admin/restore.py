"""Starting from a backup: in Redis, or in memory for a replay."""

from contextlib import suppress
from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.admin.backup_file import read_backup
from paynopay_engine.core import Bundle
from paynopay_engine.servers.log import TOPICS, Log
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import Checkpoint, DamagedCheckpointError, Store
from paynopay_engine.worker.partition import Partition


def check_reachable(log: Log, partition: int, checkpoint: Checkpoint) -> None:
    """Raise unless these topics still hold all that came after the checkpoint."""
    advice = "Use a backup of these topics, or start again under a new --name."
    checkpoint.check_log(log.identity())
    checkpoint.check_partitions(log.partitions, advice)
    spans = log.spans(partition)
    for topic in TOPICS:
        offset, span = checkpoint.offsets[topic], spans[topic]
        if not span.start <= offset <= span.stop:
            raise PaynopayError(
                f"partition {partition}: the state goes on from offset {offset} of the {topic}"
                f" topic, which holds {span.start} to {span.stop}. A newer backup is needed."
            )


def check_replaceable(log: Log, store: Store) -> None:
    """Raise if Redis holds the state of other topics, which may be its only copy."""
    identity = log.identity()
    for number in range(log.partitions):
        with suppress(DamagedCheckpointError):
            if checkpoint := store.checkpoint(number):
                checkpoint.check_log(identity)


def restore(
    name: str, log: Log, live: RedisStore, spare: RedisStore, path: Path, *, replace: bool
) -> dict[int, bool]:
    """Restore a backup, and say which partitions took it. Nothing changes unless it all reads."""
    wanted: dict[int, bool] = {}
    check_replaceable(log, live)
    try:
        for partition, checkpoint, accounts in read_backup(path, name):
            offset = checkpoint.offsets["events"]
            first = partition not in wanted
            if first:
                held = None if replace else live.checkpoint(partition)
                wanted[partition] = held is None or held.offsets["events"] < offset
                if wanted[partition]:
                    check_reachable(log, partition, checkpoint)
            if wanted[partition]:
                spare.write(partition, None if first else offset, checkpoint, accounts)
        spare.move_to(live, *filter(wanted.get, wanted))
    finally:
        for partition in wanted:
            spare.delete(partition)
    return wanted


def partition_at_start(
    log: Log, number: int, bundle: Bundle, name: str, backup: Path | None
) -> Partition:
    """A partition for a replay, all in memory: empty, or as a backup holds it."""
    checkpoint, accounts = None, dict[str, bytes]()
    for partition, saved, some in read_backup(backup, name) if backup else ():
        if partition == number:
            checkpoint = saved
            accounts |= some
    if checkpoint:
        advice = "Give a --backup made in the policy's zone."
        checkpoint.check_time_zone(bundle.policy.calendar.zone.key, advice)
        check_reachable(log, number, checkpoint)
    elif any(span.start for span in log.spans(number).values()):
        raise PaynopayError(f"the start of partition {number} is gone: begin from a --backup")
    start = Partition(number, log.partitions, checkpoint, bundle, lambda _: bundle, log.shadow)
    start.state.load(accounts.items())
    return start

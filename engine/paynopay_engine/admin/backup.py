"""A backup of the checkpoints: gzipped JSON Lines, with each account as it is stored."""

import gzip
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core import Bundle
from paynopay_engine.outputs import whole_file
from paynopay_engine.stream.adapters.redis import RedisStore
from paynopay_engine.stream.log import TOPICS, Log
from paynopay_engine.stream.partition import Partition
from paynopay_engine.stream.store import Checkpoint, StoreError, parse_checkpoint
from paynopay_engine.terminal import progress

BACKUP_FORMAT = 2
_ACCOUNTS_A_LINE = 500


class _Header(msgspec.Struct):
    paynopay_backup: int
    name: str = ""


class _Line(msgspec.Struct):
    partition: int
    checkpoint: msgspec.Raw
    accounts: dict[str, bytes]


def back_up(name: str, partitions: int, live: RedisStore, spare: RedisStore, path: Path) -> int:
    """Write a backup, which is safe while workers run, and return the number of accounts."""
    count = stored = 0
    with (
        whole_file(path, private=True) as file,
        gzip.open(file, "wb", compresslevel=1) as stream,
        progress("Backing up", partitions) as report,
    ):
        stream.write(msgspec.json.encode(_Header(BACKUP_FORMAT, name)) + b"\n")
        for partition in range(partitions):
            try:
                live.copy_to(spare, partition)
                for line in _lines(spare, partition):
                    stream.write(msgspec.json.encode(line) + b"\n")
                    count, stored = count + len(line.accounts), stored + 1
            finally:
                spare.delete(partition)
            report(partition + 1)
        if not stored:  # or an emptied Redis would replace last night's good backup
            raise PaynopayError(f"Redis holds no state for {name}, so no backup was written")
    return count


def _lines(copy: RedisStore, partition: int) -> Iterator[_Line]:
    checkpoint = copy.checkpoint(partition)
    if checkpoint is None:
        return
    head, accounts = msgspec.Raw(msgspec.json.encode(checkpoint)), copy.accounts(partition)
    yield _Line(partition, head, {})
    while some := dict(islice(accounts, _ACCOUNTS_A_LINE)):
        yield _Line(partition, head, some)
    if copy.checkpoint(partition) is None:
        raise StoreError("Redis lost its data during the backup")


def read_backup(path: Path, name: str) -> Iterator[tuple[int, Checkpoint, dict[str, bytes]]]:
    """Yield each partition's checkpoint, again and again, with some of its accounts each time."""
    try:
        with gzip.open(path) as stream:
            header = msgspec.json.decode(stream.readline(), type=_Header)
            if header.paynopay_backup > BACKUP_FORMAT:
                raise PaynopayError(f"{path} is from a newer release: upgrade paynopay")
            if header.name != name:
                raise PaynopayError(f"{path} is a backup of {header.name}, not of {name}")
            for text in stream:
                line = msgspec.json.decode(text, type=_Line)
                yield line.partition, parse_checkpoint(bytes(line.checkpoint)), line.accounts
    except (EOFError, gzip.BadGzipFile, zlib.error, msgspec.DecodeError) as error:
        raise PaynopayError(f"{path} is not a whole backup: {error}") from None


def check_reachable(log: Log, partition: int, checkpoint: Checkpoint) -> None:
    """Raise unless these topics still hold all that came after the checkpoint."""
    advice = "Use a backup of these topics, or start again under a new --name."
    checkpoint.check_partitions(log.partitions, advice)
    spans = log.spans(partition)
    for topic in TOPICS:
        offset, span = checkpoint.offsets[topic], spans[topic]
        if not span.start <= offset <= span.stop:
            raise PaynopayError(
                f"partition {partition}: the state goes on from offset {offset} of the {topic}"
                f" topic, which holds {span.start} to {span.stop}. A newer backup is needed."
            )


def restore(
    name: str, log: Log, live: RedisStore, spare: RedisStore, path: Path, *, replace: bool
) -> dict[int, bool]:
    """Restore a backup, and say which partitions took it. Nothing changes unless it all reads."""
    wanted: dict[int, bool] = {}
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
        for partition in filter(wanted.get, wanted):
            spare.move_to(live, partition)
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

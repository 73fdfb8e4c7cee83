"""Takes a backup while workers run."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.admin.backup_file import ReleaseMessage, writing_backup
from paynopay_engine.servers.log import Log, has_been_served
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.terminal import progress


def back_up(
    name: str,
    open_log: Callable[[], Log],
    live: RedisStore,
    spare: RedisStore,
    path: Path,
    releases: Sequence[ReleaseMessage] = (),
) -> int:
    """Write a backup, and return the number of accounts. Any but a whole one leaves `path` be.

    Kafka is asked only what Redis cannot say: a backup matters most when the topics are gone.
    """
    log = cache(open_log)
    partitions, counts = (live.checkpoint(0) or log()).partitions, []
    with (
        writing_backup(path, name, releases) as write,
        progress("Backing up", partitions) as report,
    ):
        for partition in range(partitions):
            try:
                live.copy_to(spare, partition)
                if checkpoint := spare.checkpoint(partition):
                    counts.append(write(partition, checkpoint, spare.accounts(partition)))
                elif has_been_served(log(), partition):
                    raise _lacking(f"partition {partition} of {name}")
            finally:
                spare.delete(partition)
            report(partition + 1)
        if not counts:
            raise _lacking(name)
    return sum(counts)


def _lacking(what: str) -> PaynopayError:
    return PaynopayError(
        f"Redis holds no state for {what}, so no backup was written. Start the workers, and try"
        " again when they are ready."
    )

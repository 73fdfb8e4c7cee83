"""Takes a backup while workers run."""

from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.admin.backup_file import writing_backup
from paynopay_engine.stream.adapters.redis import RedisStore
from paynopay_engine.terminal import progress


def back_up(name: str, partitions: int, live: RedisStore, spare: RedisStore, path: Path) -> int:
    """Write a backup, and return the number of accounts. Any but a whole one leaves `path` be."""
    if first := live.checkpoint(0):
        partitions = first.partitions  # the topics' count may have been changed since
    count = 0
    with writing_backup(path, name) as write, progress("Backing up", partitions) as report:
        for partition in range(partitions):
            try:
                live.copy_to(spare, partition)
                if not (checkpoint := spare.checkpoint(partition)):
                    raise PaynopayError(
                        f"Redis holds no state for partition {partition} of {name}, so no backup"
                        " was written. Start the workers, and try again when they are ready."
                    )
                count += write(partition, checkpoint, spare.accounts(partition))
            finally:
                spare.delete(partition)
            report(partition + 1)
    return count

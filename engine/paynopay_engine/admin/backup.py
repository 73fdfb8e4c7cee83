"""Takes a backup while workers run."""

from pathlib import Path

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.admin.backup_file import writing_backup
from paynopay_engine.stream.adapters.redis import RedisStore
from paynopay_engine.stream.store import StoreError
from paynopay_engine.terminal import progress


def back_up(name: str, partitions: int, live: RedisStore, spare: RedisStore, path: Path) -> int:
    """Write a backup, and return the number of accounts."""
    count = stored = 0
    with writing_backup(path, name) as write, progress("Backing up", partitions) as report:
        for partition in range(partitions):
            try:
                live.copy_to(spare, partition)
                if checkpoint := spare.checkpoint(partition):
                    count += write(partition, checkpoint, spare.accounts(partition))
                    stored += 1
                    if spare.checkpoint(partition) is None:
                        raise StoreError("Redis lost its data during the backup")
            finally:
                spare.delete(partition)
            report(partition + 1)
        if not stored:  # or an emptied Redis would replace last night's good backup
            raise PaynopayError(f"Redis holds no state for {name}, so no backup was written")
    return count

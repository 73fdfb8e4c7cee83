"""A file of every account's limit, for a core that decides by itself."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path

from paynopay_contracts.events import Inquiry
from paynopay_contracts.limits import AccountLimit
from paynopay_contracts.money import MAX_MINOR
from paynopay_engine.batching import in_batches
from paynopay_engine.clearing.history import ACCOUNTS_AT_ONCE, SortedLog
from paynopay_engine.clearing.scratch import scratch_database
from paynopay_engine.clearing.tables import write_csv
from paynopay_engine.core import Bundle, Lineup, PartitionState, account_limits
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.terminal import progress

_COLUMNS = (
    *("account_id", "currency", "balance_used_minor", "spendable_minor", "overdraft_limit_minor"),
    *("item_type", "time", "bundle_id"),
)


def limits_in_log(
    log: Path, bundle: Bundle, item_type: str, at: datetime | None
) -> Iterator[AccountLimit | None]:
    with scratch_database() as db:
        past = SortedLog(db, log, bundle)
        for ids in in_batches(past.account_ids(), ACCOUNTS_AT_ONCE):
            engine, history = past.engine_for(ids)
            for _ in history:
                pass
            yield from _limits(engine.lineup, engine.state, ids, item_type, at or past.last_time)
        past.tell_of_rejects()


def limits_in_store(
    live: RedisStore,
    spare: RedisStore,
    partitions: int,
    lineup: Lineup,
    item_type: str,
    at: datetime | None,
) -> Iterator[AccountLimit | None]:
    """Read a copy of each partition, so that the workers can go on."""
    at = at or datetime.now(UTC)
    with progress("Working out limits", partitions) as report:
        for number in range(partitions):
            try:
                live.copy_to(spare, number)
                for stored in in_batches(spare.accounts(number), ACCOUNTS_AT_ONCE):
                    state = PartitionState(number)
                    state.load(stored)
                    yield from _limits(lineup, state, list(dict(stored)), item_type, at)
            finally:
                spare.delete(number)
            report(number + 1)


def write_limits(path: Path, limits: Iterable[AccountLimit | None]) -> Counter[str]:
    """Count the accounts: `written`, `overdraft` and `unlimited` among those, and `left_out`."""
    counts, figures = Counter[str](), attrgetter(*_COLUMNS[:-2])

    def rows() -> Iterator[tuple[object, ...]]:
        for one in limits:
            counts["written" if one else "left_out"] += 1
            if one:
                counts["overdraft"] += one.overdraft_limit_minor > 0
                counts["unlimited"] += one.spendable_minor == MAX_MINOR
                yield *figures(one), one.time.isoformat(), one.bundle_id

    write_csv(path, _COLUMNS, rows())
    return counts


def _limits(
    lineup: Lineup, state: PartitionState, ids: Sequence[str], item_type: str, at: datetime
) -> list[AccountLimit | None]:
    asked = [Inquiry(account_id=one, time=at, item_type=item_type) for one in ids]
    return account_limits(lineup, state, asked)

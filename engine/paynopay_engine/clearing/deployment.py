"""A running deployment's accounts, as the commands that work on files read them."""

import time
from collections import defaultdict
from collections.abc import Sequence

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core import has_balance
from paynopay_engine.servers.log import Log, partition_of, read_span, stretches_back
from paynopay_engine.servers.store import Checkpoint, Store, own_checkpoints, read_accounts

_POLL_SECONDS = 0.2


def fresh_checkpoints(log: Log, store: Store, patience_seconds: float) -> list[Checkpoint]:
    """Wait until Redis has every event that is now in the log, and give its checkpoints."""
    give_up_at = time.monotonic() + patience_seconds
    ends = [_end_of_events(log, number) for number in range(log.partitions)]
    for number, end in enumerate(ends):
        while end > (saved.offsets["events"] if (saved := store.checkpoint(number)) else 0):
            if time.monotonic() > give_up_at:
                raise PaynopayError(
                    f"after {patience_seconds:g} s, Redis still lacks some events of partition"
                    f" {number}, so its balances are out of date. Check that the workers run"
                )
            time.sleep(_POLL_SECONDS)
    if not (checkpoints := own_checkpoints(log, store)):
        raise PaynopayError("Redis holds no accounts: publish their history, and start the workers")
    return checkpoints


def with_balances(store: Store, partitions: int, account_ids: Sequence[str]) -> dict[str, bytes]:
    """Read those of these accounts for which some event has given a balance."""
    by_partition, known = defaultdict[int, list[str]](list), dict[str, bytes]()
    for account_id in account_ids:
        by_partition[partition_of(account_id, partitions)].append(account_id)
    for number, own in by_partition.items():
        if found := read_accounts(store, number, own):
            known.update(pair for pair in found[1].accounts.items() if has_balance(pair[1]))
    return known


def _end_of_events(log: Log, partition: int) -> int:
    """Give the offset after the last event. A transaction's markers may follow it."""
    for stretch in stretches_back(log.span("events", partition), 16):
        if offsets := [offset for offset, _, _ in read_span(log, "events", partition, stretch)]:
            return offsets[-1] + 1
    return 0

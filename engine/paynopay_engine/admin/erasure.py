"""Asks the workers to erase an account, and finds out whether they did."""

import time
from datetime import datetime
from zoneinfo import ZoneInfo

from paynopay_contracts.decisions import Reject, parse_reject
from paynopay_contracts.events import Erase, encode_event
from paynopay_engine.core import Account, OpenItem
from paynopay_engine.servers.join import parse_output
from paynopay_engine.servers.log import Log, partition_of, read_span
from paynopay_engine.servers.publishing import Publisher
from paynopay_engine.servers.store import Store, read_accounts


def held_items(store: Store, partitions: int, account_id: str) -> list[OpenItem] | None:
    """List what stands in the way of erasing an account. None means that it is not stored."""
    found = read_accounts(store, partition_of(account_id, partitions), [account_id])
    if not found or account_id not in found[1].accounts:
        return None
    today = datetime.now(ZoneInfo(found[0].time_zone)).date()
    return Account.read(found[1].accounts[account_id]).items_held_on(today)


def erase_account(
    log: Log, store: Store, publisher: Publisher, erasure: Erase, seconds: float
) -> bool | Reject:
    """Send the event, and wait. Give its reject, or say whether a worker has saved its effect."""
    number, event = partition_of(erasure.account_id, log.partitions), encode_event(erasure)
    rejects_before = log.span("rejects", number).stop
    publisher.send(erasure.account_id, event)
    publisher.flush()
    end, deadline = log.span("events", number).stop, time.monotonic() + seconds
    while not (checkpoint := store.checkpoint(number)) or checkpoint.offsets["events"] < end:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.2)
    since = range(rejects_before, log.span("rejects", number).stop)
    for message in read_span(log, "rejects", number, since):
        reject = parse_output(parse_reject, "rejects", number, message)
        if reject.event == event.decode():
            return reject
    return True

"""The one way to get a partition into memory: its checkpoint, then the events committed since.

It is written as generators that yield often, so that the worker goes on serving its other
partitions and answering the group while one recovers.
"""

import logging
from collections.abc import Generator
from contextlib import closing

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core import Bundle, FindBundle
from paynopay_engine.servers.join import Join
from paynopay_engine.servers.log import ADDED_PARTITIONS, OUTPUTS, Log, LogError, Topic
from paynopay_engine.servers.store import Store
from paynopay_engine.worker.partition import Partition, prepare

logger = logging.getLogger(__name__)

_SAVE_EVERY_EVENTS = 100_000
_REPAIR = "Stop the workers and run `paynopay state repair`."
OTHER_ZONE = "Set calendar.time_zone to match, or run `paynopay state rebuild` with this policy."


def recover(
    log: Log, store: Store, number: int, bundle: Bundle, find_bundle: FindBundle, keep_accounts: int
) -> Generator[bool, None, Partition]:
    """Load a partition and catch it up. Each yield says whether there was progress."""
    # In this order, each of the three is at least as new as the one before.
    checkpoint = store.checkpoint(number)
    identity = log.identity()
    if checkpoint:
        checkpoint.check_log(identity)
    while (committed := log.committed(number)) == "pending":
        yield False
    spans = log.spans(number)

    if checkpoint:
        checkpoint.check_partitions(log.partitions, ADDED_PARTITIONS)
        checkpoint.check_time_zone(bundle.policy.calendar.zone.key, OTHER_ZONE)
    partition = Partition(number, log.partitions, checkpoint, bundle, find_bundle, log.shadow)
    partition.log = identity
    target = _check_reach(partition, committed, spans)
    if (start := partition.offsets["events"]) < target:
        logger.info("partition %d: catching up from %d to %d", number, start, target)
    for topic in OUTPUTS:
        if partition.offsets[topic] > spans[topic].stop:
            # The checkpoint counts a commit marker that the broker has yet to write. Reading the
            # message before it waits for that, so that no output of ours takes its offset.
            partition.offsets[topic] = spans[topic].stop - 1
        partition.offsets[topic] = max(partition.offsets[topic], spans[topic].start)
    with closing(Join(log, number, partition.offsets).up_to(target, spans)) as join:
        while not join.done:
            moved, rows = join.read(), join.take()
            messages = [row.event for row in rows if row.event]
            published = {row.offset: [one for _, one in row.outputs] for row in rows if row.outputs}
            partition.engine.replay(prepare(store, {partition: messages})[partition], published)
            partition.offsets = join.offsets
            reached = partition.offsets["events"] = max(start, join.reached)
            # A long recovery saves as it goes: that bounds its memory, and survives a rebalance.
            overdue = reached - (partition.saved or 0) >= _SAVE_EVERY_EVENTS
            if overdue or partition.is_overfull(keep_accounts):
                partition.save(store, keep_accounts)
            yield moved
    if join.published_before > target:
        if log.committed(number) != committed:
            raise LogError(f"another worker is committing on partition {number}")
        found = "missing" if committed is None else f"{committed}, behind what is published"
        raise PaynopayError(
            f"partition {number}: the group's offset is {found}, and going on would decide"
            f" items twice. {_REPAIR}"
        )
    return partition


def _check_reach(partition: Partition, committed: int | None, spans: dict[Topic, range]) -> int:
    """Return the offset to replay up to, if the log and the group agree with the checkpoint."""
    start, target = partition.offsets["events"], committed or 0
    place = f"partition {partition.number}"
    if target < start:
        found = "missing" if committed is None else f"{committed}, behind the checkpoint's {start}"
        raise PaynopayError(f"{place}: the group's offset is {found}. {_REPAIR}")
    if target > spans["events"].stop:
        raise PaynopayError(
            f"{place}: the group's offset is {target}, past the end of the events. If the topic"
            " was made anew, start again under a new --name."
        )
    for topic in ("events", *OUTPUTS) if start < target else ("events",):
        if spans[topic].start > partition.offsets[topic]:
            raise PaynopayError(
                f"{place}: the {topic} topic now starts at offset {spans[topic].start}, and the"
                f" state needs it from {partition.offsets[topic]}. Restore a newer backup with"
                " `paynopay state restore`, or start again under a new --name."
            )
    return target

"""Work out the group's offsets again, and the checkpoints, from what the topics hold."""

import msgspec

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.admin.restore import check_reachable, check_replaceable
from paynopay_engine.core import Bundle
from paynopay_engine.governance.releases import Releases
from paynopay_engine.servers.join import parse_output
from paynopay_engine.servers.log import (
    OUTPUTS,
    TOPICS,
    Log,
    LogIdentity,
    Topic,
    has_been_served,
    read_span,
    settled_offset,
)
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import Checkpoint, Store
from paynopay_engine.terminal import progress
from paynopay_engine.worker.recovery import recover

_KEEP_ACCOUNTS = 50_000


class _Output(msgspec.Struct):
    source_offset: int


def safe_offset(log: Log, store: Store, partition: int) -> int:
    """Find where to go on without deciding twice or skipping.

    That is after the checkpoint and every output. Events between there and the lost offset gave
    no output, so taking them again is harmless.
    """
    checkpoint = store.checkpoint(partition) or Checkpoint(
        partitions=log.partitions, time_zone="", offsets=dict.fromkeys(TOPICS, 0)
    )
    check_reachable(log, partition, checkpoint)
    offset, spans = checkpoint.offsets["events"], log.spans(partition)
    parse = msgspec.json.Decoder(_Output).decode
    for topic in OUTPUTS:
        since = range(checkpoint.offsets[topic], spans[topic].stop)
        for message in read_span(log, topic, partition, since):
            offset = max(offset, parse_output(parse, topic, partition, message).source_offset + 1)
    return offset


def accept_new_outputs(log: Log, store: Store) -> set[Topic]:
    """Bind the state to output topics that were made anew, and return those."""
    identity, remade = log.identity(), set[Topic]()
    saved = {n: found for n in range(log.partitions) if (found := store.checkpoint(n))}
    for checkpoint in saved.values():
        if checkpoint.log:
            topics = checkpoint.remade_topics(identity)
            outputs = {topic: id_ for topic, id_ in identity.topics.items() if topic in OUTPUTS}
            checkpoint.log = LogIdentity(checkpoint.log.cluster, checkpoint.log.topics | outputs)
            checkpoint.check_log(identity)  # the cluster and the events must be the same
            checkpoint.offsets |= dict.fromkeys(topics, 0)
            remade.update(topics)
    for number, checkpoint in saved.items():
        store.write(number, checkpoint.offsets["events"], checkpoint, {})
    return remade


def rebuild(log: Log, live: RedisStore, spare: RedisStore, bundle: Bundle) -> None:
    """Replay each partition from its start. The old state stays until all of the new is whole."""
    partitions = range(log.partitions)
    check_replaceable(log, live)
    try:
        with progress("Rebuilding", log.partitions) as report:
            for number in partitions:
                settled_offset(log, number)
                recovery = recover(log, spare, number, bundle, lambda _: bundle, _KEEP_ACCOUNTS)
                try:
                    while True:
                        next(recovery)
                        report(number)
                except StopIteration as finished:
                    finished.value.save(spare, 0)
        spare.move_to(live, *partitions)
    finally:
        for number in partitions:
            spare.delete(number)


def seed_shadow(
    live_log: Log, log: Log, live: RedisStore, shadow: RedisStore, spare: RedisStore
) -> dict[int, int]:
    """Give a new shadow a copy of the live accounts, and return the offsets to go on from."""
    offsets, identity = {}, log.identity()
    for partition in range(log.partitions):
        try:
            live.copy_to(spare, partition)
            if checkpoint := spare.checkpoint(partition):
                offsets[partition] = offset = checkpoint.offsets["events"]
                spans = log.spans(partition)
                checkpoint.offsets |= {topic: spans[topic].stop for topic in OUTPUTS}
                checkpoint.log = identity
                spare.write(partition, offset, checkpoint.with_releases(Releases()), {})
                spare.move_to(shadow, partition)
            elif has_been_served(live_log, partition):
                raise PaynopayError(
                    f"Redis holds no live state for partition {partition}: seed the shadow again"
                    " when the live workers are ready"
                )
        finally:
            spare.delete(partition)
    return offsets

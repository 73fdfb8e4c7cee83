"""The one way to get a partition into memory: its checkpoint, then the events committed since.

It is written as generators that yield often, so that the worker goes on serving its other
partitions and answering the group while one recovers.
"""

import logging
from collections import defaultdict, deque
from collections.abc import Generator
from contextlib import ExitStack, closing

import msgspec

from paynopay_contracts.decisions import Decision, Reject, parse_decision, parse_reject
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core import Bundle, FindBundle
from paynopay_engine.stream.log import OUTPUTS, Log, LogError, Reader, Topic
from paynopay_engine.stream.partition import Partition, prepare
from paynopay_engine.stream.store import Checkpoint, Store

logger = logging.getLogger(__name__)

Output = Decision | Reject
_CHUNK = 2_000
_REPAIR = "Stop the workers and run `paynopay state repair`."


class Published:
    """One output topic's committed messages, read in step with the events that caused them."""

    def __init__(self, log: Log, topic: Topic, partition: int, start: int, end: int) -> None:
        self.topic = topic
        self._end = end
        self._reader: Reader | None = log.reader(topic, partition, start) if start < end else None
        self._waiting: deque[tuple[int, Output]] = deque()

    @property
    def offset(self) -> int:
        """No output that is still to be taken lies before this."""
        if self._waiting:
            return self._waiting[0][0]
        return self._reader.position if self._reader else self._end

    @property
    def next_source_offset(self) -> int | None:
        return self._waiting[0][1].source_offset if self._waiting else None

    def take(self, before: int) -> Generator[bool, None, list[Output]]:
        """The outputs of the events before an offset. It waits out any open transaction."""
        taken: list[Output] = []
        while True:
            while self._waiting and self._waiting[0][1].source_offset < before:
                taken.append(self._waiting.popleft()[1])
            if self._waiting or self._reader is None or self._reader.position >= self._end:
                return taken
            messages = self._reader.read(_CHUNK)
            self._waiting.extend(
                (offset, self._parse(offset, data)) for offset, _, data in messages
            )
            yield bool(messages)

    def _parse(self, offset: int, data: bytes) -> Output:
        try:
            return parse_decision(data) if self.topic == "decisions" else parse_reject(data)
        except msgspec.DecodeError as error:
            raise PaynopayError(
                f"offset {offset} of the {self.topic} topic was not written by this release"
                f" ({error}). Only workers may write there; if a newer one did, upgrade."
            ) from None

    def close(self) -> None:
        if self._reader:
            self._reader.close()


def recover(
    log: Log, store: Store, number: int, bundle: Bundle, find_bundle: FindBundle, keep_accounts: int
) -> Generator[bool, None, Partition]:
    """Each yield says whether anything was done since the last."""
    # In this order, each of the three is at least as new as the one before.
    checkpoint = store.checkpoint(number)
    while (committed := log.committed(number)) == "pending":
        yield False
    spans = log.spans(number)

    if checkpoint:
        check_fits(checkpoint, log.partitions, bundle.policy.calendar.zone.key)
    partition = Partition(number, log.partitions, checkpoint, bundle, find_bundle, log.shadow)
    target = _check_reach(partition, committed, spans)
    with ExitStack() as readers:
        outputs = []
        for topic in OUTPUTS:
            start, span = partition.offsets[topic], spans[topic]
            if start > span.stop:
                # The checkpoint counts a commit marker that the broker has yet to write. Reading
                # the message before it waits for that, so that no output of ours takes its offset.
                start = span.stop - 1
            published = Published(log, topic, number, max(start, span.start), span.stop)
            outputs.append(readers.enter_context(closing(published)))
        if partition.offsets["events"] < target:
            start = partition.offsets["events"]
            logger.info("partition %d: catching up from %d to %d", number, start, target)
            events = log.reader("events", number, start)
            readers.enter_context(closing(events))
            yield from _fold(partition, store, events, outputs, target, keep_accounts)
        for published in outputs:
            yield from published.take(target)
            if published.next_source_offset is not None:
                if log.committed(number) != committed:
                    raise LogError(f"another worker is committing on partition {number}")
                found = "missing" if committed is None else f"{committed}, behind what is published"
                raise PaynopayError(
                    f"partition {number}: the group's offset is {found}, and going on would decide"
                    f" items twice. {_REPAIR}"
                )
            partition.offsets[published.topic] = published.offset
    return partition


def _fold(
    partition: Partition,
    store: Store,
    events: Reader,
    outputs: list[Published],
    target: int,
    keep_accounts: int,
) -> Generator[bool, None, None]:
    while partition.offsets["events"] < target:
        messages = [message for message in events.read(_CHUNK) if message[0] < target]
        reached = min(events.position, target)
        published: defaultdict[int, list[Output]] = defaultdict(list)
        for output in outputs:
            for one in (yield from output.take(reached)):
                published[one.source_offset].append(one)
            partition.offsets[output.topic] = output.offset
        partition.engine.replay(prepare(store, {partition: messages})[partition], published)
        partition.offsets["events"] = reached
        # A long recovery saves as it goes: that bounds its memory, and survives a rebalance.
        overdue = reached - (partition.saved or 0) >= 50 * _CHUNK
        if overdue or len(partition.state.changed) > keep_accounts:
            partition.save(store, keep_accounts)
        yield bool(messages)


def check_fits(checkpoint: Checkpoint, partitions: int, time_zone: str) -> None:
    if checkpoint.partitions != partitions:
        raise PaynopayError(
            f"the stored state is for {checkpoint.partitions} partitions and the topics have"
            f" {partitions}. Adding partitions moves accounts: start again under a new --name."
        )
    if checkpoint.time_zone != time_zone:
        raise PaynopayError(
            f"the stored state counts days in {checkpoint.time_zone} and the policy in {time_zone}."
            " Set calendar.time_zone to match, or run `paynopay state rebuild` with this policy."
        )


def _check_reach(partition: Partition, committed: int | None, spans: dict[Topic, range]) -> int:
    """The offset to fold up to, if the log and the group agree with the checkpoint."""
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

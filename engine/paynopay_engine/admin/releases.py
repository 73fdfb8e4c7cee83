"""Sends a release to every partition at once, and sees what the workers made of it."""

import re
import time
from collections.abc import Sequence

from confluent_kafka import Producer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, Approvers, Started, encode_event
from paynopay_engine import VERSION, is_earlier_version
from paynopay_engine.core import is_dated_ahead, read_record
from paynopay_engine.governance.approval import release_refusal
from paynopay_engine.governance.releases import Releases
from paynopay_engine.servers.kafka.clients import (
    TIMEOUT_SECONDS,
    producer_settings,
    translate_errors,
)
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.live_bundle import releases_in
from paynopay_engine.servers.log import Log, read_span
from paynopay_engine.servers.store import Checkpoint, Store

Order = Activate | Approvers

_MAY_BE_A_RELEASE = re.compile(rb'"(?:activate|approvers|started)"')


def releases_at_the_end(log: Log, store: Store, saved: Sequence[Checkpoint]) -> Releases:
    """Say what will stand once the workers have caught up. A new release comes after all that."""
    releases, backlogs = releases_in(saved), dict[int, range]()
    for number in range(log.partitions):
        span, checkpoint = log.span("events", number), store.checkpoint(number)
        start = checkpoint.offsets["events"] if checkpoint else 0
        backlogs[number] = range(max(span.start, start), span.stop)
    shortest = min(backlogs, key=lambda number: len(backlogs[number]))
    for message in read_span(log, "events", shortest, backlogs[shortest]):
        event = read_record(*message).event if _MAY_BE_A_RELEASE.search(message[2]) else None
        if isinstance(event, Started):
            is_accepted = not is_dated_ahead(event, message[1])
        elif isinstance(event, Order) and event not in releases.activations:
            is_accepted = not release_refusal(event, releases)
        else:
            continue
        releases = releases.after(event) if is_accepted else releases
    return releases


def check_workers_are_current(saved: Sequence[Checkpoint]) -> None:
    """A worker of an earlier version may not load our bundle, or not know of shares and keys."""
    for checkpoint in saved:
        if is_earlier_version(checkpoint.engine_version or "0"):
            raise PaynopayError(
                f"this is paynopay {VERSION}, and a worker of an earlier version saved the last"
                " checkpoint: upgrade and start the workers first, or use their version"
            )


def broadcast(log: KafkaLog, orders: Sequence[Order]) -> None:
    """Send orders in one transaction, so that every partition gets them or none does."""
    # With one id, Kafka lets one command write at a time, so all partitions get the same order.
    own = {"transactional.id": f"{log.connection.name}.release-command"}
    own["transaction.timeout.ms"] = str(TIMEOUT_SECONDS * 1000)
    with translate_errors("sending the release"):
        producer = Producer(producer_settings(log.connection) | own)
        producer.init_transactions(TIMEOUT_SECONDS)
        producer.begin_transaction()
        for order in orders:
            for number in range(log.partitions):
                producer.produce(log.connection.topic("events"), encode_event(order), None, number)
            if isinstance(order, Approvers):
                producer.produce(log.connection.topic("halts"), encode_event(order), None, 0)
        producer.commit_transaction(TIMEOUT_SECONDS)


def await_workers(log: Log, store: Store, order: Order, seconds: float) -> dict[int, bool | None]:
    """Wait, and say whether each partition switched, refused, or has not got that far (None)."""
    ends = [log.span("events", partition).stop for partition in range(log.partitions)]
    switched: dict[int, bool | None] = dict.fromkeys(range(log.partitions))
    deadline = time.monotonic() + seconds
    while None in switched.values() and time.monotonic() < deadline:
        time.sleep(0.2)
        for partition in switched:
            if checkpoint := store.checkpoint(partition):
                if order in (*checkpoint.activations, checkpoint.approvers):
                    switched[partition] = True
                elif checkpoint.offsets["events"] >= ends[partition]:
                    switched[partition] = False
    return switched

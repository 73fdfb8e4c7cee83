"""Sends `activate` to every partition at once, and sees what the workers made of it."""

import time
import uuid
from collections.abc import Sequence

from confluent_kafka import Producer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, encode_event
from paynopay_engine.servers.kafka.clients import (
    TIMEOUT_SECONDS,
    producer_settings,
    translate_errors,
)
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.store import Store


def rollback_target(activations: Sequence[Activate], live_id: str | None = None) -> str:
    """Find the bundle to go back to. Each rollback undoes one more promotion.

    `live_id` is the one before them all, for an activation that does not say what it replaced.
    """
    earlier: list[str | None] = []
    for activation in activations:
        previous, live_id = activation.previous_bundle_id or live_id, activation.bundle_id
        if activation.rollback:
            del earlier[-1:]
        elif previous != live_id:
            earlier.append(previous)
    if not earlier or earlier[-1] is None:
        raise PaynopayError("there is no earlier bundle on record: promote the one that you want")
    return earlier[-1]


def broadcast(log: KafkaLog, activation: Activate) -> None:
    """Send an activation in one transaction, so that every partition gets it or none does."""
    own = {"transactional.id": f"{log.connection.name}.release-{uuid.uuid4().hex}"}
    own["transaction.timeout.ms"] = str(TIMEOUT_SECONDS * 1000)
    with translate_errors("sending the release"):
        producer = Producer(producer_settings(log.connection) | own)
        producer.init_transactions(TIMEOUT_SECONDS)
        producer.begin_transaction()
        for partition in range(log.partitions):
            producer.produce(
                log.connection.topic("events"), encode_event(activation), None, partition
            )
        producer.commit_transaction(TIMEOUT_SECONDS)


def await_workers(
    log: KafkaLog, store: Store, activation: Activate, seconds: float
) -> dict[int, bool | None]:
    """Wait, and say whether each partition switched, refused, or has not got that far (None)."""
    ends = [log.spans(partition)["events"].stop for partition in range(log.partitions)]
    switched: dict[int, bool | None] = dict.fromkeys(range(log.partitions))
    deadline = time.monotonic() + seconds
    while None in switched.values() and time.monotonic() < deadline:
        time.sleep(0.2)
        for partition in switched:
            if checkpoint := store.checkpoint(partition):
                if activation in checkpoint.activations:
                    switched[partition] = True
                elif checkpoint.offsets["events"] >= ends[partition]:
                    switched[partition] = False
    return switched

"""Sends `activate` to every partition at once, and sees what the workers made of it."""

import time
import uuid
from collections.abc import Sequence

from confluent_kafka import Producer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, encode_event
from paynopay_engine.core import Bundle
from paynopay_engine.stream.adapters.kafka.clients import (
    PRODUCER,
    TIMEOUT_SECONDS,
    client_settings,
    translate_errors,
)
from paynopay_engine.stream.adapters.kafka.log import KafkaLog
from paynopay_engine.stream.store import Checkpoint, Store


def checkpoints(store: Store, partitions: int) -> list[Checkpoint]:
    return [found for partition in range(partitions) if (found := store.checkpoint(partition))]


def history(saved: Sequence[Checkpoint]) -> list[Activate]:
    """The recent activations that any partition followed, oldest first."""
    distinct = {encode_event(a): a for checkpoint in saved for a in checkpoint.activations}
    return sorted(distinct.values(), key=lambda activation: activation.time)


def live_bundle_id(saved: Sequence[Checkpoint]) -> str | None:
    if activations := history(saved):
        return activations[-1].bundle_id
    # An idle partition's checkpoint may date from before the workers' last restart.
    newest = max(saved, key=lambda checkpoint: checkpoint.saved_at, default=None)
    return newest.bundle_id if newest else None


def rollback_target(activations: Sequence[Activate]) -> str:
    """Find the bundle to go back to. Each rollback undoes one more promotion."""
    earlier: list[str | None] = []
    for activation in activations:
        if activation.rollback:
            del earlier[-1:]
        elif activation.previous_bundle_id != activation.bundle_id:
            earlier.append(activation.previous_bundle_id)
    if not earlier or earlier[-1] is None:
        raise PaynopayError("there is no earlier bundle on record: promote the one that you want")
    return earlier[-1]


def check_fits(bundle: Bundle, saved: Sequence[Checkpoint]) -> None:
    zone = bundle.policy.calendar.zone.key
    for checkpoint in saved:
        checkpoint.check_time_zone(zone, "Release a bundle whose calendar.time_zone matches.")
        for currency, days in checkpoint.exposure.items():
            if days and currency not in bundle.policy.currencies:
                raise PaynopayError(
                    f"items are open in {currency}, which the bundle's policy lacks: their"
                    " postings would be rejected"
                )


def broadcast(log: KafkaLog, activation: Activate) -> None:
    """Send an activation in one transaction, so that every partition gets it or none does."""
    own = {"transactional.id": f"{log.connection.name}.release-{uuid.uuid4().hex}"}
    own["transaction.timeout.ms"] = str(TIMEOUT_SECONDS * 1000)
    with translate_errors("sending the release"):
        producer = Producer(client_settings(log.connection) | PRODUCER | own)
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

"""The consumer group, as an operator sees it from outside."""

from collections.abc import Mapping

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.kafka.clients import (
    failure,
    patiently,
    translate_errors,
)
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.reader import standalone_consumer
from paynopay_engine.servers.log import Committed, settled_offset


def require_no_workers(log: KafkaLog) -> None:
    settled_offset(log, 0)  # this is denied, where the list would only leave the group out
    if patiently(log.has_workers):
        raise PaynopayError(
            f"workers of {log.connection.name} are running: stop them first. One that was killed"
            " counts until its session ends."
        )


def set_offsets(log: KafkaLog, offsets: Mapping[int, int], answers: int | None = None) -> None:
    """Commit offsets. With no place among the `answers`, none that is there now binds."""
    places = [
        log.to_commit(number, Committed(offset, answers)) for number, offset in offsets.items()
    ]
    consumer = standalone_consumer(log.connection, {})

    def commit() -> None:
        with translate_errors("setting the group's offsets"):
            for place in consumer.commit(offsets=places, asynchronous=False):
                if place.error:
                    raise failure(place.error, "setting the group's offsets")

    try:
        patiently(commit)
    finally:
        consumer.close()

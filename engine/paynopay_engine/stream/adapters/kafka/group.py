"""The consumer group, as an operator sees it from outside."""

from collections.abc import Mapping

from confluent_kafka import ConsumerGroupState, TopicPartition
from confluent_kafka.admin import AdminClient

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.stream.adapters.kafka.clients import (
    TIMEOUT_SECONDS,
    client_settings,
    failure,
    translate_errors,
)
from paynopay_engine.stream.adapters.kafka.log import KafkaLog, standalone_consumer
from paynopay_engine.stream.log import settled_offset


def require_no_workers(log: KafkaLog) -> None:
    settled_offset(log, 0)  # this is denied, where the list would only leave the group out
    admin = AdminClient(client_settings(log.connection))
    with translate_errors("listing the groups"):
        groups = admin.list_consumer_groups(request_timeout=TIMEOUT_SECONDS).result()
    for error in groups.errors:
        raise failure(error, "listing the groups")
    idle = (ConsumerGroupState.EMPTY, ConsumerGroupState.DEAD)
    if any(g.group_id == log.connection.name and g.state not in idle for g in groups.valid):
        raise PaynopayError(
            f"workers of {log.connection.name} are running: stop them first. One that was killed"
            " counts until its session ends."
        )


def set_offsets(log: KafkaLog, offsets: Mapping[int, int]) -> None:
    events, note = log.connection.topic("events"), str(log.partitions)
    places = [TopicPartition(events, *at, metadata=note) for at in offsets.items()]
    consumer = standalone_consumer(log.connection, {})
    try:
        with translate_errors("setting the group's offsets"):
            for place in consumer.commit(offsets=places, asynchronous=False):
                if place.error:
                    raise failure(place.error, "setting the group's offsets")
    finally:
        consumer.close()

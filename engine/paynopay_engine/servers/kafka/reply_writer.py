"""Writes a worker's replies to the HTTP API. Whatever goes wrong here, the worker goes on."""

import logging
import time
from collections.abc import Sequence

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.kafka.clients import AT_ONCE, TIMEOUT_SECONDS, producer_settings

logger = logging.getLogger(__name__)

_WARNING_SECONDS = 60


class ReplyWriter:
    def __init__(self, connection: Connection) -> None:
        self._topic = connection.topic("replies")
        self._settings = producer_settings(connection, AT_ONCE) | {
            "enable.idempotence": False,  # a reply may come twice, or out of order
            "delivery.timeout.ms": TIMEOUT_SECONDS * 1_000,
            "delivery.report.only.error": True,
        }
        self._producer: Producer | None = None  # until there is something to write
        self._quiet_until = 0.0

    def write(self, replies: Sequence[bytes]) -> None:
        try:
            if self._producer is not None:
                self._producer.poll(0)
            if self._producer is None:
                self._producer = Producer(self._settings)
            for reply in replies:
                self._producer.produce(self._topic, reply, None, 0, self._delivered)
        except (KafkaException, BufferError) as error:
            self._failed(error)

    def _delivered(self, error: KafkaError | None, _: Message) -> None:
        if error:
            self._failed(error.str())

    def _failed(self, cause: object) -> None:
        self._producer = None  # it may have taken the topic or its brokers for gone
        if (now := time.monotonic()) >= self._quiet_until:
            self._quiet_until = now + _WARNING_SECONDS
            logger.warning("replies to the API were not written to %s: %s", self._topic, cause)

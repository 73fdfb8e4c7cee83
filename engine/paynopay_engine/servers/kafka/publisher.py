"""Writes events, as a bank's own producer would."""

from confluent_kafka import KafkaError, KafkaException, Message, Producer

from paynopay_engine.servers.kafka.clients import (
    PRODUCER,
    failure,
    producer_settings,
    translate_errors,
)
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.log import partition_of


class KafkaPublisher:
    def __init__(self, log: KafkaLog, timeout_seconds: int = 60) -> None:
        self._topic, self._partitions = log.connection.topic("events"), log.partitions
        self._error: KafkaError | None = None
        own = {
            "delivery.report.only.error": True,
            "on_delivery": self._failed,
            "delivery.timeout.ms": timeout_seconds * 1_000,
            "enable.gapless.guarantee": True,  # after a failure, nothing later gets through
            "log_level": 3,  # or it warns on every run that the guarantee is experimental
        }
        defaults = PRODUCER | {"queue.buffering.max.kbytes": 32 * 1024}
        with translate_errors("setting up"):
            self._producer = Producer(producer_settings(log.connection, defaults) | own)

    def send(self, account_id: str | None, event: bytes) -> None:
        """An event with no account goes to the first partition, to be rejected there."""
        partition = 0 if account_id is None else partition_of(account_id, self._partitions)
        self._produce(partition, account_id, event)

    def broadcast(self, event: bytes) -> None:
        for partition in range(self._partitions):
            self._produce(partition, None, event)

    def flush(self) -> None:
        with translate_errors("publishing"):
            while self._producer.flush(1):
                self._raise_failure()
        self._raise_failure()

    def _produce(self, partition: int, key: str | None, event: bytes) -> None:
        while True:
            try:
                self._producer.produce(self._topic, event, key, partition)
                return
            except BufferError:
                with translate_errors("publishing"):
                    self._producer.poll(0.05)
                self._raise_failure()
            except KafkaException as error:
                raise failure(error.args[0], "publishing") from None

    def _failed(self, error: KafkaError | None, _record: Message) -> None:
        self._error = self._error or error

    def _raise_failure(self) -> None:
        if self._error is not None:
            raise failure(self._error, "publishing")

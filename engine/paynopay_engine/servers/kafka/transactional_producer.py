"""A producer whose transactions also commit a consumer's offsets."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial

from confluent_kafka import Producer, TopicPartition

from paynopay_engine.servers.kafka.clients import (
    TIMEOUT_SECONDS,
    Settings,
    translate_errors,
)
from paynopay_engine.servers.log import LogError


def _start(call: Callable[[], object]) -> Future[object]:
    """Run the call on a thread that can be left behind."""
    outcome: Future[object] = Future()

    def run() -> None:
        try:
            outcome.set_result(call())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome


class TransactionalProducer:
    """After any error, make a new one with the same id.

    The broker then finishes or aborts what the old one left. That is right after every kind of
    error, including those neither abortable nor fatal.
    """

    def __init__(self, settings: Settings) -> None:
        with translate_errors("starting transactions"):
            self._producer = Producer(settings)
            self._producer.init_transactions(TIMEOUT_SECONDS)
        self._in_transaction = self._hanging = False
        self._sending_offsets: Future[object] | None = None

    def transaction(self) -> Producer:
        """Give the producer, in a transaction that is ready for messages."""
        # Once the broker has the offsets, our last transaction is over. A message sent before that
        # is turned away, and librdkafka waits 20 ms to try again.
        self._await_offsets()
        if not self._in_transaction:
            self._producer.begin_transaction()
            self._in_transaction = True
        return self._producer

    def send_offsets(self, places: list[TopicPartition], membership: object) -> None:
        """Begin to send them. The broker refuses those of a member that has been replaced."""
        with translate_errors("committing offsets"):
            send = self.transaction().send_offsets_to_transaction
        self._sending_offsets = _start(partial(send, places, membership, TIMEOUT_SECONDS))

    def commit(self) -> None:
        with translate_errors("committing"):
            self.transaction().commit_transaction(TIMEOUT_SECONDS)
        self._in_transaction = False

    def discard(self) -> None:
        if not self._hanging:
            self._producer.purge(blocking=False)

    def _await_offsets(self) -> None:
        sending, self._sending_offsets = self._sending_offsets, None
        try:
            with translate_errors("committing offsets"):
                if sending:
                    sending.result(TIMEOUT_SECONDS)
        except TimeoutError:
            # librdkafka ignores its timeout if the group's coordinator has just gone away. The
            # call left behind can do no harm: nothing commits its transaction.
            self._hanging = True
            raise LogError("Kafka: committing offsets failed: no answer") from None

"""The API's producer of events, and its readers."""

import logging
import threading
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from queue import Empty, LifoQueue

from confluent_kafka import (
    KafkaError,
    KafkaException,
    Producer,
    TopicPartition,
)
from confluent_kafka import Message as Record

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.gateway import Hear, Landed, workers_write_to
from paynopay_engine.servers.kafka.clients import (
    AT_ONCE,
    TIMEOUT_SECONDS,
    failure,
    producer_settings,
    translate_errors,
)
from paynopay_engine.servers.kafka.log import KafkaLog
from paynopay_engine.servers.kafka.reader import KafkaReader, standalone_consumer
from paynopay_engine.servers.log import LogError, Message, Topic, read_until

logger = logging.getLogger(__name__)

_CHECK_SECONDS = 2
# To read a few messages and move on. A broker gives one whole batch, however little is asked for.
_FETCHING = {
    "max.partition.fetch.bytes": 32_768,
    "queued.min.messages": 1,
    "fetch.wait.max.ms": 1,
    "fetch.queue.backoff.ms": 0,  # or each move waits out the pause that the last read set off
}
_LISTENING = {"auto.offset.reset": "latest"}  # if what we had yet to hear is gone, go on without it


class KafkaGateway:
    """As in `KafkaLog`, no client is kept once it has failed."""

    def __init__(self, log: KafkaLog) -> None:
        self.log = log
        self.problem: str | None = None
        self._events = log.connection.topic("events")
        self._outages = 0
        self._failure: Exception | None = None  # of the producer's
        self._producer = self._new_producer()
        self._readers = LifoQueue[KafkaReader]()  # those that no thread is using
        self._topics = {log.connection.topic(topic): topic for topic, _ in workers_write_to(log)}
        # Known before the first call, or its answer might come before we listen.
        self._unheard = {
            (log.connection.topic(topic), number): log.span(topic, number).stop
            for topic, number in workers_write_to(log)
        }

    def send(self, partition: int, account_id: str, event: bytes, landed: Landed) -> None:
        producer = self._producer

        def delivered(error: KafkaError | None, record: Record) -> None:
            if error and producer is self._producer:
                self._failure = failure(error, "writing an event")
            landed(None if error else record.offset())

        try:
            with translate_errors("writing an event"):
                producer.produce(self._events, event, account_id, partition, delivered)
        except BufferError:
            raise LogError("Kafka: too many events are waiting to be written") from None

    def fetch(self, topic: Topic, partition: int, span: range, deadline: float) -> list[Message]:
        try:
            reader = self._readers.get_nowait()
        except Empty:
            reader = KafkaReader(self.log.connection, _FETCHING)
        try:
            reader.move_to(topic, partition, span.start)
            messages = list(read_until(reader, span.stop, topic, deadline))
        except BaseException:
            reader.close()
            raise
        reader.rest()
        self._readers.put(reader)
        return messages

    def run(self, hear: Hear, stop: threading.Event) -> None:
        with ThreadPoolExecutor(3) as pool:
            running = [pool.submit(self._deliver, stop), pool.submit(self._watch, stop)]
            running.append(pool.submit(self._listen, hear, stop))
            wait(running, return_when=FIRST_EXCEPTION)
            stop.set()
        for one in running:
            one.result()

    def _new_producer(self) -> Producer:
        own = {"delivery.timeout.ms": TIMEOUT_SECONDS * 1_000}
        with translate_errors("setting up"):
            producer = Producer(producer_settings(self.log.connection, AT_ONCE) | own)
        # Or the first event would wait for a connection and a producer id.
        with suppress(KafkaException):
            producer.list_topics(self._events, timeout=1)
        return producer

    def _deliver(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                with translate_errors("writing an event"):
                    self._producer.poll(0.1)
                if self._failure:
                    raise self._failure
            except LogError as fault:
                logger.warning("%s; connecting again", fault)
                failed, self._producer = self._producer, self._new_producer()
                self._failure = None
                with suppress(KafkaException, SystemError):
                    failed.purge()  # which tells those who wait that the outcome is not known

    def _listen(self, hear: Hear, stop: threading.Event) -> None:
        while not stop.is_set():
            outages = self._outages
            try:
                with (
                    closing(standalone_consumer(self.log.connection, _LISTENING)) as consumer,
                    translate_errors("reading the answers"),
                ):
                    consumer.assign([TopicPartition(*at, to) for at, to in self._unheard.items()])
                    while outages == self._outages and not stop.is_set():
                        if (record := consumer.poll(0.1)) is None:
                            continue
                        if error := record.error():
                            raise failure(error, "reading the answers")
                        name = record.topic() or ""
                        self._unheard[name, record.partition() or 0] = (record.offset() or 0) + 1
                        hear(self._topics[name], record.value() or b"")
            except LogError as fault:
                logger.warning("%s; connecting again", fault)
                stop.wait(1)

    def _watch(self, stop: threading.Event) -> None:
        while not stop.wait(_CHECK_SECONDS):
            try:
                problem = self.log.output_problem("answers")
            except PaynopayError as fault:
                problem = str(fault)
            if bool(problem) != bool(self.problem):
                logger.warning("%s", f"not ready: {problem}" if problem else "ready again")
                self._outages += not problem
            self.problem = problem

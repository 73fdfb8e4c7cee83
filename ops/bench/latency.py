"""The time from sending a request to a read_committed reader seeing its answer, at a fixed rate."""

import gc
import time

import numpy as np
from confluent_kafka import Consumer, Producer, TopicPartition

from ops.bench.trial import Keyed, Trial
from paynopay_engine.stream.adapters.kafka.clients import CONSUMER, PRODUCER

RATE = 3_000
WARM_UP_SECONDS = 3


def _item_id(message: bytes) -> bytes:
    start = message.index(b'"item_id":"') + 11
    return message[start : start + 16]


def latencies_ms(trial: Trial, events: Keyed) -> tuple[float, float]:
    """The median and the 99th percentile. The loop is open: each event is timed from when it was
    due to be sent, so a stall counts against every event that it holds up."""
    waiting = list(events)
    order = {_item_id(event): number for number, (_, event) in enumerate(waiting)}
    client = trial.client | {"socket.nagle.disable": True}
    producer = Producer(client | PRODUCER | {"linger.ms": 0})
    reader = Consumer(client | CONSUMER | {"group.id": f"{trial.name}-reader"})
    partitions = range(trial.log.partitions)
    ends = {number: trial.log.spans(number)["decisions"].stop for number in partitions}
    reader.assign([TopicPartition(f"{trial.name}.decisions", *end) for end in ends.items()])
    seconds, sent = np.zeros(len(waiting)), 0
    gc.disable()
    start = time.perf_counter()
    while order and time.perf_counter() < start + len(waiting) / RATE + 60:
        due = min(len(waiting), int((time.perf_counter() - start) * RATE) + 1)
        for key, event in waiting[sent:due]:
            producer.produce(f"{trial.name}.events", event, key)
        sent = due
        producer.poll(0)
        for record in reader.consume(1_000, 0.002):
            # A review's later revision names the same item.
            if (number := order.pop(_item_id(record.value() or b""), None)) is not None:
                seconds[number] = time.perf_counter() - start - number / RATE
    gc.enable()
    reader.close()
    if order:
        raise RuntimeError(f"{len(order)} requests were never answered")
    median, slow = np.percentile(seconds[WARM_UP_SECONDS * RATE :] * 1000, [50, 99])
    return float(median), float(slow)

"""The time from sending a request to seeing its reply, at a fixed rate.

The loop is open: each request is timed from when it was due to be sent, so a stall counts against
every request that it holds up.
"""

import gc
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import numpy as np
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from ops.bench.http_client import Client, at_rate
from ops.bench.trial import Keyed, Trial
from paynopay_engine.servers.kafka.clients import AT_ONCE, CONSUMER
from paynopay_engine.servers.log import Topic

WARM_UP_SECONDS = 3
_PATIENCE_SECONDS = 60

Latencies = dict[str, float]


def over_kafka(trial: Trial, events: Keyed, rate: int, replies: Topic) -> Latencies:
    """Time requests to the events topic, until a read_committed reader has each one's reply."""
    waiting = list(events)
    order = {_item_id(event): number for number, (_, event) in enumerate(waiting)}
    client, seconds = trial.client | {"socket.nagle.disable": True}, np.zeros(len(waiting))
    producer = Producer(client | AT_ONCE)
    producer.list_topics(f"{trial.name}.events")
    reader = Consumer(client | CONSUMER | {"group.id": f"{trial.name}-reader"})
    topic, partitions = f"{trial.name}.{replies}", range(trial.log.partitions)
    reader.assign([TopicPartition(topic, number, OFFSET_END) for number in partitions])
    reader.poll(1)

    def send(start: float) -> None:
        for number, (key, event) in enumerate(waiting):
            time.sleep(max(0, start + number / rate - time.perf_counter()))
            producer.produce(f"{trial.name}.events", event, key)

    with closing(reader), _no_collections(), ThreadPoolExecutor(1) as sender:
        sending = sender.submit(send, start := time.perf_counter())
        while order and time.perf_counter() < start + len(waiting) / rate + _PATIENCE_SECONDS:
            record = reader.poll(0.1)
            # A review's later revision names the same item.
            if record and (number := order.pop(_item_id(record.value() or b""), None)) is not None:
                seconds[number] = time.perf_counter() - start - number / rate
        sending.result()
    if order:
        raise RuntimeError(f"{len(order)} requests were never answered")
    return _percentiles(seconds.tolist(), rate)


def over_http(client: Client, events: Keyed, rate: int) -> Latencies:
    async def ask(event: bytes, due: float) -> float:
        reply = await client.decide(event)
        if reply.status != 200 or _item_id(reply.body) != _item_id(event):
            raise RuntimeError(f"a request got {reply.body!r}")
        return time.perf_counter() - due

    with _no_collections():
        return _percentiles(at_rate([event for _, event in events], rate, ask), rate)


def _item_id(message: bytes) -> bytes:
    start = message.find(b'"item_id":"') + 11
    return message[start : start + 16]


def _percentiles(seconds: list[float], rate: int) -> Latencies:
    median, slow = np.percentile(seconds[WARM_UP_SECONDS * rate :], [50, 99]) * 1000
    return {"p50_ms": float(median), "p99_ms": float(slow)}


@contextmanager
def _no_collections() -> Iterator[None]:
    gc.disable()
    try:
        yield
    finally:
        gc.enable()

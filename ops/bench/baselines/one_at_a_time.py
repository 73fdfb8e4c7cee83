"""The script that one would write first: poll, pydantic, Redis GET and SET, onnxruntime, produce.

It pays for no transactions and no metrics.
"""

import os
import sys
from pathlib import Path
from typing import Literal

import redis
from confluent_kafka import Consumer, Producer
from pydantic import AwareDatetime, BaseModel, PositiveInt

from ops.bench.baselines.single import Single
from paynopay_contracts.events import DebitRequest
from paynopay_engine.stream.heap import keep_memory_warm


class Request(BaseModel):
    type: Literal["debit_request"]
    account_id: str
    time: AwareDatetime
    item_id: str
    amount_minor: PositiveInt
    currency: str
    item_type: str
    available_minor: int


def main(bundle_folder: Path) -> None:
    name, servers = os.environ["PAYNOPAY_NAME"], {"bootstrap.servers": os.environ["PAYNOPAY_KAFKA"]}
    single = Single(bundle_folder)
    store = redis.Redis.from_url(os.environ["PAYNOPAY_REDIS"])
    producer = Producer({**servers, "compression.type": "lz4"})
    own = {"group.id": name, "auto.offset.reset": "earliest", "auto.commit.interval.ms": 100}
    consumer = Consumer({**servers, **own, "fetch.queue.backoff.ms": 10})
    consumer.subscribe([f"{name}.events"], on_assign=lambda *_: print("serving from", flush=True))
    keep_memory_warm()
    while True:
        message = consumer.poll(0.1)
        if message is None or message.error():
            continue
        fields = dict(Request.model_validate_json(message.value() or b""))
        del fields["type"]
        request = DebitRequest(**fields)
        key = f"{name}:{request.account_id}"
        stored = store.get(key)
        assert isinstance(stored, bytes)
        state, decision = single.take(request, stored)
        store.set(key, state)
        producer.produce(f"{name}.decisions", decision, request.account_id)
        producer.poll(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

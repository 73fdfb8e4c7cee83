"""The script that one would write first: poll, pydantic, Redis GET and SET, onnxruntime, produce.

To be fair to it, it has paynopay's own compiled features, rules and account encoding, and pays
for no transactions or metrics. It differs only in taking one event at a time.
"""

import os
import sys
import time
from pathlib import Path
from typing import Literal

import redis
from confluent_kafka import Consumer, Producer
from pydantic import AwareDatetime, BaseModel, PositiveInt

from paynopay_contracts.decisions import encode_output
from paynopay_contracts.events import DebitRequest
from paynopay_engine.bundle import Shelf, load_bundle
from paynopay_engine.core.book import Book
from paynopay_engine.core.engine import Engine, compile_kernels
from paynopay_engine.core.steps import Entry
from paynopay_engine.stream.store import encode_account, parse_account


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
    bundle, book = load_bundle(bundle_folder), Book()
    engine = Engine(book, bundle, Shelf(None))
    compile_kernels()
    store = redis.Redis.from_url(os.environ["PAYNOPAY_REDIS"])
    producer = Producer({**servers, "compression.type": "lz4"})
    own = {"group.id": name, "auto.offset.reset": "earliest", "auto.commit.interval.ms": 100}
    consumer = Consumer({**servers, **own, "fetch.queue.backoff.ms": 10})
    consumer.subscribe([f"{name}.events"], on_assign=lambda *_: print("serving from", flush=True))
    while True:
        message = consumer.poll(0.1)
        if message is None or message.error():
            continue
        data = message.value() or b""
        fields = dict(Request.model_validate_json(data))
        del fields["type"]
        request = DebitRequest(**fields)
        key = f"{name}:{request.account_id}"
        stored = store.get(key)
        book.accounts = (
            {request.account_id: parse_account(stored)} if isinstance(stored, bytes) else {}
        )
        outcome = engine.process([Entry(message.offset() or 0, time.time(), data, request)])
        store.set(key, encode_account(book.accounts[request.account_id]))
        for decision in outcome.decisions:
            producer.produce(f"{name}.decisions", encode_output(decision), request.account_id)
        producer.poll(0)


if __name__ == "__main__":
    main(Path(sys.argv[1]))

"""The floor: consume, produce each event unread, and commit, with the worker's own settings."""

import os

from confluent_kafka import Consumer, Producer

from paynopay_engine.servers.kafka.clients import CONSUMER, TRANSACTIONS


def main() -> None:
    name = os.environ["PAYNOPAY_NAME"]
    servers = {"bootstrap.servers": os.environ["PAYNOPAY_KAFKA"], "socket.nagle.disable": True}
    consumer = Consumer(servers | CONSUMER | {"group.id": name, "auto.offset.reset": "earliest"})
    producer = Producer(servers | TRANSACTIONS | {"transactional.id": name})
    producer.init_transactions()
    consumer.subscribe([f"{name}.events"], on_assign=lambda *_: print("serving from", flush=True))
    topic = f"{name}.decisions"
    while True:
        if (first := consumer.poll(0.1)) is None:
            continue
        records = [first, *consumer.consume(1_999, 0)]
        producer.begin_transaction()
        # Offsets first, as the worker sends them: it spares the client a 20 ms retry.
        offsets = consumer.position(consumer.assignment())
        producer.send_offsets_to_transaction(offsets, consumer.consumer_group_metadata())
        for record in records:
            producer.produce(topic, record.value(), record.key(), record.partition() or 0)
        producer.commit_transaction()


if __name__ == "__main__":
    main()

"""The floor for latency: copy each event to the answers, unread and with no transaction."""

import os

from confluent_kafka import Consumer, Producer

from paynopay_engine.servers.kafka.clients import AT_ONCE, CONSUMER


def main() -> None:
    name = os.environ["PAYNOPAY_NAME"]
    servers = {"bootstrap.servers": os.environ["PAYNOPAY_KAFKA"], "socket.nagle.disable": True}
    consumer = Consumer(servers | CONSUMER | {"group.id": name, "auto.offset.reset": "earliest"})
    producer = Producer(servers | AT_ONCE)
    consumer.subscribe([f"{name}.events"], on_assign=lambda *_: print("serving from", flush=True))
    topic = f"{name}.answers"
    while True:
        if record := consumer.poll(0.1):
            producer.produce(topic, record.value(), record.key(), record.partition() or 0)


if __name__ == "__main__":
    main()

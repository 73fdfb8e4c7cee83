"""Makes the synthetic topics `clearing` and `ledger` of docs/guides/connect.md, on local Kafka."""

import os
import sys

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from ops.stack.ports import HOST

_ITEM = (
    '{{"kind": "{}", "id": "E2E-{}", "received": "2026-01-05T09:00:00Z", "amt": {}, "ccy": "EUR",'
    ' "debtor": {{"account": "{}"}}}}'
)
_ENTRY = (
    '{{"id": {}, "account": "{}", "booked": "2026-01-02T08:00:00Z", "dc": "{}", "amount": "{}",'
    ' "balance": "{}", "currency": "EUR"}}'
)
_MESSAGES = {
    "clearing": [
        _ITEM.format("DD", 1, "120.50", "A1"),
        _ITEM.format("CT", 2, "75.00", "A1"),
        _ITEM.format("DD", 3, "64.99", "A2"),
        _ITEM.format("DD", 4, "10.00", "A3"),
    ],
    "ledger": [
        _ENTRY.format(1, "A1", "C", "900.00", "900.00"),
        _ENTRY.format(2, "A2", "D", "25.00", "40.00"),
    ],
}


def main() -> None:
    client = {"bootstrap.servers": (address := os.environ.get("PAYNOPAY_KAFKA", ""))}
    if not address.startswith(f"{HOST}:"):
        sys.exit("error: set PAYNOPAY_KAFKA to the broker of `./run stack`, from its stack.env")
    admin, producer = AdminClient({**client}), Producer({**client})
    for topic, made in admin.create_topics([NewTopic(name, 1) for name in _MESSAGES]).items():
        if error := made.exception():
            sys.exit(f"error: {error.args[0].str()}")
        for message in _MESSAGES[topic]:
            producer.produce(topic, message)
        producer.flush()
    print(f"Made the topics {' and '.join(_MESSAGES)}")


if __name__ == "__main__":
    main()

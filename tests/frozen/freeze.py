"""Freezes a small synthetic deployment as this release stores it: `python -m tests.frozen.freeze`.

Run it once for each new format of checkpoints. A folder that exists is never written again.
"""

import base64
import gzip
import json
import tempfile
from datetime import timedelta
from pathlib import Path

import redis

from ops.stack import Redis
from paynopay_engine.admin.backup import back_up
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.servers.connection import Connection
from paynopay_engine.servers.log import TOPICS, LogIdentity
from paynopay_engine.servers.memory import MemoryLog, MemoryTransactionalConsumer
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.servers.redis import RedisStore
from paynopay_engine.servers.store import CHECKPOINT_FORMAT
from paynopay_engine.worker.loop import Tuning, Worker
from paynopay_engine.worker.metrics import Metrics
from tests.bank import NOW, START, closed, event, line, posting, request, update, with_model

NAME, PARTITIONS = "frozen", 2
IDENTITY = LogIdentity("ITS-CLUSTER", {topic: f"ITS-{topic.upper()}" for topic in TOPICS})
POLICY = """
currency = "EUR"
fallback = "pay"
[[fee]]
id = "paid-item"
on = "pay"
amount_minor = 10_00
[[cap]]
id = "monthly"
per = "month"
max_minor = 25_00
[[rule]]
id = "look"
when = 'item_type == "cheque"'
action = "review"
default = "pay"
"""


def of(account, *events):
    return [one | {"account_id": account} for one in events]


def cheque(item, amount, available, day, days_to_decide):
    deadline = (START + timedelta(days=day + days_to_decide)).isoformat()
    return request(item, amount, available, day, item_type="cheque", decide_by=deadline)


BEFORE_BACKUP = [
    *of(
        "steady",
        update(-70, segment="firm", nickname="Bertie"),
        update(-69, nickname=None),
        posting("salary", 900_00, 900_00, -60),
        posting("rent", -850_00, 50_00, -2, balance_seq=7),
        request("posted", 60_00, 50_00),
        posting("p", -60_00, -10_00, item_id="posted"),
        closed("bounced"),
        request("ouvert-é", 20_00, -10_00, presentment=2),
        posting("too late", 5, 5, -50),
    ),
    b"{not json",
    *of(
        "tenant",
        request("RENT", 800_00, 3_000_00, -200),
        posting("p", -800_00, 2_200_00, -200, item_id="RENT"),
        request("RENT", 800_00, 2_200_00, -170),
    ),
    *of(
        "card", request("hold", 90_00, 10_00, hold=True), request("spent", 20_00, 10_00, hold=True)
    ),
    *of("card", posting("p", -20_00, -10_00, item_id="spent")),
    *of("waiting", request("paid", 30_00, 100_00), cheque("cheque", 90_00, 100_00, 0, 2)),
]
BEFORE_CHECKPOINT = [
    *of(
        "tenant",
        request("RENT", 800_00, 2_200_00, -140),
        posting("p", 1_00, 2_201_00, -139),
    ),
    *of(
        "unnamed",
        request("RENT", 80_00, 100_00, -200),
        posting("p", -80_00, 20_00, -200),
        posting("q", 80_00, 100_00, -100),
    ),
    *of(
        "early",
        posting("p", -1_00, 0, item_id="1001"),
        request("1001", 999_00, 0),
        posting("q", -5_00, -5_00, item_id="1002"),
        request("1002", 5_00, 0, 1),
    ),
    *of(
        "overdue",
        cheque("cheque", 90_00, 10_00, -9, 1),
        posting("salary", 500_00, 510_00, -7),
        request("next", 450_00, 510_00, -6),
        event("override", -5, item_id="cheque", revision=1, action="return", officer="ops-7"),
    ),
]
AFTER_CHECKPOINT = [
    *of("tenant", request("RENT", 800_00, 2_200_00, -110)),
    *of("unnamed", request("RENT", 80_00, 100_00, -99), request("last", 70_00, 100_00, 0)),
    *of("steady", request("dollars", 1, 1, currency="USD"), request("second", 5_00, -10_00, 1)),
]


class Unmarked(MemoryLog):
    """Transactions take no offsets, so that a test can put each message back where it was."""

    def end(self, transaction, state):
        transaction.touched.clear()
        super().end(transaction, state)


def serve(log, store, bundle, events):
    publish_lines(map(line, events), log)
    parts = log, MemoryTransactionalConsumer(log), store, bundle, BundleRegistry(None), Metrics()
    worker = Worker(*parts, Tuning(), lambda: 1.0)  # no deadline has passed
    while worker.step() or not worker.ready:
        pass
    worker.close()


def freeze(folder, url):
    folder.mkdir()
    bundle = with_model(folder / "bundle", POLICY, {"shortfall_to_income": -3.0}, 5.0)
    connection, log = Connection.of(redis=url, name=NAME), Unmarked(PARTITIONS, lambda: NOW)
    log.ids = IDENTITY
    store, client = RedisStore(connection), redis.Redis.from_url(url)
    serve(log, store, bundle, BEFORE_BACKUP)
    back_up(NAME, lambda: log, store, RedisStore(connection, area="spare"), folder / "backup.gz")
    serve(log, store, bundle, BEFORE_CHECKPOINT)
    hashes = {
        key.decode(): {
            field.decode(): base64.b64encode(value).decode()
            for field, value in client.hgetall(key).items()
        }
        for key in client.scan_iter()
    }
    serve(log, store, bundle, AFTER_CHECKPOINT)
    topics = {
        topic: [[data.decode() for _, data, _ in log.records[topic, n]] for n in range(PARTITIONS)]
        for topic in TOPICS
    }
    for name, content in (("redis", hashes), ("topics", topics)):
        (folder / f"{name}.json.gz").write_bytes(gzip.compress(json.dumps(content).encode()))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, Redis(Path(scratch)) as server:
        freeze(Path(__file__).with_name(f"format-{CHECKPOINT_FORMAT}"), server.url)

"""The connector's cost and memory, on a year of a synthetic bank's own JSON."""

import time
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from ops.bench.harness import ACCOUNTS, PAYNOPAY, Figures
from ops.bench.trial import Trial
from paynopay_engine.batching import in_batches
from paynopay_engine.servers.kafka.clients import PRODUCER
from paynopay_engine.servers.kafka.source_reader import SourceReader
from paynopay_engine.servers.log import messages_of

_PARTITIONS, _POSTINGS_EACH = 8, 9
_START, _YEAR = datetime(2025, 1, 1, tzinfo=UTC), timedelta(days=365)

_SOURCES = """
decide_from = 2025-01-01T00:00:00Z

[[source]]
topic = "{0}-clearing"
type = "debit_request"
when = "value.kind == 'DD'"
[source.fields]
account_id = "value.debtor.account"
time = "value.received"
item_id = "value.id"
amount = "value.amt"
available = "value.bal"
currency = "'EUR'"
item_type = "'direct_debit'"

[[source]]
topic = "{0}-ledger"
type = "posting"
[source.fields]
account_id = "value.account"
time = "value.booked"
posting_id = "value.id"
amount = "value.dc == 'D' ? -value.amt : value.amt"
available = "value.bal"
currency = "value.ccy"
category = "value.code"
"""
_REQUEST = (
    '{{"kind":"DD","id":"E2E-{number}","received":"{time}","amt":{amount},"bal":{balance},'
    '"debtor":{{"account":"{account}","name":"A synthetic customer"}},'
    '"creditor":{{"id":"ZZZ123456","name":"A synthetic utility"}},"mandate":"M-{account}"}}'
)
_POSTING = (
    '{{"id":{number},"account":"{account}","booked":"{time}","dc":"D","amt":"{amount}",'
    '"bal":"{balance}","ccy":"EUR","code":"card","text":"A synthetic shop, receipt {number}"}}'
)


def _messages(count: int) -> Iterator[tuple[str, str, str]]:
    for number in range(count):
        account, when = f"A{number * 7919 % ACCOUNTS:07}", _START + _YEAR * number / count
        asks = number % (1 + _POSTINGS_EACH) == 0
        text = (_REQUEST if asks else _POSTING).format(
            number=number,
            account=account,
            time=when.isoformat(),
            amount=f"{1 + number % 977}.{number % 100:02}",
            balance=f"{number % 3001 - 500}.{number % 97:02}",
        )
        yield "clearing" if asks else "ledger", account, text


def connector(trial: Trial, folder: Path, count: int) -> Figures:
    """Catch up from the start of both topics, as at a first run."""
    topics = [f"{trial.name}-{name}" for name in ("clearing", "ledger")]
    admin = AdminClient(trial.client)
    for made in admin.create_topics([NewTopic(one, _PARTITIONS) for one in topics]).values():
        made.result()
    producer = Producer(trial.client | PRODUCER)
    for some in in_batches(_messages(count), 20_000):
        for topic, account, text in some:
            producer.produce(f"{trial.name}-{topic}", text, account)
        producer.flush()
    (path := folder / "sources.toml").write_text(_SOURCES.format(trial.name))

    command = [PAYNOPAY, "connect", path, "--metrics-port", 0]
    with closing(SourceReader(trial.log.connection)) as reader:
        places = reader.places(topics)
        with trial.running(command, "writing to") as running:
            started, memory_mb = time.perf_counter() - 1, list[tuple[int, float]]()

            def finished() -> bool:
                done = sum(reader.committed(places).values())
                memory_mb.append((done, running.process.memory_info().rss / 1e6))
                return done == count

            trial.until(finished)
            seconds, spent = time.perf_counter() - started, running.cpu_seconds
    if (found := sum(1 for _ in messages_of(trial.log, "events"))) != count:
        raise RuntimeError(f"{count} messages gave {found} events")
    return {
        "us": spent / count * 1e6,
        "per_cpu_second": count / spent,
        "per_second": count / seconds,
        "first_fifth_mb": max(size for done, size in memory_mb if done <= count / 5),
        "most_mb": max(size for _, size in memory_mb),
    }

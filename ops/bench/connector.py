"""The connector's cost and memory, on a year of a synthetic bank's own messages."""

import time
from contextlib import closing
from pathlib import Path

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewTopic

from ops.bench.harness import PAYNOPAY, Figures
from ops.bench.source_messages import Format, encoder, messages, sources_file
from ops.bench.trial import Trial
from paynopay_engine.batching import in_batches
from paynopay_engine.servers.kafka.clients import PRODUCER
from paynopay_engine.servers.kafka.source_reader import SourceReader
from paynopay_engine.servers.log import messages_of

_PARTITIONS = 8


def connector(trial: Trial, folder: Path, count: int, form: Format, registry_url: str) -> Figures:
    """Catch up from the start of both topics, as at a first run."""
    topics = [f"{trial.name}-{name}" for name in ("clearing", "ledger")]
    admin = AdminClient(trial.client)
    for made in admin.create_topics([NewTopic(one, _PARTITIONS) for one in topics]).values():
        made.result()
    producer, encode = Producer(trial.client | PRODUCER), encoder(form, registry_url)
    for some in in_batches(messages(count), 20_000):
        for ending, account, text in some:
            producer.produce(topic := f"{trial.name}-{ending}", encode(topic, text), account)
        producer.flush()
    (path := folder / "sources.toml").write_text(sources_file(trial.name, form))

    command = [PAYNOPAY, "connect", path, "--metrics-port", 0, "--schema-registry", registry_url]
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

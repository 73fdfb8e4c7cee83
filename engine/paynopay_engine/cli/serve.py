import logging
import threading
from functools import partial
from typing import Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Started
from paynopay_engine.cli.options import (
    BundleOption,
    BundlesOption,
    KafkaOption,
    MetricsHostOption,
    MetricsPortOption,
    NameOption,
    PartitionsOption,
    PolicyOption,
    RedisOption,
    chosen_bundle,
)
from paynopay_engine.cli.signals import stop_on_signals
from paynopay_engine.logs import start_logging

logger = logging.getLogger(__name__)


def serve(
    bundle: BundleOption = None,
    policy: PolicyOption = None,
    bundles: BundlesOption = None,
    instead_of: Annotated[
        str | None,
        typer.Option(metavar="ID", help="A live bundle that cannot be used. Ours stands in."),
    ] = None,
    shadow: Annotated[
        bool, typer.Option("--shadow", help="Run as a challenger, with its own state and topics.")
    ] = False,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
    partitions: PartitionsOption = None,
    metrics_port: MetricsPortOption = None,
    metrics_host: MetricsHostOption = "127.0.0.1",
    batch_size: Annotated[
        int, typer.Option(min=1, max=50_000, help="The most events in one transaction.")
    ] = 2_000,
    cache_accounts: Annotated[
        int, typer.Option(min=0, help="The most accounts in memory; the rest are read from Redis.")
    ] = 100_000,
    old_reservation_days: Annotated[
        int, typer.Option(min=1, help="A reservation counts as old after this many days.")
    ] = 5,
    session_seconds: Annotated[
        float, typer.Option(min=1, help="How long a silent worker keeps its partitions.")
    ] = 10,
) -> None:
    """Run a worker: events from Kafka in, decisions out. Start more for more throughput."""
    stop = stop_on_signals()
    start_logging()

    from paynopay_engine.bundle.registry import BundleRegistry
    from paynopay_engine.core import compile_kernels
    from paynopay_engine.servers.bundles import LoggedBundles
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.halts import Halts
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.kafka.publisher import KafkaPublisher
    from paynopay_engine.servers.kafka.topics import DEFAULT_PARTITIONS
    from paynopay_engine.servers.kafka.transactional_consumer import (
        KafkaTransactionalConsumer,
    )
    from paynopay_engine.servers.log import DeniedError, MissingTopicError
    from paynopay_engine.servers.redis import RedisStore
    from paynopay_engine.worker.committer import CommitThread
    from paynopay_engine.worker.endpoint import Endpoint
    from paynopay_engine.worker.heap import keep_memory_warm
    from paynopay_engine.worker.loop import Tuning, Worker
    from paynopay_engine.worker.metrics import Metrics
    from paynopay_engine.worker.service import Service, open_release_topics, with_stand_in
    from paynopay_engine.worker.shadow import Agreement, ShadowWorker

    first = chosen_bundle(bundle, policy)
    connection = Connection.of(kafka=kafka, redis=redis, name=name)
    if shadow:
        live_log = KafkaLog(connection.live).open(create=False)
        connection = connection.shadow
    elif connection.live != connection:
        raise PaynopayError(f"{name} is a shadow's name: add --shadow, or choose another")
    store, metrics = RedisStore(connection), Metrics(old_reservation_days)
    endpoint = Endpoint(metrics_host, metrics_port, metrics.registry)
    try:
        log = KafkaLog(connection).open(create=False, partitions=partitions)
    except MissingTopicError as missing:
        if any(map(store.checkpoint, range(partitions or DEFAULT_PARTITIONS))):
            raise PaynopayError(
                f"{missing} Redis holds state for {connection.name}, so it was deleted, or --kafka"
                " names another cluster: see docs/operations/runbook.md"
            ) from None
        log = KafkaLog(connection).open(create=True, partitions=partitions)
    log.open_output("charges")
    if not shadow:
        log.open_output("answers")
        try:
            log.open_replies()
        except DeniedError as denied:
            logger.warning("this worker will not reply to the API's retries or GETs: %s", denied)
    log.refuse_unsafe()
    compile_kernels()
    keep_memory_warm()

    tuning = Tuning(batch_size=batch_size, cache_accounts=cache_accounts)
    agreement = Agreement(live_log, metrics.registry) if shadow else None

    logged = LoggedBundles(log, BundleRegistry(bundles, first))
    find_bundle = with_stand_in(logged.find_and_share, instead_of, first)

    def new_worker(started: Started | None) -> Worker:
        halts = Halts(KafkaLog(connection))  # with clients of its own, as it has a thread
        if not shadow:
            threading.Thread(target=halts.keep_reading, args=[stop], daemon=True).start()
        consumer = KafkaTransactionalConsumer(log, session_seconds)
        kind = ShadowWorker if shadow else Worker
        parts = log, consumer, store, first, find_bundle, metrics, tuning
        worker = kind(*parts, started=started, committer=CommitThread(consumer, store), halts=halts)
        if agreement and isinstance(worker, ShadowWorker):
            worker.agreement = agreement
        return worker

    new_publisher = partial(KafkaPublisher, log, timeout_seconds=10)
    service = Service(log, store, first, logged, metrics, new_publisher, new_worker, stop)
    service.open_topics = partial(open_release_topics, log)
    endpoint.worker = service
    logger.info("serving %s; metrics at %s/metrics", connection.name, endpoint.url)
    service.run()
    logger.info("stopped")

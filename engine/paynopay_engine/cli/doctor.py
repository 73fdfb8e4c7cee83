from collections import Counter
from typing import Annotated

import typer

from paynopay_engine.cli.options import KafkaOption, NameOption, PartitionsOption, RedisOption


def doctor(
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
    partitions: PartitionsOption = None,
    session_seconds: Annotated[float, typer.Option(min=1, help="As given to `serve`.")] = 10,
) -> None:
    """Check Kafka and Redis against what workers need. It changes nothing."""
    from paynopay_engine.admin.doctor import Doctor
    from paynopay_engine.servers.connection import Connection

    checks = Doctor(Connection.of(kafka=kafka, redis=redis, name=name), partitions, session_seconds)
    counts = Counter[str]()
    for server, findings in {"Kafka": checks.kafka, "Redis": checks.redis}.items():
        for status, check, text in findings():
            counts[status] += 1
            shown = status.upper() if status == "fail" else status
            print(f"{shown:4}  {server} {check}: {text}", flush=True)
    print(f"Passed: {counts['ok']}. Warnings: {counts['warn']}. Failed: {counts['fail']}.")
    if counts["fail"]:
        raise typer.Exit(1)

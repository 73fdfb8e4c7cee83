"""`./run soak`."""

import logging
import os
import random
import shutil
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated

import typer

from ops.bench.workload import train
from ops.soak.audit import Audit
from ops.soak.failovers import FAILOVERS
from ops.soak.faults import API_FAULTS, FLUSHES, OUTAGES, WORKER_FAULTS
from ops.soak.harness import Harness, SoakFailed
from ops.soak.policy import POLICY
from ops.soak.scenario import Scenario, schedule
from ops.stack import Kafka, KafkaCluster, Redis, RedisWithSentinels
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import load_bundle, write_bundle
from paynopay_engine.terminal import note

_ACCOUNTS = 3_000
_PARTITIONS = 8


def _bundle(folder: Path) -> Path:
    trained = load_bundle(train(folder, "boosting")).model
    assert trained
    (folder / "bundle").mkdir()
    write_bundle(folder / "bundle", POLICY, (trained.manifest, trained.onnx))
    return folder / "bundle"


def _report(title: str, result: Audit) -> None:
    by_model = result.decided_by["model"]
    print(f"\n{title}{result.events:,} synthetic events; the model decided {by_model:,} items")
    print(f"{'':10}{'expected':>10}{'lost':>10}{'doubled':>10}{'different':>10}")
    for name, t in result.tallies.items():
        print(f"{name:10}{t.expected:10,}{t.lost:10,}{t.doubled:10,}{t.different:10,}")
    print(
        f"{len(result.bundle_ids)} bundles decided: {result.by_challengers:,} items as challengers,"
        f" and a halt returned {result.decided_by['halt']:,}"
    )
    print(f"{result.answered_again:,} answers came again, unchanged")
    print(
        f"No caller waited over {result.slowest_call_seconds:.1f} s, nor over"
        f" {result.slowest_after_seconds:.1f} s once the workers had caught up"
    )


def soak(
    events: Annotated[int, typer.Option(min=1, help="At least this many.")] = 1_000_000,
    faults: Annotated[int | None, typer.Option(min=0, show_default="two of each kind")] = None,
    rate: Annotated[int, typer.Option(min=100, help="The most events a second.")] = 5_000,
    seed: Annotated[int, typer.Option(help="Fixes the events and the order of faults.")] = 1,
    replicated: Annotated[
        bool, typer.Option("--replicated", help="Use three brokers, and Redis under Sentinel.")
    ] = False,
    move: Annotated[
        bool, typer.Option("--move", help="Move from 8 partitions to 16 half-way.")
    ] = False,
) -> None:
    """Break real workers, Kafka and Redis under load, then compare with a run without faults."""
    for variable in [name for name in os.environ if name.startswith("PAYNOPAY_")]:
        if variable != "PAYNOPAY_CACHE":
            del os.environ[variable]  # settings for a real deployment must not reach our workers
    logging.getLogger("kafka").disabled = True  # our own clients complain at each restart
    folder, began = Path(tempfile.mkdtemp(prefix="paynopay-soak-")), time.monotonic()
    note(f"Logs and data are in {folder}, and are kept if it fails")
    note("Training a model")
    bundle, scenario = _bundle(folder), Scenario(events, rate, _ACCOUNTS, seed)
    kinds = (*WORKER_FAULTS, *API_FAULTS, *FLUSHES, *(FAILOVERS if replicated else OUTAGES))
    order = schedule(kinds, 2 * len(kinds) if faults is None else faults, random.Random(seed))
    kafka = KafkaCluster(folder / "kafka") if replicated else Kafka(folder / "kafka")
    redis = RedisWithSentinels(folder / "redis") if replicated else Redis(folder / "redis")
    with kafka, redis:
        harness = Harness(folder, kafka, redis, bundle, _PARTITIONS)
        if move:
            before, after = scenario.run_with_move(harness, order)
            results = {"Before the move: ": before, "After the move: ": after}
        else:
            results = {"": scenario.run(harness, order)}
    for title, result in results.items():
        _report(title, result)
    print(f"\n{len(order)} faults, seed {seed}, {time.monotonic() - began:.0f} s")
    if any(result.wrong for result in results.values()):
        raise SoakFailed("the workers' results are not those of a run without faults")
    shutil.rmtree(folder)


def main() -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(soak)
    try:
        app(prog_name="./run soak")
    except (PaynopayError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

"""`./run soak`."""

import logging
import os
import random
import shutil
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated

import typer

from ops.bench.workload import train
from ops.soak.audit import Audit, audit
from ops.soak.faults import FAULTS, Fault
from ops.soak.harness import Harness, SoakFailed
from ops.soak.traffic import traffic
from ops.stack import Kafka, Redis
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.bundle.files import load_bundle
from paynopay_engine.terminal import note

_ACCOUNTS = 3_000
_PARTITIONS = 6


def _schedule(count: int, rng: random.Random) -> list[Fault]:
    """Order the faults so that every kind comes once before any comes again."""
    faults: list[Fault] = []
    while len(faults) < count:
        faults += rng.sample(FAULTS, len(FAULTS))
    return faults[:count]


def _run(folder: Path, events: int, faults: int, rate: int, seed: int) -> Audit:
    note("Training a model")
    bundle, rng = train(folder, "boosting"), random.Random(seed)
    with ExitStack() as running:
        kafka = running.enter_context(Kafka(folder / "kafka"))
        server = running.enter_context(Redis(folder / "redis"))
        harness = running.enter_context(
            closing(Harness(folder, kafka, server, bundle, _PARTITIONS))
        )
        load = harness.begin(traffic(seed, _ACCOUNTS), rate)

        def send_until(total: int) -> None:
            while (before := load.sent) < total:
                harness.until("the load to go on", lambda: load.sent > before)

        for number, fault in enumerate(_schedule(faults, rng), 1):
            send_until(events * number // (faults + 1))
            name = fault.__name__.replace("_", " ")
            print(f"{number:3}  at {load.sent:9,}  {name}: ", end="", flush=True)
            print(fault(harness, rng), flush=True)
        send_until(events)
        harness.finish()
        note("Comparing with a run without faults")
        result = audit(harness.log, harness.store, load_bundle(bundle))
        if result.events < load.sent:
            raise SoakFailed(f"{load.sent:,} events were sent, and Kafka holds {result.events:,}")
        return result


def soak(
    events: Annotated[int, typer.Option(min=1, help="At least this many.")] = 1_000_000,
    faults: Annotated[int, typer.Option(min=0)] = 2 * len(FAULTS),
    rate: Annotated[int, typer.Option(min=100, help="The most events a second.")] = 5_000,
    seed: Annotated[int, typer.Option(help="Fixes the events and the order of faults.")] = 1,
) -> None:
    """Break real workers, Kafka and Redis under load, then compare with a run without faults."""
    for variable in [name for name in os.environ if name.startswith("PAYNOPAY_")]:
        if variable != "PAYNOPAY_CACHE":
            del os.environ[variable]  # settings for a real deployment must not reach our workers
    logging.getLogger("kafka").disabled = True  # our own clients complain at each restart
    folder, began = Path(tempfile.mkdtemp(prefix="paynopay-soak-")), time.monotonic()
    note(f"Logs and data are in {folder}, and are kept if it fails")
    result = _run(folder, events, faults, rate, seed)
    print(
        f"\n{result.events:,} synthetic events, {faults} faults, seed {seed},"
        f" {time.monotonic() - began:.0f} s; the model decided {result.decided_by['model']:,} items"
    )
    print(f"{'':10}{'expected':>10}{'lost':>10}{'doubled':>10}{'different':>10}")
    for name, t in result.tallies.items():
        print(f"{name:10}{t.expected:10,}{t.lost:10,}{t.doubled:10,}{t.different:10,}")
    if result.wrong:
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

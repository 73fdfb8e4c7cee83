"""`./run bench`."""

import json
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from ops.bench.trial import Trial, cpu_seconds
from ops.bench.workload import Workload, train
from ops.stack import Kafka, Redis
from paynopay_contracts.decisions import parse_decision
from paynopay_engine.stream.log import messages_of
from paynopay_engine.terminal import note

_ACCOUNTS = 50_000


def _cost_us(trial: Trial, command: list[object], workload: Workload, events: int) -> float:
    """CPU microseconds for each decision, the last checkpoint included."""
    drain = trial.backlog(workload.events(events, _ACCOUNTS))
    with trial.running(command) as process:
        before = cpu_seconds(process)
        drain()
        time.sleep(2)
        spent = cpu_seconds(process) - before
    by = Counter(parse_decision(m[2]).decided_by for _, m in messages_of(trial.log, "decisions"))
    if by.total() != events or by["model"] < 0.95 * events:
        raise RuntimeError(f"{events} requests were meant for the model, and gave {dict(by)}")
    return spent / events * 1e6


def bench(
    repeats: Annotated[int, typer.Option(min=1)] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Compare paynopay with a script that takes one event at a time, on real Kafka and Redis."""
    with tempfile.TemporaryDirectory(prefix="paynopay-bench-") as scratch:
        folder = Path(scratch)
        bundle, workload = train(folder, "boosting"), Workload.make()
        serve = [Path(sys.executable).with_name("paynopay"), "serve", "--bundle", bundle]
        script = [sys.executable, "-m", "ops.bench.one_at_a_time", bundle]
        ours, theirs = [], []
        with Kafka(folder / "kafka") as kafka, Redis(folder / "redis") as store:
            for _ in range(repeats):
                trial = Trial(kafka, store, folder)
                trial.store_checkpoints(workload.accounts(_ACCOUNTS))
                ours.append(_cost_us(trial, serve, workload, 200_000))
                trial = Trial(kafka, store, folder)
                trial.store_keys(workload.accounts(_ACCOUNTS))
                theirs.append(_cost_us(trial, script, workload, 30_000))
                note(f"paynopay {ours[-1]:.1f} µs, one at a time {theirs[-1]:.1f} µs")
    figures = {
        "paynopay_us": median(ours),
        "one_at_a_time_us": median(theirs),
        "vs_one_at_a_time": median(theirs) / median(ours),
    }
    lines = (f"{name:<20}{value:8.1f}" for name, value in figures.items())
    print(json.dumps(figures) if as_json else "\n".join(lines))


typer.run(bench)

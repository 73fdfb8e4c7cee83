"""The measurements that need no server."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from ops.bench.harness import Figures
from ops.bench.workload import Workload
from paynopay_engine.bundle.files import load_bundle
from paynopay_engine.model.scoring import Graph
from paynopay_engine.worker.embedded import Embedded


def onnxruntime_alone(folder: Path, workload: Workload) -> Figures:
    """Time the bare onnxruntime call, on a full batch of the workload's own rows."""
    scored = workload.decided(folder).scored
    model, features = scored[0].model, np.concatenate([one.features for one in scored])
    graph, rows = Graph(model.onnx), model.columns.select(features)
    graph.run(rows)
    started, calls = time.process_time(), 0
    while time.process_time() - started < 0.5:
        graph.run(rows)
        calls += 1
    return {"us": (time.process_time() - started) / calls / len(rows) * 1e6}


def burst(folder: Path, workload: Workload) -> Figures:
    """The cost of an item in a burst of 40,000 on one account, against one of 5,000."""

    def cost(items: int) -> float:
        embedded = Embedded(load_bundle(folder))
        for account_id, event in workload.events(items, 1):
            embedded.log.send(account_id, event)
        started = time.process_time()
        embedded.drain()
        return (time.process_time() - started) / items

    return {"ratio": cost(40_000) / cost(5_000)}


def berka(data: Path, folder: Path) -> Figures:
    """Wall seconds for each command, at floor 15000."""
    log, bundle = folder / "berka.jsonl", folder / "berka-bundle"
    commands: dict[str, list[object]] = {
        "import": [
            data / "trans_partial.asc.xz",
            "--mapping",
            "berka",
            "--floor",
            15000,
            "-o",
            log,
        ],
        "train": [log, "--test-from", "1998-01-01", "--policy", data / "policy.toml", "-o", bundle],
        "backtest": [log, "--from", "1998-01-01", "--to", "1998-12-31", "--bundle", bundle],
    }
    commands["backtest"] += ["-o", folder / "berka-backtest"]
    seconds = {}
    for command, arguments in commands.items():
        started = time.perf_counter()
        program = Path(sys.executable).with_name("paynopay")
        subprocess.run([program, command, *map(str, arguments)], check=True, stdout=sys.stderr)
        seconds[f"{command}_s"] = time.perf_counter() - started
    return seconds

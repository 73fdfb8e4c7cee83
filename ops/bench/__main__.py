"""`./run bench`."""

import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated

import typer

from ops.bench import offline
from ops.bench.harness import Figures, Harness
from ops.bench.peer_environment import peer_python
from ops.bench.workload import Workload, train
from ops.stack import Kafka, Redis
from paynopay_engine.terminal import note

Measures = dict[str, Callable[[], Figures]]


def _medians(measures: Measures, repeats: int) -> Figures:
    """Take each measure's median, in turns, so that a slow spell of the machine falls on all."""
    taken: dict[str, list[float]] = defaultdict(list)
    for _ in range(repeats):
        for name, measure in measures.items():
            figures = measure()
            note(f"{name}: {', '.join(f'{key} {value:,.2f}' for key, value in figures.items())}")
            for key, value in figures.items():
                taken[f"{name}.{key}"].append(value)
    return {key: median(values) for key, values in taken.items()}


def _main_measures(harness: Harness, bundle: Path, quick: bool) -> Measures:
    singly = 8_000 if quick else 20_000
    measures: Measures = {
        "paynopay": partial(harness.paynopay, bundle, 200_000),
        "peer_redis": partial(harness.peer, bundle, "redis", singly),
        "peer_own_store": partial(harness.peer, bundle, "own", singly),
        "bare_loop": partial(harness.bare_loop, 400_000),
        "onnxruntime": partial(offline.onnxruntime_alone, bundle, harness.workload),
        "one_at_a_time": partial(harness.one_at_a_time, bundle, singly * 3 // 4),
        "latency": partial(harness.latency, bundle, 10),
        "bare_latency": partial(harness.latency, None, 10),
    }
    if not quick:
        measures |= {
            "mixed": partial(harness.paynopay, bundle, 30_000, 9),
            "mixed_peer_redis": partial(harness.peer, bundle, "redis", 3_000, 9),
            "mixed_peer_own_store": partial(harness.peer, bundle, "own", 3_000, 9),
            "million": partial(harness.paynopay, bundle, 200_000, 0, 1_000_000),
        }
    return measures


def _further_measures(harness: Harness, bundle: Path) -> Measures:
    def other_model(family: str, requests: int) -> Figures:
        other = train(harness.folder, family)
        alone = offline.onnxruntime_alone(other, harness.workload)["us"]
        return {"us": harness.paynopay(other, requests)["us"], "onnxruntime_us": alone}

    def drivers(family: str) -> Figures:
        """Take turns with and without them, as the machine's speed drifts."""
        pair = [train(harness.folder, family, drivers=on) for on in (False, True)]
        turns = [[harness.paynopay(one, 100_000)["us"] for one in pair] for _ in range(5)]
        ratios = [on / off for off, on in turns]
        return {"ratio": median(ratios), "least": min(ratios), "most": max(ratios)}

    measures: Measures = {
        **{f"drivers_{name}": partial(drivers, name) for name in ("boosting", "forest", "mlp")},
        "mlp": partial(other_model, "mlp", 200_000),
        "forest": partial(other_model, "forest", 200_000),
        "forest_500": partial(other_model, "forest-500", 50_000),
        "two_workers": partial(harness.two_workers, bundle, 200_000),
        "burst": partial(offline.burst, bundle, harness.workload),
    }
    if data := os.environ.get("PAYNOPAY_DATA"):
        measures["berka"] = partial(offline.berka, Path(data) / "berka", harness.folder)
    return measures


def _ratios(f: Figures) -> Figures:
    ours, scoring = f["paynopay.us"], f["onnxruntime.us"]
    ratios = {
        "vs_peer": min(f["peer_redis.us"], f["peer_own_store.us"]) / ours,
        "vs_floor": ours / (f["bare_loop.us"] + scoring),
        "p99_vs_floor": f["latency.p99_ms"] / f["bare_latency.p99_ms"],
        "vs_one_at_a_time": f["one_at_a_time.us"] / ours,
        "redis_bytes_per_account": f["paynopay.redis_bytes"],
    }
    if "mixed.us" in f:
        peer = min(f["mixed_peer_redis.us"], f["mixed_peer_own_store.us"])
        ratios |= {
            "mixed_vs_peer": peer / f["mixed.us"],
            "mixed_vs_floor": f["mixed.us"] / (10 * f["bare_loop.us"] + scoring),
            "million_vs_50000": f["million.us"] / ours,
            "two_workers_vs_one": f["two_workers.per_second"] / f["paynopay.per_second"],
        }
    return ratios


def bench(
    quick: Annotated[
        bool, typer.Option("--quick", help="The main ratios alone, once each.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure paynopay against a peer and a floor, on real Kafka and Redis."""
    with tempfile.TemporaryDirectory(prefix="paynopay-bench-") as scratch:
        folder = Path(scratch)
        peer, bundle = peer_python(folder / "peer"), train(folder, "boosting")
        with Kafka(folder / "kafka") as kafka, Redis(folder / "redis") as store:
            harness = Harness(kafka, store, folder, Workload.make(), peer)
            harness.latency(None, 5)  # the broker is slow until Java has compiled its hot paths
            figures = _medians(_main_measures(harness, bundle, quick), 1 if quick else 3)
            figures |= {} if quick else _medians(_further_measures(harness, bundle), 1)
    figures = {key: round(value, 3) for key, value in (_ratios(figures) | figures).items()}
    lines = (f"{key:<34}{value:12,.2f}" for key, value in figures.items())
    print(json.dumps(figures, indent=2) if as_json else "\n".join(lines))


if __name__ == "__main__":
    typer.run(bench)

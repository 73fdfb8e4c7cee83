"""`./run bench`."""

import json
import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Annotated, Literal

import typer

from ops.bench import offline
from ops.bench.clearing import clearing
from ops.bench.connector import connector
from ops.bench.harness import HTTP_RATE, Figures, Harness
from ops.bench.history import Logs
from ops.bench.source_messages import Format
from ops.bench.workload import Workload, train, without_features
from ops.stack import Kafka, Redis, SchemaRegistry
from paynopay_engine.terminal import note

Measures = dict[str, Callable[[], Figures]]

_SECONDS = 10


def _rounds(measures: Measures, repeats: int) -> list[Figures]:
    """Take the measures in turns, so that a slow spell of the machine falls on all."""
    rounds: list[Figures] = [{} for _ in range(repeats)]
    for taken in rounds:
        for name, measure in measures.items():
            figures = measure()
            note(f"{name}: {', '.join(f'{key} {value:,.2f}' for key, value in figures.items())}")
            taken |= {f"{name}.{key}": value for key, value in figures.items()}
    return rounds


def _cpu_measures(harness: Harness, bundle: Path, quick: bool) -> Measures:
    measures: Measures = {
        "mixed": partial(harness.paynopay, bundle, 60_000, 9),
        "streams_mixed": partial(harness.streams, bundle, 30_000, 9),
        "bare_loop": partial(harness.bare_loop, 400_000),
        "onnxruntime": partial(offline.onnxruntime_alone, bundle, harness.workload),
    }
    if not quick:
        measures |= {
            "quix_mixed": partial(harness.quix, train(harness.folder, "boosting"), 3_000, 9),
            "paynopay": partial(harness.paynopay, bundle, 200_000),
        }
    return measures


def _scale_measures(harness: Harness, bundle: Path) -> Measures:
    return {
        "mixed": partial(harness.paynopay, bundle, 60_000, 9),
        "small_cache": partial(harness.paynopay, bundle, 30_000, 9, cached=10_000),
        "million": partial(harness.paynopay, bundle, 30_000, 9, 1_000_000),
        "takeover": partial(harness.takeover, bundle),
    }


def _latency_measures(harness: Harness, bundle: Path) -> Measures:
    return {
        "copying": partial(harness.copying_latency, _SECONDS),
        "answers": partial(harness.latency, bundle, "answers", _SECONDS),
        "transactional_copying": partial(harness.bare_latency, _SECONDS),
        "decisions": partial(harness.latency, bundle, "decisions", _SECONDS),
        "streams": partial(harness.streams_latency, _SECONDS),
    }


def _api_measures(harness: Harness, bundle: Path, quick: bool) -> Measures:
    measures: Measures = {
        "copying_at_300": partial(harness.copying_latency, _SECONDS, HTTP_RATE),
        "http": partial(harness.http_latency, bundle, _SECONDS),
    }
    if not quick:
        measures |= {
            "stall": partial(harness.stall, bundle),
            "of_3000": partial(harness.retries, bundle, 3_000),
            "of_million": partial(harness.retries, bundle, 1_000_000),
        }
    return measures


def _connector_measures(harness: Harness) -> Measures:
    def catch_up(form: Format) -> Figures:
        with harness.trial() as trial, SchemaRegistry(harness.folder / trial.name) as registry:
            return connector(trial, harness.folder, 1_000_000, form, registry.url)

    return {
        "connector": partial(catch_up, "json"),
        "connector_avro": partial(catch_up, "avro"),
        "connector_debezium": partial(catch_up, "debezium"),
        "bare_loop": partial(harness.bare_loop, 400_000),
    }


def _history_measures(logs: Logs) -> Measures:
    return {command: partial(logs.further_event, command) for command in ("backtest", "rows")}


def _file_measures(folder: Path) -> Measures:
    return {
        f"{scheme}_{entries}": partial(clearing, folder, scheme, entries)
        for entries in (100_000, 1_000_000)
        for scheme in ("nacha", "sepa")
    }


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
        "lean": partial(harness.paynopay, without_features(bundle), 200_000),
        **{f"drivers_{name}": partial(drivers, name) for name in ("boosting", "forest", "mlp")},
        "mlp": partial(other_model, "mlp", 200_000),
        "forest": partial(other_model, "forest", 200_000),
        "forest_500": partial(other_model, "forest-500", 50_000),
        "burst": partial(offline.burst, bundle, harness.workload),
    }
    if data := os.environ.get("PAYNOPAY_DATA"):
        measures["berka"] = partial(offline.berka, Path(data) / "berka", harness.folder)
    return measures


_RATIOS: dict[str, Callable[[Figures], float]] = {
    "streams_vs_mixed": lambda f: f["streams_mixed.us"] / f["mixed.us"],
    "quix_vs_mixed": lambda f: f["quix_mixed.us"] / f["mixed.us"],
    "mixed_vs_floor": lambda f: f["mixed.us"] / (10 * f["bare_loop.us"] + f["onnxruntime.us"]),
    "vs_floor": lambda f: f["paynopay.us"] / (f["bare_loop.us"] + f["onnxruntime.us"]),
    "answers_p50_over_copying_ms": lambda f: f["answers.p50_ms"] - f["copying.p50_ms"],
    "answers_p99_vs_copying": lambda f: f["answers.p99_ms"] / f["copying.p99_ms"],
    "http_p99_vs_copying": lambda f: f["http.p99_ms"] / f["copying_at_300.p99_ms"],
    "retry_million_vs_3000": lambda f: f["of_million.retry_p50_ms"] / f["of_3000.retry_p50_ms"],
    "p50_vs_floor": lambda f: f["decisions.p50_ms"] / f["transactional_copying.p50_ms"],
    "p99_vs_floor": lambda f: f["decisions.p99_ms"] / f["transactional_copying.p99_ms"],
    "connector_vs_floor": lambda f: f["connector.us"] / f["bare_loop.us"],
    "connector_memory_growth": lambda f: f["connector.most_mb"] / f["connector.first_fifth_mb"],
    "small_cache_vs_mixed": lambda f: f["small_cache.us"] / f["mixed.us"],
    "million_vs_mixed": lambda f: f["million.us"] / f["mixed.us"],
    "backtest_vs_earlier": lambda f: f["backtest.parquet_us"] / f["backtest.earlier_us"],
    "rows_vs_earlier": lambda f: f["rows.parquet_us"] / f["rows.earlier_us"],
    "redis_bytes_per_account": lambda f: f["mixed.redis_bytes"],
}


def _summary(rounds: list[Figures], once: Figures) -> Figures:
    """Give each figure's median, and each ratio's with its range over the rounds."""
    summary: Figures = {}
    for name, ratio in _RATIOS.items():
        with suppress(KeyError):  # its measures were not asked for
            each = [ratio(taken | once) for taken in rounds]
            summary |= {name: median(each), f"{name}.least": min(each), f"{name}.most": max(each)}
    return summary | {key: median(taken[key] for taken in rounds) for key in rounds[0]} | once


def _on_servers(
    folder: Path, only: str | None, quick: bool, repeats: int
) -> tuple[list[Figures], Figures]:
    """Give the rounds, and the figures that are taken once."""
    measures = Measures()
    with Kafka(folder / "kafka") as kafka, Redis(folder / "redis") as store:
        harness = Harness(kafka, store, folder, Workload.make())
        if only != "connector":
            bundle = train(folder, "boosting", drivers=True)
        if only in (None, "latency"):
            measures |= _latency_measures(harness, bundle)
        if only in (None, "api"):
            measures |= _api_measures(harness, bundle, quick)
        if only in (None, "cpu"):
            measures |= _cpu_measures(harness, bundle, quick)
        if only == "scale" or not (only or quick):
            measures |= _scale_measures(harness, bundle)
        if only == "connector" or not (only or quick):
            measures |= _connector_measures(harness)
        # The broker is slow until Java has compiled its hot paths.
        harness.copying_latency(2 * _SECONDS)
        harness.bare_latency(2 * _SECONDS)
        if only in (None, "latency", "api"):  # a worker's commits take paths of their own
            harness.latency(bundle, "answers", 4 * _SECONDS)
        taken = _rounds(measures, repeats)
        (once,) = _rounds({} if quick or only else _further_measures(harness, bundle), 1)
    return taken, once


def bench(
    quick: Annotated[
        bool, typer.Option("--quick", help="The main ratios alone, once each.")
    ] = False,
    only: Annotated[
        Literal["latency", "api", "cpu", "scale", "connector", "history", "files"] | None,
        typer.Option(help="The rounds of one part alone. Only this runs the last two."),
    ] = None,
    rounds: Annotated[int, typer.Option(min=1, help="Of the main ratios.")] = 3,
    as_json: Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")] = False,
) -> None:
    """Measure paynopay against peers and floors, on real Kafka and Redis."""
    with tempfile.TemporaryDirectory(prefix="paynopay-bench-") as scratch:
        repeats = 1 if quick else rounds
        if only == "history":
            taken, once = _rounds(_history_measures(Logs(Path(scratch))), repeats), Figures()
        elif only == "files":
            taken, once = _rounds(_file_measures(Path(scratch)), repeats), Figures()
        else:
            taken, once = _on_servers(Path(scratch), only, quick, repeats)
    figures = {key: round(value, 3) for key, value in _summary(taken, once).items()}
    lines = (f"{key:<40}{value:12,.2f}" for key, value in figures.items())
    print(json.dumps(figures, indent=2) if as_json else "\n".join(lines))


if __name__ == "__main__":
    typer.run(bench)

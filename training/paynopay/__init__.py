"""paynopay from Python: training rows, a bundle from your own model, decisions and backtests.

The manual's page is docs/guides/python.md. Bad input raises `PaynopayError`, and a file that
cannot be opened `OSError`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import date
from importlib import import_module
from itertools import chain
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from time import time
from typing import TYPE_CHECKING, Any, TypeAlias

import msgspec
import numpy as np

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision, Reject
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Event
from paynopay_contracts.manifest import HORIZON
from paynopay_engine.batching import in_batches
from paynopay_engine.bundle.files import load_bundle, load_rules_only
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Engine, PartitionState, read_records
from paynopay_engine.servers.file import without_starts

# The training libraries take seconds to load, and `decide` needs none of them.
if TYPE_CHECKING:
    import pandas as pd
    import polars as pl
    from sklearn.base import BaseEstimator

    from paynopay_training.backtest.summary import Summary
    from paynopay_training.train.metrics import Metrics

    Log: TypeAlias = str | PathLike[str] | pl.DataFrame | pd.DataFrame

__all__ = [
    "Decision",
    "Metrics",
    "PaynopayError",
    "Reject",
    "Summary",
    "backtest",
    "decide",
    "input_names",
    "rows",
    "train",
]

File = str | PathLike[str]
Day = date | str  # such as "2025-01-31"
Names = str | Sequence[str]

_ON_DEMAND = {"Metrics": "train.metrics", "Summary": "backtest.summary"}


def __getattr__(name: str) -> object:
    if name not in _ON_DEMAND:
        raise AttributeError(f"module 'paynopay' has no attribute {name!r}")
    return getattr(import_module(f"paynopay_training.{_ON_DEMAND[name]}"), name)


def rows(
    log: Log,
    *,
    test_from: Day | None = None,
    policy: File | None = None,
    use: Names = (),
    horizon: int = HORIZON,
    processes: int = 1,
) -> pl.DataFrame:
    """Give a row for each uncovered item, with its label and the inputs that `train` would use."""
    import polars as pl

    from paynopay_training.items.crew import Machines
    from paynopay_training.train.table import training_table

    day = None if test_from is None else _day(test_from)
    with (
        _on_disk(log) as path,
        training_table(
            path,
            test_from=day,
            policy=_path(policy),
            horizon=horizon,
            use=_names(use),
            machines=Machines(processes),
        ) as table,
    ):
        return pl.concat(table.stretches(), rechunk=True)


def input_names(table: pl.DataFrame) -> list[str]:
    """Name the columns of `rows` that a model may take."""
    from paynopay_training.train.table import ABOUT_THE_ITEM

    return [name for name in table.columns if name not in ABOUT_THE_ITEM]


def train(
    log: Log,
    output: File,
    *,
    test_from: Day,
    model: BaseEstimator | File | None = None,
    inputs: Sequence[str] | None = None,
    policy: File | None = None,
    use: Names = (),
    by: Names = (),
    horizon: int = HORIZON,
    decisions: File | None = None,
    raise_line: bool = True,
    max_rows: int | None = None,
    processes: int = 1,
    cluster: str | None = None,
) -> Metrics:
    """Write a bundle with its report, as `paynopay train` does, and give its figures.

    `model` is a family's name, a classifier of scikit-learn, LightGBM, XGBoost or CatBoost, or an
    .onnx file. For your own, `inputs` names the columns that it takes, in order.
    """
    from paynopay_training.items.crew import Machines
    from paynopay_training.train import train_bundle
    from paynopay_training.train.options import MAX_ROWS
    from paynopay_training.train.own_model import OwnModel

    family: str | OwnModel | None
    if model is None or (isinstance(model, str) and not model.lower().endswith(".onnx")):
        if inputs is not None:
            raise PaynopayError("`inputs` goes with your own estimator or .onnx file")
        family = model
    else:
        family = OwnModel(Path(model) if isinstance(model, str | PathLike) else model, inputs)
    with _on_disk(log, Path(output).parent) as path:
        return train_bundle(
            path,
            Path(output),
            test_from=_day(test_from),
            family=family,
            policy=_path(policy),
            horizon=horizon,
            decisions=_path(decisions),
            use=_names(use),
            by=_names(by),
            raise_line=raise_line,
            max_rows=max_rows or MAX_ROWS,
            machines=Machines(processes, cluster),
        )


def decide(
    events: Iterable[Mapping[str, object] | Event | str | bytes] | pl.DataFrame | pd.DataFrame,
    bundle: File,
    *,
    on_reject: Callable[[Reject], object] | None = None,
    on_charge: Callable[[Charge], object] = lambda _: None,
) -> list[Decision]:
    """Decide events in order, on accounts that begin empty, by a bundle or a .toml policy.

    An event is a dictionary, a line of JSON or a DataFrame's row. One that is rejected raises,
    unless `on_reject` is there to hear of it. `on_charge` hears how each pending fee ends.
    """
    path = Path(bundle)
    loaded = load_rules_only(path) if _is_policy(path) else load_bundle(path)
    engine, now, made = Engine(PartitionState(), loaded, BundleRegistry(None, loaded)), time(), []
    lines = ((place, now, line) for place, line in enumerate(_lines(events)) if line.strip())
    records = chain.from_iterable(map(read_records, in_batches(lines)))
    for result in map(engine.process, in_batches(without_starts(records))):
        for reject in result.rejects:
            if not on_reject:
                raise PaynopayError(f"event {reject.source_offset} was rejected: {reject.detail}")
            on_reject(reject)
        made += result.decisions
        for charge in result.charges:
            on_charge(charge)
    return made


def backtest(
    log: Log,
    candidates: File | Sequence[File],
    output: File,
    *,
    first: Day,
    last: Day,
    by: Names = (),
    processes: int = 1,
    cluster: str | None = None,
) -> Summary:
    """Backtest bundles or .toml policies, as `paynopay backtest` does, and give its figures.

    With more than one process, a script needs `if __name__ == "__main__":`.
    """
    from paynopay_training.backtest.plan import Plan
    from paynopay_training.backtest.run import run_backtest
    from paynopay_training.items.crew import Machines
    from paynopay_training.items.sources import LogFile

    paths = list(map(Path, [candidates] if isinstance(candidates, str | PathLike) else candidates))
    bundles = tuple(path for path in paths if not _is_policy(path))
    plan = Plan(_day(first), _day(last), bundles, tuple(filter(_is_policy, paths)), _names(by))
    with _on_disk(log, Path(output).parent) as path:
        return run_backtest(LogFile(path), plan, Path(output), Machines(processes, cluster))


@contextmanager
def _on_disk(log: Log, beside: Path | None = None) -> Iterator[Path]:
    if isinstance(log, str | PathLike):
        yield Path(log)
        return
    from paynopay_training.data.frames import as_table

    with TemporaryDirectory(
        prefix=".", dir=beside if beside and beside.is_dir() else None
    ) as folder:
        as_table(log).write_parquet(path := Path(folder, "DataFrame.parquet"), compression="lz4")
        yield path


def _day(day: Day) -> date:
    try:
        return (
            date.fromisoformat(day) if isinstance(day, str) else date(day.year, day.month, day.day)
        )
    except ValueError:
        raise PaynopayError(f"{day!r} is not a date written like 2025-01-31") from None


def _path(file: File | None) -> Path | None:
    return None if file is None else Path(file)


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


def _is_policy(path: Path) -> bool:
    return path.suffix.lower() == ".toml"


def _lines(events: Any) -> Iterable[bytes]:
    if not hasattr(events, "columns"):
        return map(_line, events)
    from paynopay_engine.parquet.columns import lines_of, standardised
    from paynopay_training.data.frames import as_table

    table = standardised(as_table(events), "the DataFrame")
    return chain.from_iterable(map(lines_of, table.iter_slices()))


def _line(event: Mapping[str, object] | Event | str | bytes) -> bytes:
    if isinstance(event, str | bytes):
        return event.encode() if isinstance(event, str) else event
    return msgspec.json.encode(event, enc_hook=_plain)


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise PaynopayError(f"an event holds a {type(value).__name__}, which is no value of JSON's")

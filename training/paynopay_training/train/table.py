"""Training rows as a table, for a modeller's own tools."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import partial
from pathlib import Path

import polars as pl

from paynopay_contracts.manifest import HORIZON, Feature
from paynopay_engine.bundle.policy_file import parse_policy
from paynopay_engine.diagnostics.toml import read_text
from paynopay_engine.model.columns import Columns
from paynopay_engine.outputs import whole_file
from paynopay_training.items.crew import HERE, Crew, Machines
from paynopay_training.items.labels import Window
from paynopay_training.items.merging import merged
from paynopay_training.items.saved import save
from paynopay_training.items.table import HAS_OUTCOME, UNCOVERED, Items, Part
from paynopay_training.reports.spreadsheet import write_tables
from paynopay_training.train.history import History, read_history
from paynopay_training.train.inputs import Inputs
from paynopay_training.train.options import MAX_ROWS
from paynopay_training.train.preparation import named_attributes
from paynopay_training.train.split import split_by_time

TABLE_FILE = "rows.parquet"  # in a folder of saved rows
ABOUT_THE_ITEM = (
    *("account_id", "item_id", "item_presentment", "item_increment", "date", "window_end"),
    *("added_overdraft_minor", "period", "label", "cured"),
)

_LINE = "_line"  # of the item in the log


@dataclass(frozen=True)
class TrainingTable:
    """A row for each uncovered item: `ABOUT_THE_ITEM`, and then the model's inputs."""

    history: History
    files: list[Path]  # by part

    def count(self) -> tuple[int, int]:
        """Count the rows, and those with an outcome."""
        counts = pl.scan_parquet(self.files, glob=False).select(pl.len(), pl.count("cured"))
        return counts.collect().row(0)

    def stretches(self) -> Iterator[pl.DataFrame]:
        """Yield the rows in the log's order, many at a time."""
        tables = merged(self.files, [_LINE], self.history.whole.crew.new_folder())
        return (table.drop(_LINE) for table in tables)

    def write(self, path: Path) -> None:
        if path.suffix.lower() == ".csv":
            write_tables(path, self.stretches())
            return
        # polars cannot add to a file.
        folder, pieces = self.history.whole.crew.new_folder(), list[Path]()
        for table in self.stretches():
            pieces.append(folder / str(len(pieces)))
            table.write_parquet(pieces[-1], compression="lz4")
        with whole_file(path) as file:
            pl.scan_parquet(pieces, glob=False).sink_parquet(file, row_group_size=100_000)

    def save(self, folder: Path) -> None:
        """Write the table with all that `train` and `backtest` need in place of the log."""
        self.write(folder / TABLE_FILE)
        save(self.history.whole, self.history.terms, folder)


@contextmanager
def training_table(
    log: Path,
    *,
    test_from: date | None = None,
    policy: Path | None = None,
    horizon: int = HORIZON,
    use: Sequence[str] = (),
    beside: Path | None = None,
    machines: Machines = HERE,
    to_save: bool = False,
) -> Iterator[TrainingTable]:
    """The periods and the inputs are chosen as `train` does it: for a large log, on a sample."""
    compiled = parse_policy(read_text(policy), policy) if policy else None
    with read_history(log, compiled, horizon, beside, machines, MAX_ROWS, to_save) as history:
        training, period = history.rows, pl.lit(None, pl.String)
        if test_from:
            split = split_by_time(history, test_from)
            training, period = split.training, split.period
        inputs = Inputs.of(history.rows, training, named_attributes(compiled, use))
        past, ages = history.whole, history.rows.attribute_max_age_days
        layout = _Layout(history.window, past.last_day, ages, period, inputs.features)
        yield TrainingTable(history, past.each("Making the rows", partial(layout.write, past.crew)))


@dataclass(frozen=True)
class _Layout:
    window: Window
    last_day: int
    attribute_max_age_days: Mapping[str, int]
    period: pl.Expr
    features: list[Feature]

    def write(self, crew: Crew, part: Part) -> Path:
        frame = self.window.label(part.items().filter(UNCOVERED), self.last_day)
        rows, columns = Items(frame, self.attribute_max_age_days), Columns(self.features)
        about = frame.select(
            pl.col("line").alias(_LINE),
            *("account_id", "item_id", pl.col("presentment").alias("item_presentment")),
            item_increment="increment",
            date=pl.col("day").cast(pl.Date),
            window_end=pl.col("window_end").cast(pl.Date),
            added_overdraft_minor="overdraft_minor",
            period=self.period,
            label="label",
            cured=pl.when(HAS_OUTCOME).then(pl.Series(rows.cured)),
        )
        schema = dict.fromkeys(columns.selected, pl.Float32)
        table = about.hstack(pl.DataFrame(rows.matrix(columns), schema, orient="row"))
        table.write_parquet(path := crew.new_folder() / TABLE_FILE, compression="lz4")
        return path

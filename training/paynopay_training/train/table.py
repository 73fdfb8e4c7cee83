"""Training rows as a table, for a modeller's own tools."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from paynopay_contracts.manifest import HORIZON
from paynopay_engine.bundle.policy_file import parse_policy
from paynopay_engine.diagnostics.toml import read_text
from paynopay_training.items.crew import HERE, Machines
from paynopay_training.items.table import HAS_OUTCOME
from paynopay_training.train.history import read_history
from paynopay_training.train.inputs import Inputs
from paynopay_training.train.preparation import named_attributes
from paynopay_training.train.split import split_by_time

ABOUT_THE_ITEM = (
    *("account_id", "item_id", "item_presentment", "date", "window_end", "added_overdraft_minor"),
    *("period", "label", "cured"),
)


def training_table(
    log: Path,
    *,
    test_from: date | None = None,
    policy: Path | None = None,
    horizon: int = HORIZON,
    use: Sequence[str] = (),
    beside: Path | None = None,
    machines: Machines = HERE,
) -> pl.DataFrame:
    """Give a row for each uncovered item: `ABOUT_THE_ITEM`, and then the model's inputs."""
    compiled = parse_policy(read_text(policy), policy) if policy else None
    with read_history(log, compiled, horizon, beside, machines) as history:
        rows = training = history.rows
    periods = np.full(len(rows), None)
    if test_from:
        split = split_by_time(history, test_from)
        training = split.training
        # The final fit has the training and the validation rows, and those between them.
        parts = {
            "gap": split.final,
            "training": training,
            "validation": split.validation,
            "test": split.test,
        }
        for name, part in parts.items():
            periods[np.isin(rows.line, part.line)] = name
    columns = Inputs.of(rows, training, named_attributes(compiled, use)).columns
    about = rows.frame.select(
        *("account_id", "item_id", pl.col("presentment").alias("item_presentment")),
        date=pl.col("day").cast(pl.Date),
        window_end=pl.col("window_end").cast(pl.Date),
        added_overdraft_minor="overdraft_minor",
        period=pl.Series(periods.tolist(), dtype=pl.String),
        label="label",
        cured=pl.when(HAS_OUTCOME).then(pl.Series(rows.cured)),
    )
    return about.hstack(pl.DataFrame(rows.matrix(columns), list(columns.selected), orient="row"))

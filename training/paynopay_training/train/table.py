"""Training rows as a table, for a modeller's own tools."""

from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from paynopay_contracts.manifest import HORIZON
from paynopay_engine.bundle.policy_file import parse_policy
from paynopay_engine.diagnostics.toml import read_text
from paynopay_training.dataset.split import split_by_time
from paynopay_training.train.inputs import Inputs
from paynopay_training.train.preparation import named_attributes, read_history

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
) -> pl.DataFrame:
    """Give a row for each uncovered item: `ABOUT_THE_ITEM`, and then the model's inputs."""
    compiled = parse_policy(read_text(policy), policy) if policy else None
    _, history = read_history(log, compiled, horizon)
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
    debits = [item.request.debit for item in rows.past_item]
    about = (
        [debit.account_id for debit in debits],
        [debit.item_id for debit in debits],
        [debit.presentment for debit in debits],
        pl.Series(rows.day).cast(pl.Date),
        pl.Series(rows.window_end).cast(pl.Date),
        [item.exposure.overdraft_minor for item in rows.past_item],
        pl.Series(periods.tolist(), dtype=pl.String),
        rows.label,
        pl.Series(
            np.where(rows.has_outcome, rows.cured, np.array(None)).tolist(), dtype=pl.Boolean
        ),
    )
    inputs = zip(columns.selected, rows.matrix(columns).T, strict=True)
    return pl.DataFrame(dict(zip(ABOUT_THE_ITEM, about, strict=True)) | dict(inputs))

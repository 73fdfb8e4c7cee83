"""The period's items one by one, in one order however they were sharded."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl

from paynopay_training.backtest.plan import Panel
from paynopay_training.items.crew import Crew
from paynopay_training.items.merging import merged
from paynopay_training.items.replay.outcome import PARTS
from paynopay_training.items.strategies import BANK, FIXED_LIMIT, MATRIX
from paynopay_training.items.table import HAS_OUTCOME, OUTCOME, UNCOVERED
from paynopay_training.reports.spreadsheet import write_tables

ITEMS_FILE, DISAGREEMENTS_FILE, REPLAY_FILE = "items.csv", "disagreements.csv", "replay.csv"

_ITEM = ("account_id", "item_id", "presentment")
_KEY = ("account_id", "entry")
_DATE = pl.col("day").cast(pl.Date).alias("date")
_ACTION = pl.when("paid").then(pl.lit("pay")).otherwise(pl.lit("return"))


def compared(panel: Panel) -> list[str]:
    """Name the strategies to compare: the candidates, or a lone one and the fixed limit."""
    keys = [candidate.key for candidate in panel.candidates]
    return keys if len(keys) > 1 else [*keys, FIXED_LIMIT]


def files_of_part(
    panel: Panel,
    strategies: list[str],
    items: pl.DataFrame,
    judged: pl.DataFrame,
    replayed: pl.DataFrame,
) -> dict[str, pl.DataFrame]:
    """Give a part's rows of each file, from its followed items and its `Evaluation` tables."""
    keys = compared(panel)
    listed = _items(keys, strategies, items, judged, replayed)
    disagree = pl.concat_list(f"{key}_action" for key in keys).list.n_unique() > 1
    return {
        ITEMS_FILE: listed,
        DISAGREEMENTS_FILE: listed.filter(disagree),
        REPLAY_FILE: _lines([*keys, FIXED_LIMIT, MATRIX, BANK], strategies, replayed),
    }


def write_item_files(folder: Path, parts: Sequence[Path], crew: Crew) -> int:
    """Write the three files from the folders that hold the parts' rows. Count the disagreements."""

    def in_order(name: str, *order: str) -> Iterator[pl.DataFrame]:
        files = [part / f"{name}.parquet" for part in parts]
        return merged(files, ("date", *order), crew.new_folder())

    write_tables(folder / ITEMS_FILE, in_order(ITEMS_FILE, *_ITEM, "increment"))
    write_tables(folder / REPLAY_FILE, in_order(REPLAY_FILE, "strategy", *_ITEM))
    return write_tables(
        folder / DISAGREEMENTS_FILE, in_order(DISAGREEMENTS_FILE, *_ITEM, "increment")
    )


def _items(
    keys: list[str],
    strategies: list[str],
    items: pl.DataFrame,
    judged: pl.DataFrame,
    replayed: pl.DataFrame,
) -> pl.DataFrame:
    for key in keys:
        alone = judged.filter(strategy=key).select(
            *_KEY,
            pl.struct(
                action=_ACTION,
                reviewed=pl.col("reviewed").cast(pl.Int64),
                decided_by="decided_by",
                probability="probability",
                net_value_minor=pl.when(HAS_OUTCOME).then("net_value_minor"),
                fees_minor="fees_minor",
            )
            .name.prefix_fields(f"{key}_")
            .struct.unnest(),
        )
        own = replayed.filter(strategy=strategies.index(key))
        realised = own.group_by(_KEY).agg(pl.sum("realised_minor").alias(f"{key}_realised_minor"))
        items = items.join(alone, on=_KEY, how="left").join(realised, on=_KEY, how="left")

    def of_each(*names: str) -> list[str]:
        return [f"{key}_{name}" for key in keys for name in names]

    ending = (
        pl.when(pl.col("open_minor") > 0)
        .then(pl.lit("open"))
        .when(pl.col("written_off_minor") > 0)
        .then(pl.lit("written_off"))
        .when(pl.col("open_minor").is_not_null())
        .then(pl.lit("repaid"))
    )
    taken_up = pl.any_horizontal(pl.col(of_each("decided_by")) != "funds")
    return items.filter(UNCOVERED | taken_up).select(
        *(_DATE, *_ITEM, "item_type", "segment", "currency", "amount_minor"),
        pl.col("balance_minor").alias("balance_used_minor"),
        pl.col("overdraft_minor").alias("added_overdraft_minor"),
        pl.when(UNCOVERED).then(OUTCOME).otherwise(pl.lit("covered")).alias("outcome"),
        *of_each("action", "reviewed", "decided_by", "probability", "net_value_minor"),
        *(ending.alias("ending"), "days_outstanding", "written_off_minor", "open_minor"),
        *of_each("fees_minor", "realised_minor"),
        "increment",
    )


def _lines(keys: list[str], strategies: list[str], replayed: pl.DataFrame) -> pl.DataFrame:
    names = {strategies.index(key): key for key in keys}
    return replayed.filter(pl.col("strategy").is_in(list(names))).select(
        _DATE,
        pl.col("strategy").replace_strict(names, default=None),
        *(*_ITEM, "item_type", "segment", "amount_minor"),
        pl.col("overdraft_minor").alias("added_overdraft_minor"),
        pl.when(pl.col("item_id").is_not_null()).then(_ACTION).alias("action"),
        *("decided_by", "probability", "realised_minor", *PARTS, "return_fees_minor", "open_minor"),
    )

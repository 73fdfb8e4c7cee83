"""A log that is given as a polars or a pandas DataFrame."""

from typing import Any

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import encode_event
from paynopay_engine.parquet.columns import SCHEMA
from paynopay_engine.parquet.files import POSITION


def as_table(frame: Any) -> pl.DataFrame:
    """Keep the columns that a log may have."""
    if not hasattr(frame, "columns"):
        raise PaynopayError(f"a log is a path or a DataFrame, not a {type(frame).__name__}")
    names = [name for name in (*SCHEMA, POSITION) if name in frame.columns]
    if isinstance(frame, pl.DataFrame):
        return frame.select(names)
    return pl.DataFrame([_of_pandas(name, frame[name]) for name in names])


def _of_pandas(name: str, column: Any) -> pl.Series:
    """polars' own conversion needs pyarrow, and would give each row every row's attributes."""
    if column.dtype.kind == "M" and column.dt.tz:
        return pl.Series(name, column.dt.tz_convert(None).to_numpy()).dt.replace_time_zone("UTC")
    if (values := column.to_numpy()).dtype.kind in "Mbiu":
        return pl.Series(name, values)
    cells = column.astype(object).where(column.notna(), None).tolist()
    if name == "attributes":
        cells = [encode_event(one).decode() if isinstance(one, dict) else one for one in cells]
    try:
        return pl.Series(name, cells)
    except (TypeError, OverflowError):
        raise PaynopayError(f"the DataFrame's column {name} must hold one type of value") from None

"""A log as a table: a column for each field of any event, and a row for each event.

A row means what its JSON means, so the contracts judge both. docs/reference/parquet.md has the
schema.
"""

from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from typing import Any, get_args

import polars as pl
from msgspec import inspect

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Event, Posting, Signed, encode_event

TIME = pl.Datetime("us", "UTC")

_TYPES: dict[type, pl.DataType] = {
    inspect.IntType: pl.Int64(),
    inspect.BoolType: pl.Boolean(),
    inspect.DateTimeType: TIME,
}
_JSON_COLUMNS = "attributes", "challenger"
# These share the column `signing`, as a warehouse may well have a `number` or `keys` of its own.
_SIGNING = "deployment", "number", "signatures", "keys"
_EXACT_FLOATS = 2**53
_YEARS = 1, 9999  # that JSON's times can have


@cache
def _fields(kind: type) -> dict[str, inspect.Type]:
    """Give the type that each of an event's fields has when it is not null."""
    info = inspect.type_info(kind)
    assert isinstance(info, inspect.StructType)
    bare = ((field.name, _undescribed(field.type)) for field in info.fields)
    types = ((name, getattr(one, "types", [one])) for name, one in bare)
    return {
        name: next(t for t in some if t != inspect.NoneType())
        for name, some in types
        if name not in _SIGNING
    }


def _undescribed(info: inspect.Type) -> inspect.Type:
    return info.type if isinstance(info, inspect.Metadata) else info


SCHEMA = pl.Schema(
    {"type": pl.String(), "account_id": pl.String(), "time": TIME}
    | {
        name: _TYPES.get(type(info), pl.String())
        for kind in get_args(Event)
        for name, info in _fields(kind).items()
    }
    | {"dry_run": pl.Boolean(), "format_version": pl.Int64(), "signing": pl.String()}
)


def table_of(events: Sequence[Event]) -> pl.DataFrame:
    by_kind: dict[type[Event], list[int]] = {}
    for row, event in enumerate(events):
        by_kind.setdefault(type(event), []).append(row)
    tables = [pl.DataFrame(schema={**SCHEMA, "row": pl.Int64})]
    for kind, rows in by_kind.items():
        own = [events[row] for row in rows]
        columns = [_column(name, [getattr(one, name) for one in own]) for name in _fields(kind)]
        if issubclass(kind, Signed):
            columns.append(pl.Series("signing", list(map(_signing, own)), pl.String))
        tag = pl.lit(kind.__struct_config__.tag)
        tables.append(pl.DataFrame(columns).with_columns(type=tag, row=pl.Series(rows)))
    return pl.concat(tables, how="diagonal").sort("row").drop("row")


def _signing(order: Event) -> str | None:
    fields = {name: value for name in _SIGNING if (value := getattr(order, name, None))}
    return encode_event(fields).decode() if fields else None


def _column(name: str, values: list[Any]) -> pl.Series:
    if SCHEMA[name] == TIME:
        seconds = pl.Series(name, [time and time.timestamp() for time in values], pl.Float64)
        whole = seconds.floor()
        return (
            whole.cast(pl.Int64) * 10**6 + ((seconds - whole) * 1e6).round().cast(pl.Int64)
        ).cast(TIME)
    if name in _JSON_COLUMNS:
        values = [None if one is None else encode_event(one).decode() for one in values]
    elif name == "account":
        values = [None if one is None else b64encode(one).decode() for one in values]
    elif name == "time_zone":
        values = [one if isinstance(one, str) else None for one in values]
    return pl.Series(name, values, SCHEMA[name])


def standardised(table: pl.DataFrame, source: str) -> pl.DataFrame:
    """Give the columns their usual types, though a time may stay text. Raises PaynopayError."""
    own = [_standard(table[name], source) for name in SCHEMA if name in table.columns]
    lacking = {
        name: pl.lit(None, kind) for name, kind in SCHEMA.items() if name not in table.columns
    }
    return table.with_columns(*own, **lacking)


def _standard(column: pl.Series, source: str) -> pl.Series:
    found, wanted = column.dtype, SCHEMA[column.name]

    def refusal(advice: str) -> PaynopayError:
        return PaynopayError(f"{source}: the column {column.name} {advice}")

    if found.is_float():
        column = column.fill_nan(None)  # which is how pandas marks a missing number or text
    if column.null_count() == len(column):
        return pl.Series(column.name, dtype=wanted).clear(len(column))
    if isinstance(found, pl.Categorical | pl.Enum | pl.Binary):
        column, found = column.cast(pl.String), pl.String()
    if found == wanted or (wanted == TIME and found == pl.String):
        return column
    if wanted == TIME and isinstance(found, pl.Datetime) and found.time_zone:
        return column.dt.convert_time_zone("UTC").dt.cast_time_unit("us")
    if wanted == TIME:
        raise refusal(
            f"is {found}, with no time zone. Write it as a timestamp with one, which Spark calls"
            " TIMESTAMP_MICROS and not INT96"
        )
    if wanted == pl.Int64 and found.is_numeric():
        whole = column.cast(pl.Int64, strict=False)
        is_exact = whole.abs() <= _EXACT_FLOATS if found.is_float() else whole.is_not_null()
        if len(odd := column.filter(~(is_exact & (whole == column)).fill_null(False)).drop_nulls()):
            raise refusal(f"holds {odd[0]}. Write whole numbers, and money in minor units")
        return whole
    if (
        wanted == pl.Boolean
        and found.is_numeric()
        and column.drop_nulls().cast(pl.Float64).is_in([0.0, 1.0]).all()
    ):
        return column.cast(pl.Boolean)  # as pandas has a flag with gaps, and some warehouses any
    if column.name in _JSON_COLUMNS and isinstance(found, pl.Struct):
        return _objects(column.struct.unnest()).alias(column.name)
    kind = {pl.String(): "text", pl.Boolean(): "true or false"}.get(wanted, "a whole number")
    raise refusal(f"is {found}, and must be {kind}")


def lines_of(table: pl.DataFrame) -> list[bytes]:
    """Give each row of a standardised table as JSON, without its nulls."""
    present = [name for name in SCHEMA if name == "type" or table[name].null_count() < len(table)]
    fields = table.select(present).drop(*_JSON_COLUMNS, "signing", strict=False)
    fields = fields.with_columns(pl.col(TIME).dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"))
    written = (f'"{name}":' + table[name] for name in _JSON_COLUMNS)
    signing = table["signing"].str.strip_prefix("{").str.strip_suffix("}")
    return _objects(fields, *written, signing).cast(pl.Binary).to_list()


def _objects(table: pl.DataFrame, *more: pl.Series) -> pl.Series:
    """Write each row as a JSON object, with any further members that are written already."""
    members = [
        pl.when(column.is_not_null()).then(
            pl.struct(column).struct.json_encode().str.slice(1).str.strip_suffix("}")
        )
        for column in map(pl.nth, range(table.width))
    ]
    joined = pl.concat_str([*members, *map(pl.lit, more)], separator=",", ignore_nulls=True)
    return table.select("{" + joined + "}").to_series()


def is_valid_posting(table: pl.DataFrame) -> pl.Series:
    """Mark the rows that are surely valid postings, by the contract's bounds."""
    if table.schema["time"] != TIME:
        return pl.repeat(False, len(table), eager=True)
    info = inspect.type_info(Posting)
    assert isinstance(info, inspect.StructType)
    tests = [pl.col(field.name).is_not_null() for field in info.fields if field.required]
    tests += [
        pl.col("type") == "posting",
        pl.col("attributes").is_null(),
        pl.col("time").dt.year().is_between(*_YEARS),
        pl.col("format_version").fill_null(1) == 1,
    ]
    for name, field in _fields(Posting).items():
        if isinstance(field, inspect.StrType):
            within = (
                pl.col(name).str.len_chars().is_between(field.min_length or 0, field.max_length)
            )
            tests.append(within.fill_null(True))
        elif isinstance(field, inspect.IntType):
            tests.append(pl.col(name).is_between(field.ge, field.le).fill_null(True))
    return table.select(pl.all_horizontal(tests).fill_null(False)).to_series()

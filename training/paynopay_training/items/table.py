"""The one table of past items: each first request as the engine saw it, and what became of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, Self, TypeVar, cast

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from paynopay_engine.core import Request, RequestBatch, added_overdraft_minor
from paynopay_engine.features.attributes import Attributes
from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.model.columns import Columns
from paynopay_training.items.draws import within
from paynopay_training.items.labels import Label
from paynopay_training.models.arrays import BoolArray, IntArray, Matrix, Sample, Vector

NO_SEGMENT = "(none)"

ITEM = pl.Schema(
    {
        "line": pl.Int64,  # of the request in the log: its decision's `source_offset`
        "account_id": pl.String,
        "item_id": pl.String,
        "presentment": pl.Int64,
        "increment": pl.Int64,
        "time": pl.Float64,
        "day": pl.Int64,  # the core's number for it
        "currency": pl.String,
        "item_type": pl.String,
        "segment": pl.String,
        "amount_minor": pl.Int64,
        "balance_minor": pl.Int64,  # less the day's earlier open requests
        "overdraft_minor": pl.Int64,  # that paying it adds
        "funds": pl.String,  # uncovered, covered, settled or no_balance
        "force_pay": pl.Boolean,
        "hold": pl.Boolean,
        "synthetic": pl.Boolean,
        "floor_minor": pl.Int64,
        "request": pl.Binary,  # without its history: enough for the engine to decide it
    }
)

UNCOVERED = pl.col("funds") == "uncovered"
HAS_OUTCOME = pl.col("label").is_in([Label.CURED.value, Label.NOT_CURED.value])
OUTCOME = (
    pl.when((pl.col("label") == Label.UNOBSERVED.value) & (pl.col("closed") == "cancelled"))
    .then("closed")
    .otherwise("label")
    .alias("outcome")
)
# The log does not show why a covered item was returned, so no strategy decides it again.
CAN_BE_JUDGED = HAS_OUTCOME | (UNCOVERED & OUTCOME.eq(Label.UNOBSERVED.value))

_UNKNOWN_FEATURES = np.full(len(COLUMN), np.nan, np.float32).tobytes()  # of most covered items

decode_request = msgspec.msgpack.Decoder(Request).decode
_encode = msgspec.msgpack.Encoder().encode

Array = TypeVar("Array", bound=NDArray[Any])


def item_row(request: Request) -> tuple[object, ...]:
    """Make a row of `ITEM` of a request with no history."""
    debit, balance_minor = request.debit, request.balance_used_minor
    # No deadline changes what an item earns, and one in the year 9999 might not read back.
    debit.decide_by = None
    unknown = "settled" if request.settled else "no_balance"
    return (
        *(request.offset, debit.account_id, debit.item_id, debit.presentment, debit.increment),
        *(debit.time.timestamp(), request.day, debit.currency, debit.item_type),
        *(segment_of(request.attributes), debit.amount_minor, balance_minor),
        added_overdraft_minor(debit.amount_minor, balance_minor),
        "uncovered" if request.uncovered else "covered" if request.covered else unknown,
        *(debit.force_pay, debit.hold, debit.synthetic, debit.floor_minor),
        _encode(request),
    )


def segment_of(attributes: Attributes) -> str:
    """Give an item's segment as a policy reads it: the number 12.0 is the segment "12"."""
    segment = attributes.get("segment", NO_SEGMENT)
    return segment if isinstance(segment, str) else str(segment).removesuffix(".0")


@dataclass(frozen=True)
class Part:
    """The entries and items of some whole accounts, few enough to hold in memory."""

    folder: Path
    sample: range | None = None  # the draws of the accounts to keep, if not all

    def entries(self, *columns: str) -> pl.DataFrame:
        """Give `ENTRY` as it was `linked`: all its columns, or `account_id` and some others."""
        return self._read("entries", *columns).set_sorted("account")

    def items(self) -> pl.DataFrame:
        """Give `ITEM`, with the `features` and the `endings` of each."""
        return self._read("items")

    @property
    def is_whole(self) -> bool:
        return all((self.folder / f"{name}.parquet").is_file() for name in ("entries", "items"))

    def _read(self, name: str, *columns: str) -> pl.DataFrame:
        path = self.folder / f"{name}.parquet"
        table = pl.read_parquet(path, columns=list(columns) or None, glob=False)
        return table if self.sample is None else within(table, self.sample)


class _Column(Generic[Array]):
    def __set_name__(self, _: type, name: str) -> None:
        self._name = name

    def __get__(self, items: "Items", _: type) -> Array:
        return cast(Array, items.frame[self._name].to_numpy())


@dataclass(frozen=True)
class Items:
    """Rows of the table, with their labels, as the arrays that models and the engine take."""

    frame: pl.DataFrame
    attribute_max_age_days: Mapping[str, int] = field(default_factory=dict)

    line = _Column[IntArray]()
    account_id = _Column[NDArray[np.object_]]()
    account = _Column[IntArray]()  # its number
    day = _Column[IntArray]()
    window_end = _Column[IntArray]()  # the last day on which it could be cured
    label = _Column[NDArray[np.object_]]()
    item_type = _Column[NDArray[np.object_]]()
    amount_minor = _Column[IntArray]()
    balance_minor = _Column[IntArray]()
    overdraft_minor = _Column[IntArray]()
    force_pay = _Column[BoolArray]()
    weight = _Column[Vector]()  # the items that it stands for: over 1 if chance chose to pay it

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, kept: BoolArray | pl.Expr) -> Self:
        return replace(self, frame=self.frame.filter(kept))

    def with_columns(self, **columns: Any) -> Self:
        return replace(self, frame=self.frame.with_columns(**columns))

    @cached_property
    def cured(self) -> BoolArray:
        return (self.frame["label"] == Label.CURED.value).to_numpy()

    @property
    def has_outcome(self) -> BoolArray:
        return self.frame.select(HAS_OUTCOME).to_series().to_numpy()

    @property
    def shortfall_minor(self) -> IntArray:
        """The overdraft after the item: what a policy's limit is compared with."""
        return self.amount_minor - self.balance_minor

    @cached_property
    def requests(self) -> list[Request]:
        return list(map(decode_request, self.frame["request"].to_list()))

    @cached_property
    def engine_features(self) -> Matrix:
        packed = bytearray().join(self.frame["features"].fill_null(_UNKNOWN_FEATURES).to_list())
        return np.frombuffer(packed, np.float32).reshape(len(self), len(COLUMN))

    @property
    def days_overdrawn(self) -> Vector:
        return self.engine_features[:, COLUMN["days_overdrawn_now"]].astype(np.float64)

    @property
    def attributes(self) -> list[Attributes]:
        return [request.fresh_attributes(self.attribute_max_age_days) for request in self.requests]

    def batch(self) -> RequestBatch:
        return RequestBatch.of(self.requests, self.engine_features)

    def matrix(self, columns: Columns) -> Matrix:
        """The model's input, laid out by the code that does so in service."""
        item_types = self.item_type.tolist()
        return columns.select(columns.extend(self.engine_features, item_types, self.attributes))

    def sample(self, columns: Columns) -> Sample:
        return Sample(self.matrix(columns), self.cured, self.weight)

"""An account's events as rows of a table, and what links each request to its own ending."""

from enum import IntEnum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from paynopay_engine.core import kernel, supersedes
from paynopay_engine.layouts import Floats, Integers


class Kind(IntEnum):
    POSTING = 0
    REQUEST = 1
    CLOSURE = 2
    RELEASE = 3
    UPDATE = 4  # `data` is its changes to the attributes
    OPENING = 5  # the account as a backup had it: `data` is its history


ENTRY = pl.Schema(
    {
        "account_id": pl.String,
        "kind": pl.Int8,
        "time": pl.Float64,
        "currency": pl.String,
        "amount_minor": pl.Int64,  # of a posting or a release
        "balance_minor": pl.Int64,  # after a posting, or before a request; counting no holds
        "seq": pl.Int64,
        "category": pl.String,
        "outcome": pl.String,  # of the item that it names: posted, in_part, returned or cancelled
        "item_id": pl.String,
        "presentment": pl.Int64,
        "increment": pl.Int64,
        "posting_id": pl.String,
        "data": pl.Binary,
    }
)

IS_POSTING, IS_REQUEST = pl.col("kind") == Kind.POSTING, pl.col("kind") == Kind.REQUEST
IS_UPDATE = pl.col("kind") == Kind.UPDATE
# All that is needed to put postings in the order of their balances, and to follow those.
IN_BALANCE_ORDER = "account", "kind", "rank", "day", "category", "amount_minor", "balance_minor"


def linked(entries: pl.DataFrame) -> pl.DataFrame:
    """Number entries that are sorted by account, and are otherwise in the log's order.

    `entry` is the row and `account` the account's number. `request` is the entry of the request
    for the item that it names. A posting's `rank` is its place once each account's are in the
    order of their balances, and `newest` says that it was the last of those when it came.
    """
    entries = entries.with_row_index("entry").with_columns(
        pl.col("entry").cast(pl.Int64), account=pl.col("account_id").rle_id().cast(pl.Int64)
    )
    names = "account", "seq", "amount_minor", "balance_minor"
    postings = entries.select("entry", "kind", "time", *names).filter(IS_POSTING)
    order, newest = np.arange(len(postings)), np.ones(len(postings), np.bool_)
    columns = np.column_stack([postings[name].to_numpy() for name in names])
    _order_by_balance(columns, postings["time"].to_numpy(writable=True), order, newest)
    key = "account", "item_id", "presentment", "increment"
    named = entries.select("entry", "kind", *key).filter(pl.col("item_id").is_not_null())
    requests = named.select(pl.when(IS_REQUEST).then("entry").forward_fill().over(key))

    def of_some(some: pl.DataFrame, values: pl.Series) -> pl.Series:
        return values.clear(len(entries)).scatter(some["entry"], values)

    return entries.with_columns(
        rank=of_some(postings, pl.Series(np.argsort(order, kind="stable"))),
        newest=of_some(postings, pl.Series(newest)),
        request=of_some(named, requests.to_series()),
    )


def in_balance_order(entries: pl.DataFrame) -> pl.DataFrame:
    """Give the postings by rank. One that was booked late counts on the day of its booking."""
    postings = entries.select(IN_BALANCE_ORDER).filter(IS_POSTING)
    if not postings["rank"].is_sorted():
        postings = postings.sort("rank")
    return postings.with_columns(pl.col("day").cum_max().over("account"))


@kernel
def _order_by_balance(
    postings: Integers, times: Floats, order: Integers, newest: NDArray[np.bool_]
) -> None:
    """Sort by insertion, since nearly every posting is already in its place."""
    for own in range(len(postings)):
        account, seq, place = postings[own, 0], postings[own, 1], own
        before_minor = postings[own, 3] - postings[own, 2]
        while place and postings[order[place - 1], 0] == account:
            other = order[place - 1]
            later, follows_on = times[own] - times[other], before_minor == postings[other, 3]
            if supersedes(later, seq, postings[other, 1], follows_on, False):
                break
            order[place], place = other, place - 1
        order[place], newest[own] = own, place == own

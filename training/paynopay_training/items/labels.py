"""Did the account come back into credit? What became of each request, by its account's entries."""

from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import polars as pl

from paynopay_engine.core import kernel
from paynopay_engine.layouts import Integers
from paynopay_engine.policy.calendar import BusinessCalendar, date_of, day_number
from paynopay_training.items.entries import IS_POSTING, IS_REQUEST, Kind, in_balance_order

_HOLD = "account", "item_id", "presentment"
_LONGEST_WINDOW_DAYS = 400  # more than the longest horizon, with its holidays


class Label(StrEnum):
    CURED = "cured"
    NOT_CURED = "not_cured"
    IMMATURE = "immature"  # the window passes the end of the data
    UNOBSERVED = "unobserved"  # the bank never posted the item, or reversed it


def endings(entries: pl.DataFrame) -> pl.DataFrame:
    """Give a row for each request, in the entries' order, that holds for a window of any length.

    `posted` is the rank of its posting, and `cured_day` the first day from then on that closed in
    credit. `closed` is the outcome of its closure. `ended` is the entry that posted or closed it.
    """
    outcome, is_closure = pl.col("outcome"), pl.col("kind") == Kind.CLOSURE
    undone = (IS_POSTING & (outcome == "returned")).any()
    named = entries.select("request", "entry", "kind", "outcome", "rank", "increment", *_HOLD)
    named = named.drop_nulls("request")
    by_request = named.group_by("request").agg(
        posted=pl.when(~undone).then(_of_its_posting("rank")),
        closed=pl.when(undone)
        .then(pl.lit("returned"))
        .otherwise(outcome.filter(is_closure).last()),
        ended=pl.coalesce(_of_its_posting("entry"), pl.col("entry").filter(is_closure).first()),
    )
    # An increment ends as its hold does, unless it was closed itself.
    hold = pl.when(pl.col("increment") == 0).then("entry").forward_fill().over(_HOLD)
    was_closed = pl.col("entry").is_in(by_request.drop_nulls("closed")["request"].implode())
    requests = named.filter(IS_REQUEST).select(
        "account", "entry", request=pl.when(~was_closed).then(hold).fill_null(pl.col("entry"))
    )
    requests = requests.join(by_request, on="request", how="left", maintain_order="left")
    postings = in_balance_order(entries).select(
        "account",
        "day",
        # What the bank wrote off is not the customer's money: the balance must do without it.
        own_minor=pl.col("balance_minor") - (written_off := _written_off_so_far()),
        written_off_minor=written_off,
        closes=pl.col("rank").last().over("account", "day"),
    )
    cured_days = np.full(len(requests), -1)
    posted = requests["posted"].fill_null(-1).to_numpy(writable=True)
    _find_cures(np.ascontiguousarray(postings.cast(pl.Int64).to_numpy()).copy(), posted, cured_days)
    return requests.drop("request").with_columns(cured_day=pl.Series(cured_days).replace(-1, None))


def _of_its_posting(name: str) -> pl.Expr:
    """A hold that clears in parts is posted by the final one, or else by the last that came."""
    final, parts = (pl.col(name).filter(pl.col("outcome") == one) for one in ("posted", "in_part"))
    return pl.coalesce(final.first(), parts.last())


def _written_off_so_far() -> pl.Expr:
    is_write_off = pl.col("category").eq_missing("write_off")
    return (pl.col("amount_minor") * is_write_off).cum_sum().over("account")


@kernel
def _find_cures(postings: Integers, posted: Integers, cured_days: Integers) -> None:
    for request, own in enumerate(posted):
        row = own
        while 0 <= row < len(postings) and postings[row, 0] == postings[own, 0]:
            row = postings[row, 4]
            if postings[row, 2] + postings[own, 3] >= 0:
                cured_days[request] = postings[row, 1]
                break
            if postings[row, 1] > postings[own, 1] + _LONGEST_WINDOW_DAYS:
                break
            row += 1


@dataclass(frozen=True)
class Window:
    """The business days in which an item can be cured."""

    calendar: BusinessCalendar
    horizon: int

    def end(self, day: int) -> int:
        return day_number(self.calendar.add_business_days(date_of(day), self.horizon))

    def ends(self, days: pl.Series) -> pl.Series:
        distinct = days.unique()
        return days.replace(distinct, pl.Series(list(map(self.end, distinct)), dtype=days.dtype))

    def label(self, items: pl.DataFrame, last_day: int) -> pl.DataFrame:
        """Add each item's `window_end` and `label`. The log's last day may be unfinished."""
        # An early cure waits too: keeping it while its open peers drop out would flatter the rate.
        # A covered item overdraws nothing, so it has no window to wait for.
        waits = (pl.col("window_end") >= last_day) & (pl.col("overdraft_minor") > 0)
        return items.with_columns(window_end=self.ends(items["day"])).with_columns(
            label=pl.when(waits)
            .then(pl.lit(Label.IMMATURE.value))
            .when(pl.col("posted").is_null())
            .then(pl.lit(Label.UNOBSERVED.value))
            .when(pl.col("cured_day") <= pl.col("window_end"))
            .then(pl.lit(Label.CURED.value))
            .otherwise(pl.lit(Label.NOT_CURED.value))
        )

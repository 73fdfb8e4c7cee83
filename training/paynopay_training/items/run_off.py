"""Follows a paid overdraft to its end: repaid, written off, or still open.

An account has one balance for all its items. So a credit repays, and a write-off loses, the same
share of each item that is outstanding, and no loss is counted twice.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from paynopay_contracts.events import REPEAT_WINDOW_DAYS
from paynopay_engine.core import kernel, routine
from paynopay_engine.layouts import Row, Table
from paynopay_training.items.entries import IN_BALANCE_ORDER, in_balance_order
from paynopay_training.items.labels import Label
from paynopay_training.items.table import HAS_OUTCOME, Part

OLDEST_DAYS = 365  # what is still open after this long counts as lost
AGES = OLDEST_DAYS + 2  # the last is for all that are older
REPAID, WRITTEN_OFF, OPEN = ENDINGS = range(3)
# After a cell for each ending and age of what was not cured, an account has two of what was.
CURED_MINOR = len(ENDINGS) * AGES
CURED_MINOR_DAYS = CURED_MINOR + 1

# On an account that never leaves overdraft, an item's share shrinks for ever.
_NOTHING = 1e-6


class _Posting(Row):
    account: int
    day: int
    amount_minor: int
    balance_minor: int
    reversal: bool
    written_off: bool
    # The rest are worked out. A fall is a posting that lowers the account's overdraft.
    kept: float  # the share of the overdraft that is left after it
    credit_minor: int  # of a fall; 0 if all that is known is that the account was in credit
    next_fall: int  # from this posting on
    # One step takes a day's falls of one kind together, so a busy day costs no more than another.
    kept_by_step: float
    after_step: int


class _Overdraft(Row):
    posted: int
    overdraft_minor: int
    cured: bool
    weight: float
    # The rest are worked out.
    days_outstanding: int  # of its last part
    days_lent: float  # on average, by amount
    written_off_minor: int
    open_minor: int


@dataclass(frozen=True)
class RunOff:
    """Some items' overdrafts, as they stood at the end of one day."""

    # With `days_outstanding`, `days_lent`, `written_off_minor` and `open_minor`: null if an item
    # has no outcome.
    items: pl.DataFrame
    cells: pl.DataFrame  # account_id, cell, minor: weighted sums
    first_day: int | None  # of an overdraft that was not cured

    @classmethod
    def merged(cls, parts: list[Self]) -> Self:
        first_day = min((part.first_day for part in parts if part.first_day), default=None)
        items, cells = (
            pl.concat(getattr(one, name) for one in parts) for name in ("items", "cells")
        )
        return cls(items, cells, first_day)


def run_off_of(items: pl.DataFrame, last_day: int) -> RunOff:
    """Follow labelled items that were gathered from any parts. They keep their order."""
    parts = items.with_row_index("row").partition_by("part", as_dict=True)
    whole = RunOff.merged(
        [follow(Part(Path(name)), own, last_day) for (name,), own in parts.items()]
    )
    return RunOff(whole.items.sort("row").drop("row"), whole.cells, whole.first_day)


def follow(part: Part, items: pl.DataFrame, last_day: int) -> RunOff:
    """Follow one part's labelled items whose windows had ended by this day, each by its weight."""
    entries = part.entries("account_id", *IN_BALANCE_ORDER)
    ordered = in_balance_order(entries)
    postings = _Posting.zeros(len(ordered))
    for name in ("account", "day", "amount_minor", "balance_minor"):
        postings[name] = ordered[name].to_numpy()
    for name, category in (("reversal", "reversal"), ("written_off", "write_off")):
        postings[name] = ordered["category"].eq_missing(category).to_numpy()

    followed = HAS_OUTCOME & (pl.col("window_end") <= last_day) & (pl.col("overdraft_minor") > 0)
    overdrafts = _Overdraft.zeros(len(items))
    overdrafts["posted"] = items.select(pl.when(followed).then("posted").otherwise(-1))[:, 0]
    overdrafts["overdraft_minor"] = items["overdraft_minor"].to_numpy()
    overdrafts["cured"] = (items["label"] == Label.CURED.value).to_numpy()
    overdrafts["weight"] = items["weight"].to_numpy() if "weight" in items.columns else 1

    names = entries["account_id"].filter(entries["account"].is_first_distinct())
    cells = np.zeros((len(names), CURED_MINOR_DAYS + 1), np.int64)
    _run_off(postings, overdrafts, last_day, cells)
    accounts, places = cells.nonzero()
    lost = overdrafts["posted"][(overdrafts["posted"] >= 0) & ~overdrafts["cured"]]
    columns = "days_outstanding", "days_lent", "written_off_minor", "open_minor"
    return RunOff(
        items.with_columns(
            pl.when(followed).then(pl.Series(name, overdrafts[name].copy())) for name in columns
        ),
        pl.DataFrame({"account_id": names[accounts], "cell": places, "minor": cells[cells != 0]}),
        int(postings["day"][lost].min()) if len(lost) else None,
    )


@kernel
def _run_off(
    postings: Table[_Posting],
    overdrafts: Table[_Overdraft],
    last_day: int,
    cells: NDArray[np.int64],
) -> None:
    for row in range(len(postings)):
        _note_fall(postings, row)
    for row in range(len(postings) - 1, -1, -1):
        _join_step(postings, row)
    for overdraft in overdrafts:
        if overdraft.posted >= 0:
            _follow(postings, overdraft, last_day, cells[postings[overdraft.posted].account])


@routine
def _note_fall(postings: Table[_Posting], row: int) -> None:
    posting = postings[row]
    after, before = posting.balance_minor, posting.balance_minor - posting.amount_minor
    posting.kept = 1
    if posting.reversal and after < before:
        _take_back(postings, row)
    # A reversal that leaves the account overdrawn undoes another debt.
    elif before < min(0, after) and not (posting.reversal and after < 0):
        posting.kept, posting.credit_minor = min(0, after) / before, after - before
    elif after >= 0:  # the log may lack the credit, or a limit was raised
        posting.kept, posting.written_off = 0, False


@routine
def _take_back(postings: Table[_Posting], row: int) -> None:
    """Forget the newest credit of this amount, and the days in credit that rested on it."""
    reversal = postings[row]
    for earlier in range(row - 1, -1, -1):
        credit = postings[earlier]
        if credit.account != reversal.account or credit.day < reversal.day - REPEAT_WINDOW_DAYS:
            return
        if credit.credit_minor == -reversal.amount_minor:
            credit.credit_minor = 0
            for posting in postings[earlier:row]:
                posting.kept = posting.kept if posting.credit_minor else 1
            return


@routine
def _join_step(postings: Table[_Posting], row: int) -> None:
    """Link a posting to the falls after it, which are linked already."""
    posting, later = postings[row], _next_fall(postings, row + 1, postings[row].account)
    posting.next_fall = row if posting.kept < 1 else later
    posting.kept_by_step, posting.after_step = posting.kept, later
    if later >= 0:
        fall = postings[later]
        if fall.day == posting.day and fall.written_off == posting.written_off:
            posting.kept_by_step, posting.after_step = (
                posting.kept * fall.kept_by_step,
                fall.after_step,
            )


@routine
def _next_fall(postings: Table[_Posting], row: int, account: int) -> int:
    is_own = row < len(postings) and postings[row].account == account
    return postings[row].next_fall if is_own else -1


@routine
def _follow(
    postings: Table[_Posting], overdraft: _Overdraft, last_day: int, cells: NDArray[np.int64]
) -> None:
    own, left, left_minor = postings[overdraft.posted], 1.0, overdraft.overdraft_minor
    if own.balance_minor >= 0:  # money came in between its request and its posting
        _end(overdraft, REPAID, 0, left_minor, cells)
        return
    row = _next_fall(postings, overdraft.posted + 1, own.account)
    while row >= 0 and left_minor and postings[row].day <= last_day:
        step = postings[row]
        left = left * step.kept_by_step if left * step.kept_by_step > _NOTHING else 0
        fall_minor = left_minor - round(left * overdraft.overdraft_minor)
        if fall_minor:
            # A customer who was cured has made good any write-off.
            ending = WRITTEN_OFF if step.written_off and not overdraft.cured else REPAID
            _end(overdraft, ending, step.day - own.day, fall_minor, cells)
        left_minor, row = left_minor - fall_minor, step.after_step
    if left_minor:
        _end(overdraft, OPEN, max(0, last_day - own.day), left_minor, cells)


@routine
def _end(
    overdraft: _Overdraft, ending: int, days: int, minor: int, cells: NDArray[np.int64]
) -> None:
    overdraft.days_outstanding = days
    overdraft.days_lent += days * minor / overdraft.overdraft_minor
    overdraft.written_off_minor += minor * (ending == WRITTEN_OFF)
    overdraft.open_minor += minor * (ending == OPEN)
    weighted = round(minor * overdraft.weight)
    if overdraft.cured:
        cells[CURED_MINOR] += weighted
        cells[CURED_MINOR_DAYS] += weighted * days
    else:
        cells[ending * AGES + min(days, AGES - 1)] += weighted

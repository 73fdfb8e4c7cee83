"""Training, validation and test rows, in order of time.

A row belongs to a period only if its window closed before the next period began. So no label
rests on a day from which a later period's rows are drawn.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from zlib import crc32

import numpy as np
import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.policy.calendar import date_of, day_number
from paynopay_training.items.labels import Label
from paynopay_training.items.table import HAS_OUTCOME, Items
from paynopay_training.models.arrays import BoolArray, IntArray
from paynopay_training.train.history import History

FOLDS = 3
_VALIDATION_SHARE = 0.3
LEAST_OF_EACH = 5  # cured rows, and rows not cured, in training and in validation


@dataclass(frozen=True)
class Split:
    training: Items  # candidates are fitted here
    validation: Items  # and compared and calibrated here
    final: Items  # the winner is fitted again on both, and on the gap between them
    test: Items
    test_period: Items  # every row from the test's first day on, even with no outcome
    period: pl.Expr  # names any row's, or is null


def split_by_time(history: History, test_from: date) -> Split:
    start = day_number(test_from)
    if not history.past.first_day < start <= history.past.last_day:
        raise PaynopayError(
            f"--test-from {test_from} leaves nothing on one side: the log runs from"
            f" {date_of(history.past.first_day)} to {date_of(history.past.last_day)}."
            + _advice(history)
        )
    rows = history.rows[history.rows.has_outcome]
    if len(set(rows.label)) < 2:
        raise PaynopayError(
            f"a model needs both cured and not cured rows, and the log has {_tally(history.rows)}:"
            " use a longer history, with the postings of the items that the bank paid"
        )
    final, test = rows[rows.window_end < start], rows[rows.day >= start]
    test_period = history.rows[history.rows.day >= start]
    if len(set(test.label)) < 2:
        raise PaynopayError(
            f"a test needs both cured and not cured rows, and from {test_from} on the log has"
            f" {_tally(test_period)}." + _advice(history)
        )
    validation_from = _validation_start(final)
    if validation_from is None:
        raise PaynopayError(
            f"too few rows have a window that closed before {test_from}: {_tally(final)}."
            f" Training and validation each need {LEAST_OF_EACH} cured and {LEAST_OF_EACH} not"
            f" cured, with {history.window.horizon} business days between them." + _advice(history)
        )
    period = _period(validation_from, start)
    training, validation = (final[period == name] for name in ("training", "validation"))
    return Split(training, validation, final, test, test_period, period)


def _period(validation_from: int, test_from: int) -> pl.Expr:
    day, window_end = pl.col("day"), pl.col("window_end")
    return pl.when(HAS_OUTCOME).then(
        pl.when(day >= test_from)
        .then(pl.lit("test"))
        .when(window_end >= test_from)
        .then(None)
        .when(day >= validation_from)
        .then(pl.lit("validation"))
        .when(window_end < validation_from)
        .then(pl.lit("training"))
        .otherwise(pl.lit("gap"))
    )


def folds_of(account_ids: Iterable[str]) -> IntArray:
    """Deal whole accounts into folds, by their ids alone."""
    return np.array([crc32(name.encode()[::-1]) % FOLDS for name in account_ids], np.int64)


def _validation_start(rows: Items) -> int | None:
    """Find the day nearest to the intended share with enough of each outcome on either side."""
    cured = rows.cured

    def enough(part: BoolArray) -> bool:
        return bool(min((part & cured).sum(), (part & ~cured).sum()) >= LEAST_OF_EACH)

    misses = {}
    for day in np.unique(rows.day).tolist():
        before, after = rows.window_end < day, rows.day >= day
        if enough(before) and enough(after):
            misses[day] = abs(after.sum() / (before | after).sum() - _VALIDATION_SHARE)
    return min(misses, key=misses.__getitem__, default=None)


def _tally(rows: Items) -> str:
    counts = ((int((rows.label == label.value).sum()), label.replace("_", " ")) for label in Label)
    return ", ".join(f"{count:,} {label}" for count, label in counts if count) or "none"


def _advice(history: History) -> str:
    """Name a date that works, if a usual one does."""
    rows = history.rows[history.rows.has_outcome]
    for share in (0.8, 0.9, 0.6) if len(rows) else ():
        day = int(np.quantile(rows.day, share))
        testable = len(set(rows.label[rows.day >= day])) == 2
        if testable and _validation_start(rows[rows.window_end < day]) is not None:
            return f" Try --test-from {date_of(day)}"
    return " Use a log with more accounts or a longer history"

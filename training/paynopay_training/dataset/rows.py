"""A log's uncovered requests, each with the features that the engine saw and its label."""

import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import AccountUpdate, Posting
from paynopay_contracts.manifest import HORIZON
from paynopay_engine.batching import BATCH_SIZE
from paynopay_engine.core import (
    Intake,
    PartitionState,
    Rejection,
    Request,
    RequestBatch,
    compute_features,
    observe,
)
from paynopay_engine.features.attributes import Attributes
from paynopay_engine.logfile import read_log
from paynopay_engine.model.columns import Columns
from paynopay_engine.policy.calendar import BusinessCalendar
from paynopay_training.dataset.labels import Label, Labeller
from paynopay_training.models.arrays import BoolArray, IntArray, Matrix

_REJECTS_SHOWN = 5


@dataclass(frozen=True)
class Rows:
    """One entry to a row, in the log's order. Days are the core's day numbers."""

    line: IntArray  # of the request in the log: its decision's `source_offset`
    account: IntArray  # a number for each account
    day: IntArray
    window_end: IntArray  # the last day on which it could be cured
    label: NDArray[np.str_]
    amount_minor: IntArray
    balance_minor: IntArray  # less the day's earlier open requests
    engine_features: Matrix
    item_type: NDArray[np.object_]
    attributes: NDArray[np.object_]

    def __len__(self) -> int:
        return len(self.line)

    def __getitem__(self, kept: BoolArray) -> "Rows":
        return Rows(*(getattr(self, column.name)[kept] for column in fields(self)))

    @property
    def cured(self) -> BoolArray:
        return np.asarray(self.label == Label.CURED)

    @property
    def has_outcome(self) -> BoolArray:
        return np.isin(self.label, [Label.CURED, Label.NOT_CURED])

    @property
    def shortfall_minor(self) -> IntArray:
        """The overdraft after the item: what a policy's limit is compared with."""
        return self.amount_minor - self.balance_minor

    def matrix(self, columns: Columns) -> Matrix:
        """The model's input, laid out by the code that does so in service."""
        item_types, attributes = self.item_type.tolist(), self.attributes.tolist()
        return columns.select(columns.extend(self.engine_features, item_types, attributes))


@dataclass
class Rejects:
    causes: Counter[str] = field(default_factory=Counter)
    first: list[str] = field(default_factory=list)

    def add(self, line: int, rejection: Rejection) -> None:
        self.causes[rejection.cause] += 1
        if len(self.first) < _REJECTS_SHOWN:
            self.first.append(f"line {line}: {rejection.detail}")

    def __str__(self) -> str:
        causes = ", ".join(f"{count:,} {cause}" for cause, count in self.causes.most_common())
        return "\n  ".join([f"lines rejected and left out: {causes}", *self.first])


@dataclass(frozen=True)
class History:
    """What a log holds for training."""

    rows: Rows
    horizon: int
    first_day: int
    last_day: int
    currency: str
    synthetic: bool
    floor_minor: int
    rejects: Rejects
    labels_at: dict[int, NDArray[np.str_]]  # each row's label, by horizon


def read_history(
    log: Path,
    calendar: BusinessCalendar,
    currencies: Iterable[str],
    horizon: int = HORIZON,
    *,
    other_horizons: Iterable[int] = (),
    attribute_max_age_days: Mapping[str, int] | None = None,
    on_row: Callable[[Request], None] | None = None,
) -> History:
    """One pass through the engine's intake. Memory follows accounts and rows, not events."""
    labellers = {days: Labeller(calendar, days) for days in (horizon, *other_horizons)}
    table, rejects = _Table(), Rejects()
    first_day, last_day = sys.maxsize, 0
    intake = Intake(PartitionState(), calendar, currencies)
    for line, seen in observe(read_log(log, "Reading the log"), intake):
        if isinstance(seen, Rejection):
            rejects.add(line, seen)
        # Attributes often come from another system, and say nothing of how far the ledger runs.
        elif not isinstance(seen, AccountUpdate):
            day = seen.day if isinstance(seen, Request) else calendar.day(seen.time)
            first_day, last_day = min(first_day, day), max(last_day, day)
            if isinstance(seen, Posting):
                for labeller in labellers.values():
                    labeller.posting(seen, day)
            elif isinstance(seen, Request) and seen.uncovered:
                for labeller in labellers.values():
                    labeller.request(seen)
                table.add(seen, seen.fresh_attributes(attribute_max_age_days or {}))
                if on_row:
                    on_row(seen)
    _check_one_origin(log, table, rejects)
    window_ends = [window.last_day for window in labellers[horizon].windows]
    labels_at = {
        days: np.array([label.value for label in labeller.labels(last_day)])
        for days, labeller in labellers.items()
    }
    return History(
        rows=table.rows(window_ends, labels_at[horizon]),
        horizon=horizon,
        first_day=first_day,
        last_day=last_day,
        currency=next(iter(table.currencies)),
        synthetic=table.synthetic,
        floor_minor=next(iter(table.floors)),
        rejects=rejects,
        labels_at=labels_at,
    )


class _Table:
    """Collects rows. A case carries its account's whole history, so few are kept at a time."""

    def __init__(self) -> None:
        self.currencies: Counter[str] = Counter()
        self.floors: set[int] = set()
        self.synthetic = False
        self._accounts: dict[str, int] = {}
        self._facts: list[tuple[Any, ...]] = []
        self._features: list[Matrix] = []
        self._waiting: list[Request] = []

    def add(self, request: Request, attributes: Attributes) -> None:
        debit = request.debit
        self.currencies[debit.currency] += 1
        self.floors.add(debit.floor_minor)
        self.synthetic |= debit.synthetic
        account = self._accounts.setdefault(debit.account_id, len(self._accounts))
        money = debit.amount_minor, request.balance_minor - request.open_today_minor
        self._facts.append(
            (request.offset, account, request.day, *money, debit.item_type, attributes)
        )
        self._waiting.append(request)
        if len(self._waiting) == BATCH_SIZE:
            self._features.append(compute_features(RequestBatch.of(self._waiting)))
            self._waiting = []

    def rows(self, window_ends: list[int], labels: NDArray[np.str_]) -> Rows:
        line, account, day, amount, balance, item_type, attributes = zip(*self._facts, strict=True)
        return Rows(
            line=np.array(line),
            account=np.array(account),
            day=np.array(day),
            window_end=np.array(window_ends),
            label=labels,
            amount_minor=np.array(amount),
            balance_minor=np.array(balance),
            engine_features=np.concatenate(
                [*self._features, compute_features(RequestBatch.of(self._waiting))]
            ),
            item_type=np.array(item_type, object),
            attributes=np.array(attributes, object),
        )


def _check_one_origin(log: Path, table: _Table, rejects: Rejects) -> None:
    if not table.currencies:
        raise PaynopayError(
            f"{log} has no debit request that its balance does not cover, so there is nothing to"
            " learn from: use a log from `paynopay import` or `paynopay simulate`"
            + (f", or put right the {rejects}" if rejects.causes else "")
        )
    if len(table.currencies) > 1:
        found = ", ".join(f"{count:,} in {code}" for code, count in table.currencies.most_common())
        raise PaynopayError(
            f"{log} has uncovered requests in several currencies ({found}), and a bundle scores"
            " one: choose it with the `currency` of a --policy"
        )
    if len(table.floors) > 1:
        raise PaynopayError(
            f"{log} mixes imports with different floors (`floor_minor` is"
            f" {' and '.join(map(str, sorted(table.floors)))}): import them with one --floor"
        )

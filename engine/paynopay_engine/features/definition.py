"""What a feature is: a formula, with what it may read and the sums that formulas share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.features.drivers import Driver
from paynopay_engine.features.history import History
from paynopay_engine.layouts import Row


class Item(Row):
    """The request, with what the bank had said up to it."""

    day: int
    amount_minor: int
    presentment: int
    balance_minor: int  # the newest among the request and the postings; no reservations
    open_items_today: int
    open_today_minor: int
    balance_unknown: bool  # no event has given one
    linked_minor: int
    incoming_minor: int


class Earlier(Protocol):
    """The features that come earlier in the catalogue, by name. A later one reads as unknown."""

    def __getattr__(self, name: str) -> float: ...


Formula = Callable[[Item, History, Earlier], float]


class Direction(IntEnum):
    """What a higher value, with all else the same, may do to the chance of cure."""

    LOWERS = -1
    EITHER = 0
    RAISES = 1


LOWERS, RAISES = Direction.LOWERS, Direction.RAISES


@dataclass(frozen=True)
class Definition:
    name: str
    description: str
    formula: Formula
    driver: Driver
    direction: Direction
    never: float | None  # where unknown means that it never happened: the value that a model gets


@dataclass
class Group:
    title: str
    driver: Driver  # of the features that name none
    features: list[Definition] = field(default_factory=list)

    def feature(
        self,
        description: str,
        direction: Direction = Direction.EITHER,
        driver: Driver | None = None,
        *,
        never: float | None = None,
    ) -> Callable[[Formula], Formula]:
        """Add a formula to the group, under its function's name. It returns NaN for unknown."""

        def add(formula: Formula) -> Formula:
            self.features.append(
                Definition(
                    formula.__name__, description, formula, driver or self.driver, direction, never
                )
            )
            return formula

        return add


def ratio(part: float, whole: float) -> float:
    """Divide, or give unknown if the whole is not above zero."""
    return part / whole if whole > 0 else np.nan


def total(series: NDArray[np.number], first: int, last: int) -> float:
    """Add up a series from one age to another, both included."""
    so_far = 0.0
    for age in range(first, last + 1):
        so_far += series[age]
    return so_far


def largest(series: NDArray[np.number]) -> float:
    """Find the largest of a series, or of a slice of one. It is 0 if none is above that."""
    so_far = 0.0
    for age in range(len(series)):
        so_far = max(so_far, series[age])
    return so_far


def whole_months(h: History, last: int) -> float:
    """Count how many of the last whole months the account's history reaches into."""
    months = 0.0
    for month in range(1, last + 1):
        months += h.days[month] > 0
    return months


def monthly_mean(series: NDArray[np.number], h: History, last: int) -> float:
    """Average a series over the last whole months."""
    # A first month that we saw only part of counts as whole: scaling it up would invent income.
    return ratio(total(series, 1, last), whole_months(h, last))

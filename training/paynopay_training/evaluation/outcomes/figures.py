"""Realised against predicted, for any group of items in one currency."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from paynopay_engine.core import expected_values, interest_minor
from paynopay_training.evaluation.outcomes.items import Fate, Item
from paynopay_training.models.arrays import Vector
from paynopay_training.models.metrics import (
    Band,
    account_resamples,
    brier,
    calibration_bands,
    interval,
)

FEWEST_ACCOUNTS = 30  # with fewer, a bootstrap's interval is far too narrow


@dataclass(frozen=True)
class Observed:
    """Sums of decisions and postings. Fees are as decided, before tax."""

    overdraft_minor: int
    overdraft_not_cured_minor: int
    fees_cured_minor: int
    fees_not_cured_minor: int
    return_fees_minor: int


@dataclass(frozen=True)
class Assumed:
    """What the economics of each item's bundle make of its outcome."""

    interest_minor: int
    losses_minor: int


@dataclass(frozen=True)
class Scored:
    """The items that have both a probability and an outcome."""

    items: int
    predicted_cure: float
    realised_cure: float
    gap_interval: tuple[float, float] | None  # 95%, of realised less predicted
    brier: float
    predicted_profit_minor: int
    realised_profit_minor: int
    calibration: list[Band]


@dataclass(frozen=True)
class Figures:
    items: int
    fates: dict[str, int]
    returned_but_posted: int
    observed: Observed
    assumed: Assumed
    profit_minor: int  # of all items with an outcome: fees of the cured, plus interest, less losses
    scored: Scored | None


def figures_of(items: Sequence[Item]) -> Figures:
    cured, not_cured, returned = (
        [item for item in items if item.fate == fate]
        for fate in (Fate.CURED, Fate.NOT_CURED, Fate.RETURNED)
    )
    observed = Observed(
        overdraft_minor=sum(item.ruling.overdraft_minor for item in cured + not_cured),
        overdraft_not_cured_minor=sum(item.ruling.overdraft_minor for item in not_cured),
        fees_cured_minor=sum(item.ruling.fees_minor for item in cured),
        fees_not_cured_minor=sum(item.ruling.fees_minor for item in not_cured),
        return_fees_minor=sum(item.ruling.fees_minor for item in returned),
    )
    interest = sum(interest_minor(i.economics, float(i.ruling.overdraft_minor)) for i in cured)
    assumed = Assumed(round(interest), round(-sum(_value(item, 0.0) for item in not_cured)))
    counts = Counter(item.fate for item in items)
    return Figures(
        items=len(items),
        fates={fate.value: counts[fate] for fate in Fate},
        returned_but_posted=sum(item.posted for item in returned),
        observed=observed,
        assumed=assumed,
        profit_minor=observed.fees_cured_minor + assumed.interest_minor - assumed.losses_minor,
        scored=_scored([i for i in cured + not_cured if i.ruling.probability is not None]),
    )


def grouped(items: Iterable[Item], key: Callable[[Item], str]) -> dict[str, list[Item]]:
    """In the order of each group's first item."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _value(item: Item, chance: float) -> float:
    overdraft, fees = float(item.ruling.overdraft_minor), float(item.ruling.fees_minor)
    return expected_values(item.economics, chance, overdraft, fees)[0]


def _scored(items: list[Item]) -> Scored | None:
    if not items:
        return None
    chances = np.array([item.ruling.probability for item in items], np.float64)
    cured = np.array([item.fate == Fate.CURED for item in items])
    mixed = cured.any() and not cured.all()
    return Scored(
        items=len(items),
        predicted_cure=float(chances.mean()),
        realised_cure=float(cured.mean()),
        gap_interval=_gap_interval(items, cured - chances) if mixed else None,
        brier=brier(cured, chances),
        predicted_profit_minor=round(sum(map(_value, items, chances.tolist()))),
        realised_profit_minor=round(sum(map(_value, items, cured.tolist()))),
        calibration=calibration_bands(cured, chances),
    )


def _gap_interval(items: list[Item], gaps: Vector) -> tuple[float, float] | None:
    """Accounts are drawn whole, since one account's items share their luck."""
    _, account = np.unique([item.account_id for item in items], return_inverse=True)
    sums, counts = np.bincount(account, gaps), np.bincount(account)
    if len(counts) < FEWEST_ACCOUNTS:
        return None
    draws = account_resamples(np.arange(len(counts)))
    return interval([float(drawn @ sums / (drawn @ counts)) for drawn in draws])

"""Realised cure and profit against those predicted, for any group of items in one currency."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from paynopay_engine.core import Choice
from paynopay_training.evaluation.outcomes.items import OUTCOMES, Item, ItemStatus
from paynopay_training.evaluation.valuation import Exposure, Valuation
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
    """The figures of the items that have both a probability and an outcome."""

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
    fates: dict[str, int]  # items by status
    returned_but_posted: int
    observed: Observed
    assumed: Assumed
    profit_minor: int  # of all items with an outcome: fees of the cured, plus interest, less losses
    scored: Scored | None


def figures_of(items: Sequence[Item]) -> Figures:
    totals = {name: int(values.sum()) for name, values in _valuation(items).metrics().items()}
    by_status = grouped(items, lambda item: item.status)
    not_cured = by_status[ItemStatus.NOT_CURED]
    known = [item for item in items if item.status in OUTCOMES]
    return Figures(
        items=len(items),
        fates={status.value: len(by_status[status]) for status in ItemStatus},
        returned_but_posted=sum(item.posted for item in by_status[ItemStatus.RETURNED]),
        observed=Observed(
            overdraft_minor=totals["exposure_minor"],
            overdraft_not_cured_minor=totals["exposure_not_cured_minor"],
            fees_cured_minor=totals["paying_fees_minor"],
            fees_not_cured_minor=sum(item.decision.fees_minor for item in not_cured),
            return_fees_minor=totals["return_fees_unobserved_minor"],
        ),
        assumed=Assumed(totals["interest_minor"], totals["losses_minor"]),
        profit_minor=totals["net_value_minor"],
        scored=_scored([item for item in known if item.decision.probability is not None]),
    )


def grouped(items: Iterable[Item], key: Callable[[Item], str]) -> defaultdict[str, list[Item]]:
    """Group items by a key, in the order of each group's first item."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups


def _valuation(items: Sequence[Item]) -> Valuation:
    """Value the choices that were really made, with the fees that were really decided."""
    exposures, choices = [], []
    for item in items:
        outcome = OUTCOMES.get(item.status, "unobserved")
        exposures.append(Exposure(item.decision.overdraft_minor, item.economics, outcome))
        action: Literal["pay", "return"] = "return" if item.status == ItemStatus.RETURNED else "pay"
        choices.append([Choice(action, item.decision.fees_minor, item.economics.interest_rate)])
    return Valuation(exposures, choices)


def _scored(items: list[Item]) -> Scored | None:
    if not items:
        return None
    probabilities = np.array([item.decision.probability for item in items], np.float64)
    cured = np.array([item.status == ItemStatus.CURED for item in items])
    mixed, valuation = cured.any() and not cured.all(), _valuation(items)
    return Scored(
        items=len(items),
        predicted_cure=float(probabilities.mean()),
        realised_cure=float(cured.mean()),
        gap_interval=_gap_interval(items, cured - probabilities) if mixed else None,
        brier=brier(cured, probabilities),
        predicted_profit_minor=round(valuation.expected_minor(probabilities).sum()),
        realised_profit_minor=int(valuation.net_minor.sum()),
        calibration=calibration_bands(cured, probabilities),
    )


def _gap_interval(items: list[Item], gaps: Vector) -> tuple[float, float] | None:
    """Bootstrap the mean gap. Accounts are drawn whole, since their items share their luck."""
    _, account = np.unique([item.account_id for item in items], return_inverse=True)
    sums, counts = np.bincount(account, gaps), np.bincount(account)
    if len(counts) < FEWEST_ACCOUNTS:
        return None
    draws = account_resamples(np.arange(len(counts)))
    return interval([float(drawn @ sums / (drawn @ counts)) for drawn in draws])

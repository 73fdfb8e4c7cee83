"""Choose the baselines' overdraft limits: those that would have earned most on earlier items."""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.features.catalogue import COLUMN
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_training.dataset.past_items import PastItem
from paynopay_training.evaluation.economics import Measured
from paynopay_training.evaluation.strategies import Limits, choose_all, up_to
from paynopay_training.evaluation.valuation import Valuation
from paynopay_training.models.arrays import IntArray, Matrix, Vector

# The least limit of each kind that pays an item, and what paying it gains over returning it:
# by the policy's economics, and at the measured rates.
_GAIN = np.dtype(
    [
        ("fixed_minor", "i8"),
        ("income_percent", "f8"),
        ("gain_minor", "i8"),
        ("measured_gain_minor", "i8"),
    ]
)
Gains = NDArray[np.void]


def gains_from_paying(
    compiled: CompiledPolicy,
    batches: Iterable[tuple[Sequence[PastItem], Matrix]],
    measured: Measured,
) -> Gains:
    """Value the items that a limit would decide. Batches hold items and their features."""
    unlimited, found = up_to(compiled, None), [np.empty(0, _GAIN)]
    for items, features in batches:
        choices = choose_all([unlimited], items, features)
        valuation, gains = Valuation.of(compiled, items, choices), np.empty(len(items), _GAIN)
        gains["fixed_minor"] = [
            item.request.debit.amount_minor - item.request.balance_used_minor for item in items
        ]
        income = features[:, COLUMN["monthly_income_minor"]]
        with np.errstate(divide="ignore"):
            gains["income_percent"] = np.ceil(100.0 * gains["fixed_minor"] / income)
        views = {
            "gain_minor": valuation,
            "measured_gain_minor": valuation.at_measured_rates(measured),
        }
        for name, view in views.items():
            gains[name] = (view.net_minor + view.wrong_return_minor)[:, 0]
        # No limit has a say in a forced payment, or against a mandatory rule.
        found.append(gains[[choice.decided_by == "fallback" for (choice,) in choices]])
    return np.concatenate(found)


def best_limits(*parts: Gains) -> Limits:
    """Choose the limits. With no earlier items, all are zero."""
    gains = np.concatenate(parts)
    earning = gains[np.isfinite(gains["income_percent"])]
    return Limits(
        fixed_minor=best_limit(gains["fixed_minor"], gains["gain_minor"]),
        income_percent=best_limit(earning["income_percent"], earning["gain_minor"]),
        at_measured_rates_minor=best_limit(gains["fixed_minor"], gains["measured_gain_minor"]),
        chosen_on_items=len(gains),
    )


def best_limit(needed: IntArray | Vector, gains_minor: IntArray | Vector) -> int:
    """Return the lowest of the limits that gain most, given the limit that each item needs."""
    limits, places = np.unique(needed, return_inverse=True)
    totals_minor = np.zeros(len(limits) + 1, gains_minor.dtype)
    np.add.at(totals_minor, places + 1, gains_minor)
    best = int(totals_minor.cumsum().argmax())
    return int(limits[best - 1]) if best else 0

"""What paying and returning an item are each worth to the bank. Tax is not income."""

from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from paynopay_contracts.policy import Economics
from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.core._kernels.policy import EconomicsRow

Amount = TypeVar("Amount", float, NDArray[Any])


@routine
def added_overdraft_minor(amount_minor: int, balance_minor: int) -> int:
    """Give the part of an amount that falls below zero, so that no overdraft is counted twice."""
    if balance_minor >= amount_minor:
        return 0
    return amount_minor - balance_minor if balance_minor > 0 else amount_minor


@routine
def interest_minor(economics: Economics | EconomicsRow, overdraft_minor: Amount) -> Amount:
    """Work out what a repaid overdraft earns, less the cost of funding it."""
    margin = (economics.interest_rate - economics.funding_rate) * economics.expected_days / 365
    interest: Amount = overdraft_minor * margin
    return interest


@routine
def loss_rate(
    loss_given_default: Amount, total_loss_days: Amount, days_overdrawn: Amount
) -> Amount:
    """Give the share of an item that is lost if it is not cured.

    A new overdraft that is not cured is mostly repaid late. An old one is close to its write-off.
    """
    way_gone = np.fmax(0, days_overdrawn / total_loss_days)  # unknown days count as none
    rate: Amount = loss_given_default ** (1 - np.fmin(1, way_gone))
    return rate


@routine
def expected_values(
    economics: Economics | EconomicsRow,
    probability: Amount,
    overdraft_minor: Amount,
    fees_minor: Amount,
    loss_rate: Amount,
) -> tuple[Amount, Amount]:
    """Value paying and returning. A probability of 0 or 1 gives what was realised.

    Return fees are left out: counting them would reward bouncing customers who would repay.
    """
    gain = fees_minor + interest_minor(economics, overdraft_minor)
    loss = loss_rate * overdraft_minor
    return (
        probability * gain - (1 - probability) * loss,
        -probability * economics.wrong_return_cost_minor,
    )


@routine
def benefit_values(
    economics: Economics | EconomicsRow,
    probability: Amount,
    overdraft_minor: Amount,
    item_fees_minor: Amount,
    monthly_fees_minor: Amount,
    return_fees_minor: Amount,
) -> tuple[Amount, Amount]:
    """Value both by the benefit matrix of Costa (2012), faults and all, for comparison."""
    paid_and_cured = item_fees_minor + monthly_fees_minor
    paid_and_not = -overdraft_minor - economics.uncollected_fee_cost * item_fees_minor
    return (
        probability * paid_and_cured + (1 - probability) * paid_and_not,
        probability * (return_fees_minor - paid_and_cured),
    )

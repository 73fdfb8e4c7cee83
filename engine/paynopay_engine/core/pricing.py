"""What paying and returning an item are each worth to the bank."""

from typing import Any, TypeVar

from numpy.typing import NDArray

from paynopay_contracts.decisions import Fee
from paynopay_contracts.policy import Economics, Policy

Amount = TypeVar("Amount", float, NDArray[Any])


def added_overdraft_minor(amount_minor: int, balance_minor: int) -> int:
    """The part of this amount that falls below zero, so that no overdraft is counted twice."""
    return min(amount_minor, max(0, amount_minor - balance_minor))


def fees_on(policy: Policy, action: str) -> list[Fee]:
    """The fees for taking this action on an item that the balance does not cover."""
    return [Fee(fee.id, fee.amount_minor) for fee in policy.fee if fee.on == action]


def expected_values(
    economics: Economics, probability: Amount, overdraft_minor: Amount, fees_minor: Amount
) -> tuple[Amount, Amount]:
    """The values of paying and of returning. With a probability of 0 or 1, what was realised.

    Return fees are left out: counting them would reward bouncing customers who would repay.
    """
    margin = (economics.interest_rate - economics.funding_rate) * economics.expected_days / 365
    gain = fees_minor + overdraft_minor * margin
    loss = economics.loss_given_default * overdraft_minor
    return (
        probability * gain - (1 - probability) * loss,
        -probability * economics.wrong_return_cost_minor,
    )

"""A policy as tables. Each effective policy owns neighbouring rows of the other tables."""

from enum import IntEnum
from typing import Annotated, NamedTuple

from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.layouts import Integers, Row, Table

UNSET = -1
NO_LIMIT = 2**62


class Action(IntEnum):
    NONE = 0
    PAY = 1
    RETURN = 2
    REVIEW = 3
    WAIVE = 4  # of a rule
    MODEL = 5  # whatever the model would do


class Method(IntEnum):
    EXPECTED_VALUE = 0
    CUTOFF = 1
    BENEFIT_MATRIX = 2


class Period(IntEnum):
    DAY = 0
    MONTH = 1
    YEAR = 2
    ROLLING_YEAR = 3


class EconomicsRow(Row):
    """The fields of the policy's `[economics]`, so that one formula serves both."""

    interest_rate: float
    funding_rate: float
    expected_days: float
    loss_given_default: float
    total_loss_days: float  # infinite if the loss does not grow
    wrong_return_cost_minor: float
    cutoff: float
    uncollected_fee_cost: float


class PolicyRow(EconomicsRow):
    method: Method
    fallback: Action
    otherwise: Action
    cell_question: int  # UNSET where there is no matrix, and so only one cell
    limit_if_unknown_minor: int
    review_from: float
    review_below: float
    review_within_minor: int
    review_default: Action
    explore_share: float
    explore_max_minor: int
    reservation_days: int

    # The first row of each group, which runs up to the next.
    cells: int
    paying_fees: int
    returning_fees: int
    end_of_fees: int
    caps: int
    end_of_caps: int
    waivers: int
    mandatory_rules: int
    other_rules: int
    end_of_rules: int


class CellRow(Row):
    limit_minor: int  # unless it has a question
    question: int


class FeeRow(Row):
    name: int
    amount_minor: int  # unless it has a price question
    price_question: int
    opt_in_question: int
    de_minimis_minor: int
    monthly: bool
    first_presentment_only: bool
    grace_business_days: int
    tax_rate: Annotated[tuple[int, int, int], ("<i8", 3)]  # see `rate_digits`


class Cover(Row):
    """The fees that a cap or a waiver is for: `fees` rows of the names, or all if that is UNSET."""

    first_fee: int
    fees: int


class CapRow(Cover):
    period: Period
    max_minor: int
    max_count: int


class RuleRow(Cover):
    question: int
    action: Action
    default: Action


class PolicyTables(NamedTuple):
    policies: Table[PolicyRow]
    cells: Table[CellRow]
    fees: Table[FeeRow]
    caps: Table[CapRow]
    rules: Table[RuleRow]
    fee_names: Integers
    waits_for_postings: bool  # on a request with no balance


@routine
def covers(tables: PolicyTables, cover: Cover, name: int) -> bool:
    for row in range(cover.first_fee, cover.first_fee + cover.fees):
        if tables.fee_names[row] == name:
            return True
    return cover.fees == UNSET

"""The tables of the second pass: the requests that it decides, and what it says of each."""

from enum import IntEnum
from typing import Annotated, NamedTuple

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.core._kernels.compiler import routine
from paynopay_engine.core._kernels.policy import Action
from paynopay_engine.core.state.layout import Digest, Outcome
from paynopay_engine.features.definition import Item
from paynopay_engine.layouts import Floats, Int32, Integers, Row, Table, UInt16, UInt32


class Ending(IntEnum):
    NONE = 0
    BY_OFFICER = 1
    BY_DEADLINE = 2


class RequestRow(Item):
    """A first request, as the first pass leaves it. None of it depends on a decision."""

    offset: int
    time: float
    currency: UInt32
    item_digest: Digest
    force_pay: bool
    no_review: bool  # it cannot wait for one
    hold: bool
    without_balance: bool  # it carried none
    others_open: bool  # whether any other item may hold a reservation
    outcome: Outcome  # not OPEN if the bank had already settled it
    in_doubt_minor: int  # for deciding a published item again
    ended_waits: Int32  # for a replay that asks only what these come to: see `pending_waits`

    # For an item that is decided again, because its review ends.
    ending: Ending
    choice: Action  # the officer's, or the default
    mandatory: bool  # a mandatory rule asked for the review
    first_balance_minor: int  # the balance used at the request


class Mode(IntEnum):
    """Whose reservations and fees an item meets."""

    LIVE = 0
    HISTORICAL = 1  # the day's open requests, and the fees of reviews that end in their default
    HISTORICAL_ALL_PAID = 2  # the same, but the fees of paying every item
    HISTORICAL_WAITING = 3  # as the first, but a pending fee counts only when its wait has ended
    TRIAL = 4  # as the first, but it is charged nothing


class Decider(IntEnum):
    """What decided an item. But for RULE, its name is the decision's `decided_by`."""

    SETTLED = 0
    FUNDS = 1
    FORCE_PAY = 2
    RULE = 3
    LIMIT = 4
    FALLBACK = 5
    MODEL = 6
    DEADLINE = 7  # a review's default, or its officer
    EXPLORE = 8
    NO_REVIEW = 9  # a review's default, taken at once
    POLICY = 10  # its `otherwise`
    HALT = 11


class Cause(IntEnum):
    """Why an item falls back. Its name is the decision's `fallback_cause`."""

    NONE = 0
    NO_MODEL = 1
    OTHER_CURRENCY = 2
    SHORT_HISTORY = 3
    SCORING_FAULT = 4
    RULE_FAULT = 5
    NO_BALANCE = 6


class Doubt(IntEnum):
    """Why the model asks for a review."""

    NONE = 0
    IN_BAND = 1
    TOO_CLOSE = 2


class Waiver(IntEnum):
    NONE = 0
    NOT_OPTED_IN = 1
    PRESENTED_BEFORE = 2
    TOO_SMALL = 3
    RESTS_ON_DOUBT = 4
    BY_RULE = 5
    ONCE_A_MONTH = 6
    BY_CAP = 7
    EXPLORING = 8
    HALTED = 9


class RuleResult(IntEnum):
    """Python's answer to a question. For a limit or a price, any from 0 up is an amount."""

    NOTED = -4  # a failure that counted, which the reasons will mention
    FAILED = -3
    ASKED = -2
    UNASKED = -1
    NO = 0
    YES = 1


class Verdict(Row):
    """What a decision says, with its figures left out. Many decisions share one."""

    policy: Int32  # the number of its effective policy
    rule: Int32  # that decided, among that policy's
    review_rule: Int32  # that asked for a review which was skipped
    cell: Int32  # of the limit matrix, from 1, if the limit was tested
    action: Annotated[Action, "u1"]
    default: Annotated[Action, "u1"]
    decider: Annotated[Decider, "u1"]
    cause: Annotated[Cause, "u1"]
    doubt: Annotated[Doubt, "u1"]
    hold: bool
    balance_unknown: bool
    overdraws: bool
    reserving: bool
    has_savings: bool
    has_incoming: bool
    scored: bool
    may_explore: bool  # the model would return it, and chance has the last word
    charged: bool
    has_pending_fees: bool
    noted: bool
    in_doubt: bool
    rule_fault: bool
    ends_review: bool
    mandatory_review: bool
    unreadable: bool  # the rule did not match: it met a value that it cannot read
    review_skipped: bool  # the request could not wait for it
    waiting: bool  # for an answer
    behind: bool  # another item of its account, which is waiting


class Figures(Row):
    """The whole numbers that fill a decision's blanks."""

    source_partition: int
    source_offset: int
    amount_minor: int
    presentment: int
    reserved_minor: int
    in_doubt_minor: int
    linked_minor: int
    incoming_minor: int
    unposted_minor: int  # those two together
    balance_used_minor: int
    sweep_minor: int
    added_overdraft_minor: int
    overdraft_after_minor: int
    limit_minor: int
    percent_hundredths: int  # of the probability
    expected_pay_minor: int
    expected_return_minor: int
    value_minor: int  # of the action taken
    total_fees_minor: int  # of that action, with tax
    pending_fees_minor: int  # the same of those that wait, which are not in the total
    fee_income_minor: int  # of that action or a review's default, before tax
    fee_tax_minor: int  # on those
    fees_charged: int  # how many they are
    pending_waits: int  # of its pending fees, where those are left out: bit n for n days of grace
    # For rules: the number and sum of the fees that the account was charged before.
    fees_30d: int
    fees_30d_minor: int
    fees_12m: int
    fees_12m_minor: int


class FeeWaiver(Row):
    """Why a fee is not charged in full, or not yet. It goes into a decision's words."""

    kind: Annotated[Waiver, "<u2"]
    pending: UInt16
    by: Int32  # the rule or cap, among those of the item's effective policy


class FeeLine(Row):
    """One fee on one item. Each field takes 64 bits, so that it can fill blanks as figures do."""

    name: int
    amount_minor: int
    tax_minor: int
    waived_minor: int
    waiver: FeeWaiver


class Work(NamedTuple):
    """The second pass's inputs and outputs, with a row for each request."""

    requests: Table[RequestRow]
    probabilities: Floats
    causes: Integers  # why it has no probability
    days_overdrawn: Floats  # the feature `days_overdrawn_now`
    answers: Integers  # a column for each question
    unreadable: NDArray[np.bool_]  # for each answer: it failed, and not for want of a value
    verdicts: Table[Verdict]
    figures: Table[Figures]
    values: Floats  # of paying and of returning, unrounded
    lines: Table[FeeLine]  # `most_fees` rows for each, in the order of its effective policy
    most_fees: int
    mode: int
    explores: bool  # chance may turn a return
    halted: bool
    partition: int


@routine
def own_lines(work: Work, row: int) -> slice:
    return slice(row * work.most_fees, (row + 1) * work.most_fees)


@routine
def ask(work: Work, row: int, question: int) -> int:
    """Get Python's answer. An item that asks something new must wait, but may first ask more."""
    verdict, answer = work.verdicts[row], int(work.answers[row, question])
    if answer in (RuleResult.UNASKED, RuleResult.ASKED):
        work.answers[row, question], verdict.waiting = RuleResult.ASKED, True
        return RuleResult.ASKED
    if answer in (RuleResult.FAILED, RuleResult.NOTED):
        if not verdict.waiting:
            work.answers[row, question] = RuleResult.NOTED
            verdict.noted = verdict.rule_fault = True
        return RuleResult.FAILED
    return answer

"""Finds what the second pass has asked of Python, a question at a time."""

import numpy as np
from numpy.typing import NDArray

from paynopay_engine.core._kernels.compiler import kernel
from paynopay_engine.core._kernels.work import RuleResult, Verdict
from paynopay_engine.layouts import Integers, Row, Table


class QuestionRow(Row):
    is_condition: bool
    out_of_turn: bool  # its answer does not depend on the account's earlier decisions


@kernel
def next_question(
    verdicts: Table[Verdict],
    answers: Integers,
    questions: Table[QuestionRow],
    last: int,
    matched: NDArray[np.bool_],
    rows: Integers,
) -> tuple[int, int]:
    """Give the first question after `last` that items wait for, and how many `rows` ask it.

    An item whose rule has `matched` asks no more in this round.
    """
    if last >= 0 and questions[last].is_condition:
        for row in range(len(verdicts)):
            matched[row] |= answers[row, last] == RuleResult.YES
    for number in range(last + 1, len(questions)):
        count = 0
        for row in range(len(verdicts)):
            asks = verdicts[row].waiting and answers[row, number] == RuleResult.ASKED
            if asks and not matched[row]:
                rows[count], count = row, count + 1
        if count and questions[number].out_of_turn:  # the items behind them are spared the asking
            for row in range(len(verdicts)):
                if verdicts[row].behind and answers[row, number] == RuleResult.UNASKED:
                    rows[count], count = row, count + 1
        if count:
            return number, count
    return last, 0

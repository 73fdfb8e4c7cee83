"""Answers what compiled code asks about items: rules, limits, prices and opt-ins."""

from math import floor, isfinite

import numpy as np

from paynopay_contracts.fees import Price
from paynopay_engine.core._kernels.policy import NO_LIMIT
from paynopay_engine.core._kernels.questions import next_question
from paynopay_engine.core._kernels.work import RuleResult
from paynopay_engine.core.decide.policy_tables import PolicyLayout, Question
from paynopay_engine.core.decide.rule_inputs import RuleInputs
from paynopay_engine.features.attributes import as_flag
from paynopay_engine.layouts import Integers
from paynopay_engine.policy.rules import Expression, Fault


class RuleResults:
    def __init__(self, layout: PolicyLayout, inputs: RuleInputs) -> None:
        self._layout, self._inputs = layout, inputs
        self.answers = np.zeros((len(inputs.verdicts), len(layout.questions)), np.int64)
        self.answers.fill(_UNASKED)
        self.unreadable = np.zeros(self.answers.shape, np.bool_)
        self._causes: dict[tuple[int, Expression], str] = {}

    def answer_waiting(self) -> None:
        """Answer the items that are waiting, each until one of its rules matches."""
        wanted, matched = np.empty(len(self.answers), np.int64), np.zeros(len(self.answers), bool)
        number = -1
        while True:
            asking = self._inputs.verdicts, self.answers, self._layout.question_rows
            number, count = next_question(*asking, number, matched, wanted)
            if not count:
                return
            question, rows = self._layout.questions[number], wanted[:count]
            self.answers[:, number].put(rows, self._answer(question, rows))

    def cause(self, row: int, question: Expression) -> str:
        return self._causes[row, question]

    def is_noted(self, row: int, question: Question) -> bool:
        """Say whether it failed for this item, and that counted."""
        return bool(self.answers[row, self._layout.number(question)] == RuleResult.NOTED)

    def _answer(self, question: Question, rows: Integers) -> list[int]:
        if isinstance(question, Price):
            return list(map(question.minor, self._inputs.priced_items(rows)))
        if isinstance(question, str):
            held = self._inputs.scores.attributes
            flags = (as_flag(held[row].get(question, False)) for row in rows.tolist())
            return [_FAILED if flag is None else flag for flag in flags]
        columns = [self._inputs.read(question, wanted, rows) for wanted in question.inputs]
        results = question.evaluate(columns, len(rows))
        if question.is_condition:
            answers = [one if one is True or one is False else _FAILED for one in results]
        else:
            answers = list(map(_limit, results))
        if _FAILED in answers:
            other = "neither true nor false" if question.is_condition else "not an amount"
            for row, result, answer in zip(rows.tolist(), results, answers, strict=True):
                if answer == _FAILED:
                    fault = result if isinstance(result, Fault) else Fault(f"it is {other}")
                    self._causes[row, question] = fault.cause
                    self.unreadable[row, self._layout.number(question)] = not fault.absent
        return answers


_FAILED, _UNASKED = RuleResult.FAILED.value, RuleResult.UNASKED.value


def _limit(value: object) -> int:
    if isinstance(value, (int, float)) and not isinstance(value, bool) and isfinite(value):
        # Rounded first, so that 0.29 × 100 is 29 and not 28.
        return min(max(0, floor(round(value, 6))), NO_LIMIT)
    return _FAILED

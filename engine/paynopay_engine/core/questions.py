"""What compiled code asks about items, and Python answers: rules, limits and opt-ins."""

from math import floor, isfinite

import numpy as np

from paynopay_engine.compiled import Record, Table, routine
from paynopay_engine.core import reasons
from paynopay_engine.core.attributes import as_flag
from paynopay_engine.core.facts import Facts
from paynopay_engine.core.rules import Expression, Fault
from paynopay_engine.core.schedule import NO_LIMIT, Question, Schedule
from paynopay_engine.core.terms import Terms

# An answer is a limit, NO or YES, or else one of these. A failure that counted is NOTED.
NO, YES = range(2)
UNASKED, ASKED, FAILED, NOTED = range(-1, -5, -1)


@routine
def ask(answers: Table, question: int, verdict: Record) -> int:
    """An item that asks something new must wait, but may first go on to its next questions."""
    answer: int = answers[question]
    if answer in (UNASKED, ASKED):
        answers[question], verdict.waiting = ASKED, True
        return ASKED
    if answer in (FAILED, NOTED):
        if not verdict.waiting:
            answers[question], verdict.noted, verdict.rule_fault = NOTED, True, True
        return FAILED
    return answer


class Answers:
    def __init__(self, schedule: Schedule, facts: Facts) -> None:
        self._schedule, self._facts = schedule, facts
        self._questions = list(schedule.questions)
        self.table = np.full((len(facts.cases), len(self._questions)), UNASKED)
        self._causes: dict[tuple[int, Question], str] = {}

    def give(self, verdicts: Table) -> None:
        """Answer the items that are waiting, each until one of its rules matches."""
        (waiting,) = verdicts["waiting"].nonzero()
        asked = self.table[waiting] == ASKED
        for number in asked.any(axis=0).nonzero()[0].tolist():
            question, answers = self._questions[number], self.table[:, number]
            rows = waiting[asked[:, number]]
            if not len(rows):
                continue
            if isinstance(question, str) or not question.needs_turn:
                # The items behind them on their accounts are spared the asking.
                rows = np.append(rows, (verdicts["behind"] & (answers == UNASKED)).nonzero())
            answers[rows] = self._answers(question, rows)
            asked[answers[waiting] == YES] = False

    def notes(self, row: int, terms: Terms) -> list[str]:
        """What failed for one item, in the order that it was applied."""
        opt_ins = dict.fromkeys(fee.needs_opt_in for fee in terms.fees if fee.needs_opt_in)
        unread = [name for name in opt_ins if self._is_noted(row, name)]
        notes = list(map(reasons.unreadable_opt_in, unread))
        for step in [*terms.waivers, *terms.mandatory_rules, None, *terms.other_rules]:
            question = step.when if step else terms.limit
            if not isinstance(question, Expression):
                continue
            if self._is_noted(row, question):
                cause, instead = self._causes[row, question], terms.limit_if_unknown_minor
                notes.append(
                    reasons.failed_rule(step.rule, cause)
                    if step
                    else reasons.unknown_limit(cause, instead, terms.currency)
                )
        return notes

    def _is_noted(self, row: int, question: Question) -> bool:
        return bool(self.table[row, self._schedule.questions[question]] == NOTED)

    def _answers(self, question: Question, rows: Table) -> list[int]:
        if isinstance(question, str):
            attributes = self._facts.cases.attributes
            flags = (as_flag(attributes[row].get(question, False)) for row in rows.tolist())
            return [FAILED if flag is None else flag for flag in flags]
        results = question.evaluate(self._facts, rows)
        if question.is_condition:
            answers = [YES if r is True else NO if r is False else FAILED for r in results]
        else:
            answers = list(map(_limit, results))
        if FAILED in answers:
            other = "neither true nor false" if question.is_condition else "not an amount"
            for row, result, answer in zip(rows.tolist(), results, answers, strict=True):
                if answer == FAILED:
                    cause = result.cause if isinstance(result, Fault) else f"it is {other}"
                    self._causes[row, question] = cause
        return answers


def _limit(value: object) -> int:
    if isinstance(value, (int, float)) and not isinstance(value, bool) and isfinite(value):
        # Rounded first, so that 0.29 × 100 is 29 and not 28.
        return min(max(0, floor(round(value, 6))), NO_LIMIT)
    return FAILED

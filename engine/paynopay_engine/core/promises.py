"""All that a decision does to state: its reservation, its review and its fees."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from paynopay_contracts.decisions import Decision
from paynopay_contracts.policy import RESERVATION_DAYS
from paynopay_engine.compiled import Table, kernel
from paynopay_engine.core import steps as st
from paynopay_engine.core.account import HELD, IN_REVIEW, RELEASED, fee_name, item_key
from paynopay_engine.core.fees import IN_FULL, LINE, charge
from paynopay_engine.core.reservations import follow, reserve
from paynopay_engine.core.run import Run
from paynopay_engine.core.sheet import NOWHERE, Sheet

_PROMISE = np.dtype([("made", "?"), ("reservation", "i8"), ("minor", "i8"), ("days", "i8")])
_RESERVATIONS = {"pay": HELD, "review": IN_REVIEW, "return": RELEASED}


@kernel
def _restore(sheet: Sheet, steps: Table, promises: Table, lines: Table) -> None:
    for row in range(len(steps)):
        step, made = steps[row], promises[row]
        if made.made or step.fate in (st.APPLIED, st.CASE):
            follow(sheet, step)
        if made.made and step.item != NOWHERE:
            item = sheet.items[step.item]
            if step.fate == st.CASE or item.reservation == IN_REVIEW:
                reserve(sheet, step, made.reservation, made.minor, made.days)
            charge(sheet, step.slot, item.request_day, lines[row])


def restore(run: Run, decisions: Mapping[int, Decision]) -> None:
    """A second pass over a run, with its decisions already made. They are given by row."""
    promises = np.zeros(len(run.steps), _PROMISE)
    most_fees = max((len(decision.fees) for decision in decisions.values()), default=0)
    lines = np.zeros((len(run.steps), most_fees), LINE)
    for row, decision in decisions.items():
        if decision.decided_by != "settled":
            held = decision.amount_minor + decision.total_fees_minor
            days = decision.reservation_days or RESERVATION_DAYS
            promises[row] = True, _RESERVATIONS[decision.action], held, days
            for number, fee in enumerate(decision.fees):
                lines[row, number] = fee_name(fee.id), fee.amount_minor, IN_FULL, 0
    _restore(run.sheet, run.steps, promises, lines)
    note_reviews(run, {row: one for row, one in decisions.items() if one.review})


def note_reviews(run: Run, opened: Mapping[int, Decision]) -> None:
    """Bring the book's open reviews up to the run, once its second pass is done."""
    ended = run.steps["ended_review"]
    for row in sorted({*opened, *ended.nonzero()[0].tolist()}):
        event: Any = run.entries[row].event
        if ended[row]:
            run.book_of(row).end_review(event.account_id, item_key(event.item_id, ended[row]))
        if row in opened:
            run.book_of(row).open_review(opened[row], event.attributes or {})

"""All that a decision does to state: its reservation, its review and its fees."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from paynopay_contracts.decisions import Decision
from paynopay_engine.compiled import Record, Table, kernel, routine
from paynopay_engine.core import steps as st
from paynopay_engine.core.account import fee_name, item_key
from paynopay_engine.core.fees import IN_FULL, LINE, charge
from paynopay_engine.core.run import Run
from paynopay_engine.core.sheet import NOWHERE, Sheet

_PROMISE = np.dtype([("made", "?"), ("reserved_minor", "i8"), ("in_review", "?")])


@routine
def promise(sheet: Sheet, step: Record, reserved_minor: int, in_review: bool) -> None:
    """Hold this much for the step's item, in place of whatever was held."""
    head, item = sheet.heads[step.slot], sheet.items[step.item]
    sheet.places[step.slot].changed = True
    step.ended_review = item.in_review
    head.reviews += np.int64(in_review) - np.int64(item.in_review)
    item.in_review = in_review
    change = reserved_minor - item.reserved_minor
    if not change:
        return
    key = step.partition, np.int64(head.currency), np.int64(item.request_day)
    for row in sheet.exposure:
        if not row.currency or (row.partition, row.currency, row.day) == key:
            row.partition, row.currency, row.day = key
            row.count += np.int64(reserved_minor > 0) - np.int64(item.reserved_minor > 0)
            row.total_minor += change
            break
    head.reserved_minor += change
    item.reserved_minor = reserved_minor


@kernel
def _restore(sheet: Sheet, steps: Table, promises: Table, lines: Table) -> None:
    for row in range(len(steps)):
        step, made = steps[row], promises[row]
        if step.fate == st.RELEASE or (made.made and step.item != NOWHERE):
            promise(sheet, step, made.reserved_minor, made.in_review)
            charge(sheet, step.slot, sheet.items[step.item].request_day, lines[row])


def restore(run: Run, rows: range, decisions: Mapping[int, Decision]) -> None:
    """A second pass over these rows of a run, with its decisions already made."""
    promises = np.zeros(len(rows), _PROMISE)
    most_fees = max((len(decision.fees) for decision in decisions.values()), default=0)
    lines = np.zeros((len(rows), most_fees), LINE)
    for row, decision in decisions.items():
        if decision.decided_by != "settled":
            held = decision.amount_minor + decision.total_fees_minor
            reserved_minor = 0 if decision.action == "return" else held
            promises[row - rows.start] = True, reserved_minor, decision.review is not None
            for number, fee in enumerate(decision.fees):
                lines[row - rows.start, number] = fee_name(fee.id), fee.amount_minor, IN_FULL, 0
    _restore(run.sheet, run.steps[rows.start : rows.stop], promises, lines)
    note_reviews(run, rows, {row: one for row, one in decisions.items() if one.review})


def note_reviews(run: Run, rows: range, opened: Mapping[int, Decision]) -> None:
    """Bring the book's open reviews up to these rows, once their second pass is done."""
    ended = run.steps["ended_review"][rows.start : rows.stop].nonzero()[0] + rows.start
    for row in sorted([*opened, *ended.tolist()]):
        event: Any = run.entries[row].event
        if row in opened:
            run.book_of(row).open_review(opened[row], run.cases.attributes[run.steps["case"][row]])
        else:
            run.book_of(row).end_review(
                event.account_id, item_key(event.item_id, event.presentment)
            )

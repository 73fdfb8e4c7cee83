"""What a log's paid overdrafts came to, and the weights of those that chance chose to pay."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_training.dataset.rows import History, Rows
from paynopay_training.evaluation.economics import Measured, RunOffBook
from paynopay_training.evaluation.exploration import (
    Draw,
    Drawn,
    Exploration,
    draw_of,
    exploration_of,
)
from paynopay_training.evaluation.outcomes.sources import read_decisions

Draws = dict[int, Draw]  # by row


def run_off_until(rows: Rows, last_day: int) -> Measured:
    """Measure the run-off as it could be known at the end of this day."""
    book = RunOffBook(last_day)
    for item, weight in zip(rows.past_item, rows.weight.tolist(), strict=True):
        if item.window_end <= last_day:
            book.add(item.request.debit.account_id, item.exposure, weight)
    return book.measure()


def read_draws(decisions: Path, rows: Rows) -> Draws:
    debits = (item.request.debit for item in rows.past_item)
    places = {(d.account_id, d.item_id, d.presentment, d.time): row for row, d in enumerate(debits)}
    draws, any_found = {}, False
    for one in read_decisions(decisions):
        if (
            row := places.get((one.account_id, one.item_id, one.presentment, one.time))
        ) is not None:
            any_found = True
            if draw := draw_of(one):
                draws[row] = draw
    if not any_found:
        raise PaynopayError(
            f"{decisions} has no decision on any of the log's uncovered items: give the decisions"
            " that were made on these events"
        )
    return draws


def weighted(history: History, draws: Draws) -> History:
    """Weight each item that was in a draw by 1 ÷ its chance of being paid."""
    rows, weight = history.rows, history.rows.weight.copy()
    # A bank that posts items which we returned has raised that chance.
    posted = [
        rows.past_item[row].run_off is not None for row, draw in draws.items() if not draw.paid
    ]
    all_the_same = float(np.mean(posted)) if posted else 0
    for row, draw in draws.items():
        weight[row] = 1 / (draw.chance + (1 - draw.chance) * all_the_same)
    return replace(history, rows=replace(rows, weight=weight))


def explored(history: History, draws: Draws, policy: CompiledPolicy) -> Exploration | None:
    if not draws:
        return None
    drawn = [
        Drawn(
            item.request.debit.account_id,
            draw,
            item.exposure,
            item.request.effective_policy(policy).economics,
        )
        for item, draw in zip(history.rows.past_item[list(draws)], draws.values(), strict=True)
    ]
    return exploration_of(drawn, run_off_until(history.rows, history.last_day))

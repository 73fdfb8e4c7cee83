"""The items that chance chose to pay, each of which stands for those that it did not."""

from dataclasses import replace
from pathlib import Path

import polars as pl

from paynopay_contracts.decisions import parse_decision
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_training.items.exploration import DRAW, Exploration, draw_of, exploration_of
from paynopay_training.items.losses import measure
from paynopay_training.items.run_off import run_off_of
from paynopay_training.items.sources import read_outputs
from paynopay_training.items.valuation import item_economics
from paynopay_training.train.history import History


def weighted(history: History, decisions: Path) -> History:
    """Weight each item that was in a draw by 1 ÷ its chance of being paid."""
    frame = history.rows.frame
    keys = frame.select("account_id", "item_id", "presentment", "time").iter_rows()
    places, any_found = {key: row for row, key in enumerate(keys)}, False
    draws: list[tuple[object, ...]] = [(None,) * len(DRAW)] * len(frame)
    for one in read_outputs(decisions, parse_decision, "decision"):
        row = places.get((one.account_id, one.item_id, one.presentment, one.time.timestamp()))
        if row is not None:
            any_found, draws[row] = True, draw_of(one) or draws[row]
    if not any_found:
        raise PaynopayError(
            f"{decisions} has no decision on any of the log's uncovered items: give the decisions"
            " that were made on these events"
        )
    # A bank that posts items which we returned has raised that chance.
    all_the_same = pl.col("posted").filter(~pl.col("drawn")).is_not_null().mean().fill_null(0)
    chance = pl.col("chance") + (1 - pl.col("chance")) * all_the_same
    frame = frame.hstack(pl.DataFrame(draws, DRAW, orient="row"))
    rows = replace(history.rows, frame=frame.with_columns(weight=(1 / chance).fill_null(1)))
    return replace(history, rows=rows)


def explored(history: History, policy: CompiledPolicy) -> Exploration | None:
    """Say what exploring showed, in a history that has been weighted."""
    rows, last_day = history.rows, history.past.last_day
    run_off = run_off_of(rows.frame.hstack(item_economics(policy, rows)), last_day)
    return exploration_of(run_off.items, measure(run_off, last_day))

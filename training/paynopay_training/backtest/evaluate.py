"""Judges a part's items by every strategy: each alone on history's balance, and by replay."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from paynopay_training.backtest.groundwork import Groundwork
from paynopay_training.backtest.item_files import files_of_part
from paynopay_training.backtest.plan import Panel, Plan
from paynopay_training.backtest.what_ifs import WhatIf, nightly_what_ifs, what_ifs
from paynopay_training.items.crew import Crew
from paynopay_training.items.draws import DRAWS, draws_of
from paynopay_training.items.fairness import FairnessBook
from paynopay_training.items.labels import Label
from paynopay_training.items.past import Past
from paynopay_training.items.replay.run import replayed
from paynopay_training.items.run_off import follow
from paynopay_training.items.strategies import (
    BANK,
    FIXED_LIMIT,
    MATRIX,
    Chooser,
    Strategy,
    baselines,
)
from paynopay_training.items.table import CAN_BE_JUDGED, UNCOVERED, Part
from paynopay_training.items.valuation import judged
from paynopay_training.models.arrays import IntArray

RIVALS = BANK, FIXED_LIMIT, MATRIX  # of those that earn the same, the first is the plainest
MAX_UNITS = 20_000  # that the bootstrap draws from


@dataclass(frozen=True)
class Evaluation:
    """The tables are on disk while the log is open. Each row has its bootstrap `unit`."""

    strategies: list[str]  # the candidates, and then the baselines
    what_ifs: list[WhatIf]  # in the replay, these are numbered after those
    folders: list[Path]  # with each part's rows of the item files
    judged: pl.LazyFrame  # a row for each of the period's items and each strategy, by its key
    replayed: pl.LazyFrame  # a row for each line of each strategy, by its number
    lent: IntArray  # [strategy, day]: the change in the overdraft outstanding
    fairness: dict[str, FairnessBook]  # by candidate


class _Done(NamedTuple):
    folder: Path
    lent: IntArray
    fairness: dict[str, FairnessBook]


def evaluate(past: Past, plan: Plan, panel: Panel, groundwork: Groundwork) -> Evaluation:
    parts = past.each("Replaying the period", partial(_evaluate, past.crew, plan, groundwork))
    books = parts[0].fairness
    for part in parts[1:]:
        for key, book in part.fairness.items():
            books[key].merge(book)

    def table(name: str) -> pl.LazyFrame:
        return pl.scan_parquet([part.folder / f"{name}.parquet" for part in parts], glob=False)

    return Evaluation(
        list(_strategies(panel, groundwork)),
        [*what_ifs(panel, groundwork.habits), *nightly_what_ifs(plan)],
        [part.folder for part in parts],
        table("judged"),
        table("replayed"),
        np.sum([part.lent for part in parts], axis=0),
        books,
    )


def _strategies(panel: Panel, groundwork: Groundwork) -> dict[str, Strategy]:
    candidates = {candidate.key: Strategy(candidate.bundle) for candidate in panel.candidates}
    return candidates | baselines(panel.first, groundwork.limits)


def _evaluate(crew: Crew, plan: Plan, groundwork: Groundwork, part: Part) -> _Done:
    panel, period, last_day = plan.panel, plan.days, groundwork.last_day
    setting, strategies = panel.setting(last_day), _strategies(panel, groundwork)
    entries, items = setting.tables(part)

    chooser = Chooser(strategies)
    chooser.count_earlier_fees(items, period.start)
    asked = UNCOVERED | ((pl.col("funds") == "covered") & chooser.may_return_covered_items)
    own = items[asked & pl.col("day").is_between(period.start, period[-1])]
    choices = judged(own[CAN_BE_JUDGED], chooser, panel.first.policy)
    choices = choices.with_columns(
        pl.col("paid")
        .filter(pl.col("strategy") == rival)
        .first()
        .over("row")
        .alias(f"{rival} paid")
        for rival in (*RIVALS, panel.candidates[0].key)
    )
    books = {candidate.key: FairnessBook(plan.by) for candidate in panel.candidates}
    for candidate in panel.candidates:
        books[candidate.key].add(
            own[CAN_BE_JUDGED & UNCOVERED],
            choices.filter(UNCOVERED, strategy=candidate.key).with_columns(
                good=pl.col("label") == Label.CURED.value
            ),
            candidate.bundle.model,
        )

    changed = {str(one): changed for one, changed in what_ifs(panel, groundwork.habits).items()}
    judges = {candidate.key: candidate.bundle.policy for candidate in panel.candidates[1:]}
    lines, lent = replayed(
        entries, items, setting, groundwork.habits, period, strategies | changed, judges
    )
    for number, one in enumerate(nightly_what_ifs(plan).values(), len(strategies | changed)):
        terms = entries, items, setting, groundwork.habits, period, {"": one}, judges
        more, _ = replayed(*terms, nightly=True)
        lines = lines.vstack(more.with_columns(pl.col("strategy") + number))
    listed = follow(part, own.frame.drop("request", "features"), last_day).items
    folder, tables = crew.new_folder(), files_of_part(panel, [*strategies], listed, choices, lines)
    for name, table in {"judged": choices, "replayed": lines}.items():
        tables[name] = table.with_columns(unit=_units(table["account_id"], groundwork.accounts))
    for name, table in tables.items():
        table.write_parquet(folder / f"{name}.parquet", compression="lz4")
    return _Done(folder, lent[: len(strategies)], books)


def _units(account_ids: pl.Series, accounts: int) -> pl.Series:
    """Draw each account alone or, at a large bank, in a random group: as sound, in less memory."""
    if accounts <= MAX_UNITS:
        return account_ids
    return pl.Series(draws_of(account_ids) * MAX_UNITS // len(DRAWS))

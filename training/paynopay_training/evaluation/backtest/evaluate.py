"""Take a shard's spooled items through the strategies, and add up what their choices earned."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

import numpy as np

from paynopay_engine.core import Choice
from paynopay_training.dataset.past_items import PastItem, features_of
from paynopay_training.evaluation.backtest.item_files import ItemTable
from paynopay_training.evaluation.backtest.plan import Panel, Plan
from paynopay_training.evaluation.backtest.shards import Shard
from paynopay_training.evaluation.backtest.slices import Slicer
from paynopay_training.evaluation.backtest.spool import read_spool
from paynopay_training.evaluation.backtest.tally import (
    BASES,
    Sums,
    Tally,
    View,
    add_to,
    merge_into,
)
from paynopay_training.evaluation.backtest.what_ifs import WhatIf, WhatIfs
from paynopay_training.evaluation.economics import Measured, RunOffBook
from paynopay_training.evaluation.fairness import FairnessBook
from paynopay_training.evaluation.limits import Gains, gains_from_paying
from paynopay_training.evaluation.strategies import (
    BANK,
    FIXED_LIMIT,
    MEASURED_LIMIT,
    Limits,
    Strategy,
    baselines,
    choose_all,
    use_up_yearly_caps,
)
from paynopay_training.evaluation.valuation import Valuation, economics_of
from paynopay_training.models.arrays import Matrix


@dataclass(frozen=True)
class Groundwork:
    """What the earlier steps settled, for every shard alike."""

    measured: Measured
    limits: Limits
    slicer: Slicer
    limits_to_sweep: list[int]


@dataclass
class Evaluation:
    strategies: list[str]  # in the order of the tally's columns; the candidates come first
    rivals: list[str]
    what_ifs: list[WhatIf]
    what_if_sums: Sums[str]
    hits: Counter[tuple[str, str | None]]
    fairness: dict[str, FairnessBook]  # by candidate
    tally: Tally = field(default_factory=Tally)
    outcomes: Counter[str] = field(default_factory=Counter)  # of the uncovered items
    days: set[int] = field(default_factory=set)  # on which items were evaluated
    lent: Sums[int] = field(default_factory=dict)  # by day: the rise in overdraft outstanding
    fees: Sums[str] = field(default_factory=dict)  # by account: [with tax and how many, strategies]
    disagreements: int = 0

    @classmethod
    def merged(cls, parts: Sequence["Evaluation"]) -> "Evaluation":
        whole, *others = parts
        for part in others:
            whole.tally.merge(part.tally)
            merge_into(whole.what_if_sums, part.what_if_sums)
            merge_into(whole.lent, part.lent)
            for key, book in part.fairness.items():
                whole.fairness[key].merge(book)
            whole.hits += part.hits
            whole.outcomes += part.outcomes
            whole.days |= part.days
            whole.fees |= part.fees
            whole.disagreements += part.disagreements
        return whole

    def add_uncovered(self, item: PastItem, choices: Sequence[Choice], last_day: int) -> None:
        self.days.add(item.request.day)
        charged = [(one.fees_minor + one.tax_minor, one.fees_charged) for one in choices]
        add_to(self.fees, item.request.debit.account_id, np.array(charged).T)
        paid = np.array([one.action == "pay" for one in choices])
        for ending, days, amount_minor in item.exposure.flows(last_day):
            assert item.run_off
            add_to(self.lent, item.run_off.day, paid * amount_minor)
            if ending != "open":
                add_to(self.lent, item.run_off.day + days, paid * -amount_minor)


def run_off_of(last_day: int, shard: Shard) -> RunOffBook:
    book = RunOffBook(last_day)
    for batch in read_spool(shard.folder, last_day, "Following overdrafts to their end"):
        for item in batch:
            book.add(item.request.debit.account_id, item.exposure)
    return book


def earlier_gains(plan: Plan, measured: Measured, shard: Shard) -> Gains:
    """Value the items whose windows ended before the period, on which the limits are chosen."""

    def batches() -> Iterator[tuple[list[PastItem], Matrix]]:
        start = plan.days.start
        for batch in read_spool(shard.folder, measured.last_day, "Choosing the baselines' limits"):
            if items := [item for item in batch if item.window_end < start and item.has_outcome]:
                yield items, features_of([item.request for item in items])

    return gains_from_paying(plan.load().first.policy, batches(), measured)


def evaluate_shard(plan: Plan, groundwork: Groundwork, shard: Shard) -> Evaluation:
    panel, period, measured = plan.load(), plan.days, groundwork.measured
    strategies = {candidate.key: Strategy(candidate.bundle) for candidate in panel.candidates}
    strategies |= baselines(panel.first.policy, groundwork.limits)
    what_ifs = WhatIfs(panel, groundwork.limits_to_sweep, measured)
    keys, earlier = list(strategies), plan.earlier_in_year(panel)
    rivals = {key: keys.index(key) for key in (FIXED_LIMIT, MEASURED_LIMIT, BANK, keys[0])}
    books = {candidate.key: FairnessBook(plan.by) for candidate in panel.candidates}
    evaluation = Evaluation(
        keys, list(rivals), list(what_ifs.strategies), what_ifs.sums, what_ifs.hits, books
    )
    with closing(ItemTable(shard, panel, measured.last_day)) as table:
        for batch in read_spool(shard.folder, measured.last_day, "Judging the period's items"):
            if items := [i for i in batch if i.request.day in earlier and i.can_be_evaluated]:
                everyone = *strategies.values(), *what_ifs.strategies.values()
                use_up_yearly_caps(everyone, items, features_of([item.request for item in items]))
            items = [item for item in batch if item.request.day in period]
            evaluation.outcomes.update(item.outcome for item in items if item.request.uncovered)
            table.add_left_out(i for i in items if i.request.uncovered and not i.can_be_evaluated)
            if not (items := [item for item in items if item.can_be_evaluated]):
                continue
            requests = [item.request for item in items]
            features = features_of(requests)
            choices = choose_all(strategies.values(), items, features)
            views = _views(panel, items, choices, measured)
            owners = [request.debit.account_id for request in requests]
            evaluation.tally.add(
                views, owners, list(map(groundwork.slicer.slices, requests)), rivals
            )
            assumed, realised = (views[View(basis, keys[0])] for basis in ("assumed", "realised"))
            what_ifs.add(items, features, choices, assumed)
            for candidate, own in zip(panel.candidates, zip(*choices, strict=True), strict=False):
                books[candidate.key].add_decided(items, features, own, candidate.bundle.model)
            table.add(items, choices, assumed, realised)
            for item, row in zip(items, choices, strict=True):
                if item.request.uncovered:
                    evaluation.add_uncovered(item, row, measured.last_day)
    evaluation.disagreements = table.disagreements
    return evaluation


def _views(
    panel: Panel, items: Sequence[PastItem], choices: Sequence[Sequence[Choice]], measured: Measured
) -> dict[View, Valuation]:
    """Value a batch on every basis, by each candidate's assumptions."""
    first = Valuation.of(panel.first.policy, items, choices)
    return {
        View(basis, judge.key): view(assumed, measured)
        for judge in panel.candidates
        for assumed in [first.assuming(economics_of(judge.bundle.policy, items))]
        for basis, view in BASES.items()
    }

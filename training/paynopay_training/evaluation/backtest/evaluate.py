"""Take a shard's spooled items through the strategies, and add up what their choices earned."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from paynopay_training.dataset.past_items import PastItem, features_of
from paynopay_training.evaluation.backtest.disagreements import Disagreements, compared
from paynopay_training.evaluation.backtest.plan import Plan
from paynopay_training.evaluation.backtest.shards import Shard
from paynopay_training.evaluation.backtest.slices import Slicer
from paynopay_training.evaluation.backtest.spool import read_spool
from paynopay_training.evaluation.backtest.tally import Tally
from paynopay_training.evaluation.limits import Gains, gains_from_paying
from paynopay_training.evaluation.strategies import (
    BANK,
    FIXED_LIMIT,
    Limits,
    Strategy,
    baselines,
    choose_all,
    use_up_yearly_caps,
)
from paynopay_training.evaluation.valuation import Valuation
from paynopay_training.models.arrays import Matrix


@dataclass
class Evaluation:
    strategies: list[str]  # in the order of the tally's columns
    rivals: list[str]
    tally: Tally = field(default_factory=Tally)
    outcomes: Counter[str] = field(default_factory=Counter)  # of the uncovered items
    days: set[int] = field(default_factory=set)  # on which items were evaluated
    accounts: int = 0
    disagreements: int = 0

    @classmethod
    def merged(cls, parts: Sequence["Evaluation"]) -> "Evaluation":
        whole = cls(parts[0].strategies, parts[0].rivals)
        for part in parts:
            whole.tally.merge(part.tally)
            whole.outcomes += part.outcomes
            whole.days |= part.days
            whole.accounts += part.accounts
            whole.disagreements += part.disagreements
        return whole


def earlier_gains(plan: Plan, last_day: int, shard: Shard) -> Gains:
    """Value the items whose windows ended before the period, on which the limits are chosen."""

    def batches() -> Iterator[tuple[list[PastItem], Matrix]]:
        start = plan.days.start
        for batch in read_spool(shard.folder, last_day, "Choosing the baselines' limits"):
            if items := [item for item in batch if item.window_end < start and item.has_outcome]:
                yield items, features_of([item.request for item in items])

    return gains_from_paying(plan.load().first.policy, batches())


def evaluate_shard(
    plan: Plan, limits: Limits, slicer: Slicer, last_day: int, shard: Shard
) -> Evaluation:
    panel, period = plan.load(), plan.days
    compiled, shown = panel.first.policy, len(compared(panel))
    strategies = {candidate.key: Strategy(candidate.bundle) for candidate in panel.candidates}
    strategies |= baselines(compiled, limits)
    keys, earlier = list(strategies), plan.earlier_in_year(panel)
    rivals = {key: keys.index(key) for key in (FIXED_LIMIT, BANK, keys[0])}
    evaluation, accounts = Evaluation(keys, list(rivals)), set[str]()
    with closing(Disagreements(shard)) as disagreements:
        for batch in read_spool(shard.folder, last_day, "Judging the period's items"):
            if items := [i for i in batch if i.request.day in earlier and i.can_be_evaluated]:
                features = features_of([item.request for item in items])
                use_up_yearly_caps(strategies.values(), items, features)
            items = [item for item in batch if item.request.day in period]
            evaluation.outcomes.update(item.outcome for item in items if item.request.uncovered)
            if not (items := [item for item in items if item.can_be_evaluated]):
                continue
            requests = [item.request for item in items]
            choices = choose_all(strategies.values(), items, features_of(requests))
            valuation = Valuation.of(compiled, items, choices)
            owners = [request.debit.account_id for request in requests]
            evaluation.tally.add(
                valuation, owners, [slicer.slices(request) for request in requests], rivals
            )
            evaluation.days.update(request.day for request in requests if request.uncovered)
            accounts.update(request.debit.account_id for request in requests if request.uncovered)
            for item, row, net_minor in zip(
                items, choices, valuation.net_minor.tolist(), strict=True
            ):
                disagreements.note(item, row[:shown], net_minor[:shown])
    evaluation.accounts, evaluation.disagreements = len(accounts), disagreements.count
    return evaluation

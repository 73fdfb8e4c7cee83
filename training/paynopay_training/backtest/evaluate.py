"""Take a shard's spooled items through the strategies, and add up what their choices earned."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from paynopay_training.backtest.disagreements import Disagreements, compared
from paynopay_training.backtest.plan import Plan
from paynopay_training.backtest.shards import Shard
from paynopay_training.backtest.slices import Slicer
from paynopay_training.backtest.spool import read_spool
from paynopay_training.backtest.tally import Tally
from paynopay_training.limits import Gains, gains_from_paying
from paynopay_training.models.arrays import Matrix
from paynopay_training.past_items import PastItem, features_of
from paynopay_training.strategies import BANK, FIXED_LIMIT, Limits, Strategy, baselines, choose_all
from paynopay_training.valuation import Valuation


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
            if items := [item for item in batch if item.case.day < start and item.has_outcome]:
                yield items, features_of([item.case for item in items])

    return gains_from_paying(plan.load().first.tariff, batches())


def evaluate_shard(
    plan: Plan, limits: Limits, slicer: Slicer, last_day: int, shard: Shard
) -> Evaluation:
    panel, period = plan.load(), plan.days
    tariff, shown = panel.first.tariff, len(compared(panel))
    strategies = {candidate.key: Strategy(candidate.bundle) for candidate in panel.candidates}
    strategies |= baselines(tariff, limits)
    keys = list(strategies)
    rivals = {key: keys.index(key) for key in (FIXED_LIMIT, BANK, keys[0])}
    evaluation, accounts = Evaluation(keys, list(rivals)), set[str]()
    with closing(Disagreements(shard)) as disagreements:
        for batch in read_spool(shard.folder, last_day, "Judging the period's items"):
            items = [item for item in batch if item.case.day in period]
            evaluation.outcomes.update(item.outcome for item in items if item.case.uncovered)
            if not (items := [item for item in items if item.can_be_evaluated]):
                continue
            cases = [item.case for item in items]
            choices = choose_all(strategies.values(), items, features_of(cases))
            valuation = Valuation.of(tariff, items, choices)
            owners = [case.request.account_id for case in cases]
            evaluation.tally.add(valuation, owners, [slicer.slices(case) for case in cases], rivals)
            evaluation.days.update(case.day for case in cases if case.uncovered)
            accounts.update(case.request.account_id for case in cases if case.uncovered)
            for item, row, net_minor in zip(
                items, choices, valuation.net_minor.tolist(), strict=True
            ):
                disagreements.note(item, row[:shown], net_minor[:shown])
    evaluation.accounts, evaluation.disagreements = len(accounts), disagreements.count
    return evaluation

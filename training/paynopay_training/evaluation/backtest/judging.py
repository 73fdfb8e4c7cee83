"""The third step: every way decides each of the period's items, and is held to its outcome."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

from paynopay_training.evaluation.backtest.disagreements import Disagreements, compared
from paynopay_training.evaluation.backtest.plan import Plan
from paynopay_training.evaluation.backtest.shards import Shard
from paynopay_training.evaluation.backtest.slices import Slicer
from paynopay_training.evaluation.backtest.spool import PastItem, read_spool
from paynopay_training.evaluation.backtest.tally import Tally
from paynopay_training.evaluation.backtest.ways import (
    BANK,
    FIXED_LIMIT,
    Limits,
    all_ways,
    choose_all,
)
from paynopay_training.evaluation.backtest.worth import Worth


@dataclass
class Judgement:
    ways: list[str]  # in the order of the tally's columns
    rivals: list[str]
    tally: Tally = field(default_factory=Tally)
    outcomes: Counter[str] = field(default_factory=Counter)  # of the uncovered items
    days: set[int] = field(default_factory=set)  # on which items were judged
    accounts: int = 0
    disagreements: int = 0

    @classmethod
    def merged(cls, parts: Sequence["Judgement"]) -> "Judgement":
        whole = cls(parts[0].ways, parts[0].rivals)
        for part in parts:
            whole.tally.merge(part.tally)
            whole.outcomes += part.outcomes
            whole.days |= part.days
            whole.accounts += part.accounts
            whole.disagreements += part.disagreements
        return whole


def _can_be_judged(item: PastItem) -> bool:
    """If the bank returned a covered item, it had a reason that the log does not show."""
    return item.has_outcome or (item.outcome == "unobserved" and item.request.uncovered)


def judge_shard(
    plan: Plan, limits: Limits, slicer: Slicer, last_day: int, shard: Shard
) -> Judgement:
    panel, period = plan.load(), plan.days
    ways, shown = all_ways(panel, limits), len(compared(panel))
    keys = list(ways)
    rivals = {key: keys.index(key) for key in (FIXED_LIMIT, BANK, keys[0])}
    judgement, accounts = Judgement(keys, list(rivals)), set[str]()
    with closing(Disagreements(shard)) as disagreements:
        for batch in read_spool(shard.folder, last_day, "Judging the period's items"):
            items = [item for item in batch if item.request.day in period]
            judgement.outcomes.update(item.outcome for item in items if item.request.uncovered)
            if not (items := list(filter(_can_be_judged, items))):
                continue
            requests, choices = (
                [item.request for item in items],
                choose_all(list(ways.values()), items),
            )
            worth = Worth(panel.first.policy, items, choices)
            owners = [request.debit.account_id for request in requests]
            judgement.tally.add(
                worth, owners, [slicer.slices(request) for request in requests], rivals
            )
            judgement.days.update(request.day for request in requests if request.uncovered)
            accounts.update(request.debit.account_id for request in requests if request.uncovered)
            for item, row, net_minor in zip(items, choices, worth.net_minor.tolist(), strict=True):
                disagreements.note(item, row[:shown], net_minor[:shown])
    judgement.accounts, judgement.disagreements = len(accounts), disagreements.count
    return judgement

"""Each candidate replayed with one thing changed: a rule, its limit, its cut-off, or its timing."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal, NamedTuple

import polars as pl
from msgspec import Struct

from paynopay_engine.policy.effective import EffectivePolicy
from paynopay_training.backtest.plan import Panel, Plan
from paynopay_training.items.replay.habits import Habits
from paynopay_training.items.replay.ledger import NONE
from paynopay_training.items.strategies import FIXED_LIMIT, Limit, Strategy, up_to

MOST_RULES_VALUED = 40  # of one policy: each costs a further run of all the rest

_CUTOFFS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
_MOST_LIMITS = 8


class WhatIf(NamedTuple):
    strategy: str
    change: Literal["rule", "limit", "cutoff", "nightly"]
    to: str | float  # the id of the rule that is left out, or the setting's value


class Point(Struct):
    """One step of a sweep."""

    at: float
    net_value_minor: dict[Literal["realised"], int]
    paid: int
    good_returned: int
    written_off_minor: int
    provision_minor: int


class Sweep(Struct):
    limits: list[Point]
    cutoffs: list[Point]
    nightly: Point | None = None  # if the strategy only set each account's limit every night


class RuleWorth(Struct):
    """What a rule did. All but the hits of a deciding rule are null if it was not valued."""

    action: str
    hits: int | None  # items that it decided, or whose fees it lowered
    changed: int | None  # of those, the items that would have got the other action without it
    worth_minor: dict[Literal["realised"], int] | None  # the result with it, less that without


def what_ifs(panel: Panel, habits: Habits) -> dict[WhatIf, Strategy]:
    return dict(_strategies(panel, _limits_to_sweep(habits.shortfalls)))


def nightly_what_ifs(plan: Plan) -> dict[WhatIf, Strategy]:
    """Each of these needs a replay of its own. They are numbered after the others."""
    candidates = plan.panel.candidates if plan.nightly else []
    return {WhatIf(one.key, "nightly", 0): Strategy(one.bundle) for one in candidates}


def _limits_to_sweep(shortfalls: Counter[int]) -> list[int]:
    """Choose limits of 1, 2, 5, 10, 20… among those that most items need."""
    needed = Counter[int]()
    for minor, items in shortfalls.items():
        unit = 10 ** (len(str(minor)) - 1)
        needed[next(step * unit for step in (1, 2, 5, 10) if step * unit >= minor)] += items
    commonest = sorted(needed, key=lambda limit: (-needed[limit], limit))[:_MOST_LIMITS]
    return sorted({0, *commonest, max(needed)})


def _strategies(panel: Panel, limits: Sequence[int]) -> Iterator[tuple[WhatIf, Strategy]]:
    for candidate in panel.candidates:
        bundle, changed = candidate.bundle, partial(Strategy, candidate.bundle)
        for rule in bundle.policy.definition.rule[:MOST_RULES_VALUED]:
            yield WhatIf(candidate.key, "rule", rule.id), changed(partial(_without, rule.id))
        for limit in limits:
            yield WhatIf(candidate.key, "limit", limit), changed(partial(replace, limit=limit))
        for cutoff in _CUTOFFS if bundle.model else ():
            yield WhatIf(candidate.key, "cutoff", cutoff), changed(partial(_cutting_off, cutoff))
    for limit in limits:
        yield WhatIf(FIXED_LIMIT, "limit", limit), up_to(panel.first, Limit(limit))


def _without(rule_id: str, policy: EffectivePolicy) -> EffectivePolicy:
    mandatory, others, waivers = (
        [one for one in rules if one.rule.id != rule_id]
        for rules in (policy.mandatory_rules, policy.other_rules, policy.waivers)
    )
    return replace(policy, mandatory_rules=mandatory, other_rules=others, waivers=waivers)


def _cutting_off(cutoff: float, policy: EffectivePolicy) -> EffectivePolicy:
    economics = policy.economics.model_copy(update={"method": "cutoff", "cutoff": cutoff})
    return replace(policy, economics=economics)


def committee_figures(
    panel: Panel, asked: Sequence[WhatIf], first: int, replayed: pl.LazyFrame
) -> tuple[dict[str, dict[str, RuleWorth]], dict[str, Sweep]]:
    """Give the rules' worth and the sweeps. The what-ifs' lines are numbered from `first` on."""
    numbers = {one: number for number, one in enumerate(asked, first)}
    names = "realised_minor", "paid", "good", "written_off_minor", "provision_minor"
    totals = replayed.group_by("strategy").agg(pl.col(names).sum()).collect(engine="streaming")
    sums = totals.rows_by_key("strategy", unique=True)

    def summed(number: int) -> tuple[int, ...]:
        return tuple(sums.get(number, [0] * len(names)))

    def decisions(number: int) -> pl.LazyFrame:
        own = replayed.filter(pl.col("item") != NONE, strategy=number)
        charged = pl.col("fees_minor") + pl.col("return_fees_minor")
        return own.select("account_id", "item", "paid", "decided_by", charged=charged)

    def worth(own: int, key: str, rule_id: str, action: str) -> RuleWorth:
        decided = pl.col("decided_by") == rule_id
        if (number := numbers.get(WhatIf(key, "rule", rule_id))) is None:
            hits = decisions(own).select(decided.sum()).collect().item()
            return RuleWorth(action, None if action == "waive" else hits, None, None)
        hit = pl.col("charged_right") > pl.col("charged") if action == "waive" else decided
        # An item with no line was covered, and so paid.
        turned = hit & (pl.col("paid") != pl.col("paid_right").fill_null(True))
        both = decisions(own).join(decisions(number), on=["account_id", "item"], how="left")
        hits, changed = both.select(hits=hit.sum(), changed=turned.sum()).collect().row(0)
        return RuleWorth(action, hits, changed, {"realised": summed(own)[0] - summed(number)[0]})

    sweeps = {one.strategy: Sweep([], []) for one in asked}
    for (strategy, change, to), number in numbers.items():
        if not isinstance(to, str):
            realised_minor, *others = summed(number)
            sweep, point = sweeps[strategy], Point(to, {"realised": realised_minor}, *others)
            if change == "nightly":
                sweep.nightly = point
            else:
                (sweep.limits if change == "limit" else sweep.cutoffs).append(point)
    rules = {
        one.key: {
            r.id: worth(own, one.key, r.id, r.action) for r in one.bundle.policy.definition.rule
        }
        for own, one in enumerate(panel.candidates)
    }
    return rules, sweeps

"""Each candidate decided again with one thing changed: a rule, its limit, or its cut-off."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal, NamedTuple

from msgspec import Struct
from numpy.typing import NDArray

from paynopay_engine.core import Bundle, Choice
from paynopay_engine.policy.compiled import Alteration
from paynopay_engine.policy.effective import EffectivePolicy
from paynopay_training.dataset.past_items import PastItem
from paynopay_training.evaluation.backtest.plan import Panel
from paynopay_training.evaluation.backtest.tally import BASES, Sums, add_to
from paynopay_training.evaluation.economics import Measured
from paynopay_training.evaluation.strategies import FIXED_LIMIT, Strategy, choose_all, up_to
from paynopay_training.evaluation.valuation import Valuation
from paynopay_training.models.arrays import Matrix

MOST_RULES_VALUED = 40  # of one policy: each costs a further run of all the rest

_CUTOFFS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)
_MOST_LIMITS = 8
_SHOWN = ("paid_cured", "paid_not_cured", "returned_cured", "exposure_minor")


class WhatIf(NamedTuple):
    strategy: str
    change: Literal["rule", "limit", "cutoff"]
    to: str | float  # the id of the rule that is left out, or the setting's value


class Point(Struct):
    """One step of a sweep, on the items with an outcome."""

    at: float
    net_value_minor: dict[str, int]  # by basis
    paid_cured: int
    paid_not_cured: int
    returned_cured: int
    exposure_minor: int


class Sweep(Struct):
    limits: list[Point]
    cutoffs: list[Point]


class RuleWorth(Struct):
    """What a rule did. All but the hits of a deciding rule are null if it was not valued."""

    action: str
    hits: int | None  # items that it decided, or whose fees it lowered
    changed: int | None  # items that would have got the other action without it
    worth_minor: dict[str, int] | None  # by basis: the net value with it, less that without


def round_limit(shortfall_minor: int) -> int:
    """Give the first of 1, 2, 5, 10, 20… that is at least this."""
    unit: int = 10 ** (len(str(shortfall_minor)) - 1)
    return next(step * unit for step in (1, 2, 5, 10) if step * unit >= shortfall_minor)


def limits_to_sweep(shortfalls: Counter[int]) -> list[int]:
    """Choose round limits among those that items need, the commonest first."""
    commonest = sorted(shortfalls, key=lambda limit: (-shortfalls[limit], limit))[:_MOST_LIMITS]
    return sorted({0, *commonest, max(shortfalls)})


class WhatIfs:
    """Adds up one shard's what-ifs. `sums` has a column for each of `strategies`, in order."""

    def __init__(self, panel: Panel, limits: Sequence[int], measured: Measured) -> None:
        self._panel, self._measured = panel, measured
        self.strategies = dict(_strategies(panel, limits))
        self.sums: Sums[str] = {}
        self.hits: Counter[tuple[str, str | None]] = Counter()  # by candidate and decider

    def add(
        self,
        items: Sequence[PastItem],
        features: Matrix,
        own: Sequence[Sequence[Choice]],
        valued: Valuation,
    ) -> None:
        """Add a batch. Each row of `own`, and of `valued`, begins with the candidates' choices."""
        keys = [candidate.key for candidate in self._panel.candidates]
        self.hits.update(
            (key, one.decided_by) for row in own for key, one in zip(keys, row, strict=False)
        )
        valuation = Valuation.of(
            self._panel.first.policy, items, choose_all(self.strategies.values(), items, features)
        )
        # The sweep of fixed limits is nobody's own, and is not compared.
        columns = [
            keys.index(one.strategy) if one.strategy in keys else 0 for one in self.strategies
        ]
        metrics = valuation.metrics()
        added: dict[str, NDArray[Any]] = {name: metrics[name] for name in _SHOWN}
        added["changed"] = valuation.paid != valued.paid[:, columns]
        added["dearer"] = valuation.fees_minor > valued.fees_minor[:, columns]
        for basis, view in BASES.items():
            added[basis] = view(valuation, self._measured).net_minor
        for name, values in added.items():
            add_to(self.sums, name, values.sum(axis=0))


def _strategies(panel: Panel, limits: Sequence[int]) -> Iterator[tuple[WhatIf, Strategy]]:
    for candidate in panel.candidates:
        bundle, changed = candidate.bundle, partial(_changed, candidate.bundle)
        for rule in bundle.policy.definition.rule[:MOST_RULES_VALUED]:
            yield WhatIf(candidate.key, "rule", rule.id), changed(partial(_without, rule.id))
        for limit in limits:
            yield WhatIf(candidate.key, "limit", limit), changed(partial(replace, limit=limit))
        for cutoff in _CUTOFFS if bundle.model else ():
            yield WhatIf(candidate.key, "cutoff", cutoff), changed(partial(_cutting_off, cutoff))
    for limit in limits:
        yield WhatIf(FIXED_LIMIT, "limit", limit), up_to(panel.first.policy, limit)


def _changed(bundle: Bundle, alter: Alteration) -> Strategy:
    return Strategy(replace(bundle, policy=bundle.policy.altered(alter)))


def _without(rule_id: str, policy: EffectivePolicy) -> EffectivePolicy:
    mandatory, others, waivers = (
        [one for one in rules if one.rule.id != rule_id]
        for rules in (policy.mandatory_rules, policy.other_rules, policy.waivers)
    )
    return replace(policy, mandatory_rules=mandatory, other_rules=others, waivers=waivers)


def _cutting_off(cutoff: float, policy: EffectivePolicy) -> EffectivePolicy:
    economics = policy.economics.model_copy(update={"method": "cutoff", "cutoff": cutoff})
    return replace(policy, economics=economics)


def sweeps_of(asked: Sequence[WhatIf], sums: Sums[str]) -> dict[str, Sweep]:
    sweeps = {one.strategy: Sweep([], []) for one in asked}
    for column, (strategy, change, to) in enumerate(asked):
        if not isinstance(to, str):
            net_minor: dict[str, int] = {basis: int(sums[basis][column]) for basis in BASES}
            points = sweeps[strategy].limits if change == "limit" else sweeps[strategy].cutoffs
            points.append(Point(to, net_minor, *(int(sums[name][column]) for name in _SHOWN)))
    return sweeps


def rules_of(
    panel: Panel,
    asked: Sequence[WhatIf],
    sums: Sums[str],
    hits: Counter[tuple[str, str | None]],
    net_minor: dict[str, dict[str, int]],
) -> dict[str, dict[str, RuleWorth]]:
    """Give each candidate's rules by id. `net_minor` is by candidate and basis."""
    columns = {one: column for column, one in enumerate(asked)}

    def worth(key: str, rule_id: str, action: str) -> RuleWorth:
        decided = None if action == "waive" else hits[key, rule_id]
        if (column := columns.get(WhatIf(key, "rule", rule_id))) is None:
            return RuleWorth(action, decided, None, None)
        return RuleWorth(
            action,
            int(sums["dearer"][column]) if decided is None else decided,
            int(sums["changed"][column]),
            {basis: net_minor[key][basis] - int(sums[basis][column]) for basis in BASES},
        )

    return {
        one.key: {r.id: worth(one.key, r.id, r.action) for r in one.bundle.policy.definition.rule}
        for one in panel.candidates
    }

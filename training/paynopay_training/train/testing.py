"""How a trained model did on the test rows. Nothing here feeds back into the model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from paynopay_contracts.manifest import Feature
from paynopay_engine.core import Bundle
from paynopay_engine.features.catalogue import FEATURES
from paynopay_training.dataset.rows import Rows
from paynopay_training.dataset.split import Split
from paynopay_training.evaluation.economics import Measured
from paynopay_training.evaluation.limits import best_limits, gains_from_paying
from paynopay_training.evaluation.strategies import (
    FIXED_LIMIT,
    PAY_ALL,
    PERFECT,
    RETURN_ALL,
    Strategy,
    baselines,
    choose_all,
    use_up_yearly_caps,
)
from paynopay_training.evaluation.valuation import Valuation
from paynopay_training.models import metrics
from paynopay_training.models.arrays import BoolArray, IntArray, Matrix, Scorer, Vector

_SIZE_QUANTILES = (0.25, 0.5, 0.75, 0.9)
_GROUPS = {name: group for group, names in FEATURES.items() for name in names}


@dataclass(frozen=True)
class Importance:
    name: str
    value: float  # the AUC lost


@dataclass(frozen=True)
class SizeBand:
    up_to_minor: int  # of added overdraft
    band: metrics.Band


@dataclass(frozen=True)
class Result:
    """What one strategy earned on the test rows."""

    net_value_minor: int
    paid_share: float
    cured_returned: int
    not_cured_paid: int


@dataclass(frozen=True)
class Evaluation:
    probabilities: Vector
    by_size: list[SizeBand]
    group_importance: list[Importance]
    feature_importance: list[Importance]
    fixed_limit_minor: int  # chosen on the rows that the model was fitted on
    results: dict[str, Result]
    model_curve: tuple[Vector, Vector]
    limit_curve: tuple[Vector, Vector]


def evaluate(
    score: Scorer,
    features: Sequence[Feature],
    inputs: Matrix,
    split: Split,
    bundle: Bundle,
    measured: Measured,
) -> Evaluation:
    """Test a bundle. `score` gives its probabilities, and `inputs` is the test rows' matrix."""
    test, probabilities = split.test, score(inputs)
    limits = best_limits(gains_from_paying(bundle.policy, split.final.batches(), measured))
    rivals = baselines(bundle.policy, limits)
    strategies = {"model": Strategy(bundle)} | {
        name: rivals[name] for name in (FIXED_LIMIT, PAY_ALL, RETURN_ALL, PERFECT)
    }
    for batch in _decided(split.earlier_in_year).batches():
        use_up_yearly_caps(strategies.values(), *batch)
    valuation = _value(strategies.values(), split.test_period, bundle)
    paid, net_minor, expected_minor = (
        dict(zip(strategies, columns.T, strict=True))
        for columns in (
            valuation.paid,
            valuation.net_minor,
            valuation.expected_minor(probabilities),
        )
    )

    def result(name: str) -> Result:
        return Result(
            net_value_minor=int(net_minor[name].sum()),
            paid_share=float(paid[name].mean()),
            cured_returned=int((test.cured & ~paid[name]).sum()),
            not_cured_paid=int((~test.cured & paid[name]).sum()),
        )

    def curve(name: str, merit: Vector | IntArray) -> tuple[Vector, Vector]:
        return profit_curve(paid[name], merit, net_minor[PAY_ALL], net_minor[RETURN_ALL])

    def importance(names: list[str]) -> list[Importance]:
        """Rank the names by the AUC lost when all the columns of each are shuffled."""
        distinct = list(dict.fromkeys(names))
        groups = [[i for i, other in enumerate(names) if other == name] for name in distinct]
        losses = metrics.importance(score, inputs, test.cured, groups)
        return sorted(map(Importance, distinct, losses), key=lambda entry: -entry.value)

    return Evaluation(
        probabilities=probabilities,
        by_size=_by_size(test, probabilities),
        group_importance=importance([_group(feature) for feature in features]),
        feature_importance=importance([_whole_name(feature) for feature in features]),
        fixed_limit_minor=limits.fixed_minor,
        results={name: result(name) for name in strategies},
        model_curve=curve("model", expected_minor[PAY_ALL] - expected_minor[RETURN_ALL]),
        limit_curve=curve(FIXED_LIMIT, -test.shortfall_minor),
    )


def _decided(rows: Rows) -> Rows:
    return rows[np.array([item.can_be_evaluated for item in rows.past_item], np.bool_)]


def _value(strategies: Collection[Strategy], period: Rows, bundle: Bundle) -> Valuation:
    """Value the rows with an outcome. Those that the bank returned still count towards caps."""
    decided = _decided(period)
    choices = [row for batch in decided.batches() for row in choose_all(strategies, *batch)]
    known = decided.has_outcome
    items = decided.past_item[known].tolist()
    return Valuation.of(bundle.policy, items, list(compress(choices, known)))


def profit_curve(
    paid: BoolArray, merit: Vector | IntArray, if_paid: IntArray, if_returned: IntArray
) -> tuple[Vector, Vector]:
    """Trace the share paid and the net value as items are paid from the highest merit down.

    Those that the strategy paid come first, so that the curve passes through its result.
    """
    order = np.column_stack([~paid, -merit])
    _, rank, items = np.unique(order, axis=0, return_inverse=True, return_counts=True)
    gains = np.bincount(rank.ravel(), if_paid - if_returned)
    return np.cumsum([0, *items]) / len(merit), if_returned.sum() + np.cumsum([0, *gains])


def _group(feature: Feature) -> str:
    if feature.source == "engine":
        return _GROUPS[feature.key]
    return _GROUPS["amount_minor"] if feature.source == "item_type" else "The bank's attributes"


def _whole_name(feature: Feature) -> str:
    """Return the name that all the columns of one text feature share."""
    return feature.model_copy(update={"equals": None}).name


def _by_size(test: Rows, probabilities: Vector) -> list[SizeBand]:
    sizes = np.array([item.exposure.overdraft_minor for item in test.past_item])
    bands = np.searchsorted(np.quantile(sizes, _SIZE_QUANTILES), sizes)
    return [
        SizeBand(int(sizes[rows].max()), metrics.band(test.cured, probabilities, rows, test.weight))
        for rows in (bands == band for band in np.unique(bands))
    ]

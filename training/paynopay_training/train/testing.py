"""How a trained model did on the test rows. Nothing here feeds back into the model."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from paynopay_contracts.manifest import Feature
from paynopay_engine.core import Bundle
from paynopay_engine.features.catalogue import FEATURES
from paynopay_engine.model.calibration import calibrate
from paynopay_engine.model.scoring import Graph
from paynopay_training.dataset.rows import Rows
from paynopay_training.evaluation.fairness import Fairness, FairnessBook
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
from paynopay_training.models.arrays import BoolArray, IntArray, Scorer, Vector
from paynopay_training.models.directions import wrong_way_shares
from paynopay_training.train.preparation import Prepared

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
    fixed_limit_minor: int
    results: dict[str, Result]
    model_curve: tuple[Vector, Vector]
    limit_curve: tuple[Vector, Vector]
    wrong_way: Vector  # by column
    fairness: dict[str, Fairness]


@dataclass(frozen=True)
class Profit:
    """What a bundle and the baselines earn on the test rows, as a backtest counts it."""

    strategies: list[str]  # the valuation's columns, the model's first
    valuation: Valuation
    fixed_limit_minor: int  # chosen on the rows that the model was fitted on
    fairness: dict[str, Fairness]


def profit_on_test(prepared: Prepared, bundle: Bundle, by: Sequence[str] = ()) -> Profit:
    split, policy = prepared.split, bundle.policy
    limits = best_limits(gains_from_paying(policy, split.final.batches(), prepared.measured))
    rivals = baselines(policy, limits)
    strategies = {"model": Strategy(bundle)} | {
        name: rivals[name] for name in (FIXED_LIMIT, PAY_ALL, RETURN_ALL, PERFECT)
    }
    for batch in _decided(split.earlier_in_year).batches():
        use_up_yearly_caps(strategies.values(), *batch)
    # Those that the bank returned have no value, and still count towards caps.
    decided, book = _decided(split.test_period), FairnessBook(by)
    choices = [
        row for batch in decided.batches() for row in choose_all(strategies.values(), *batch)
    ]
    own = (row[0] for row in choices)
    book.add_decided(decided.past_item.tolist(), decided.engine_features, own, bundle.model)
    known = list(compress(choices, decided.has_outcome))
    valuation = Valuation.of(policy, split.test.past_item.tolist(), known)
    return Profit(list(strategies), valuation, limits.fixed_minor, book.findings())


def scorer_of(bundle: Bundle) -> Scorer:
    """Make a function from a model's own columns to its probabilities."""
    assert bundle.model
    graph, calibration = Graph(bundle.model.onnx), bundle.model.manifest.calibration
    return lambda rows: calibrate(calibration, graph.run(rows))


def evaluate(prepared: Prepared, bundle: Bundle, by: Sequence[str]) -> Evaluation:
    test, features, score = prepared.split.test, prepared.inputs.features, scorer_of(bundle)
    inputs = test.matrix(prepared.inputs.columns)
    probabilities, profit = score(inputs), profit_on_test(prepared, bundle, by)
    strategies, valuation = profit.strategies, profit.valuation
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
        fixed_limit_minor=profit.fixed_limit_minor,
        results={name: result(name) for name in strategies},
        model_curve=curve("model", expected_minor[PAY_ALL] - expected_minor[RETURN_ALL]),
        limit_curve=curve(FIXED_LIMIT, -test.shortfall_minor),
        wrong_way=wrong_way_shares(score, inputs, prepared.inputs.directions),
        fairness=profit.fairness,
    )


def _decided(rows: Rows) -> Rows:
    return rows[np.array([item.can_be_evaluated for item in rows.past_item], np.bool_)]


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

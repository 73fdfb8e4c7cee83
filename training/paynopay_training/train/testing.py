"""How a trained model did on the test rows. Nothing here feeds back into the model."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from paynopay_contracts.manifest import Feature
from paynopay_contracts.policy import Policy
from paynopay_engine.features.catalogue import FEATURES
from paynopay_training.dataset.split import Split
from paynopay_training.models import metrics
from paynopay_training.models.arrays import Matrix, Scorer, Vector
from paynopay_training.train.profit import Result, Stakes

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
class Evaluation:
    chances: Vector
    by_size: list[SizeBand]
    group_importance: list[Importance]
    feature_importance: list[Importance]
    fixed_limit_minor: int  # chosen on the rows that the model was fitted on
    results: dict[str, Result]
    model_curve: tuple[Vector, Vector]
    limit_curve: tuple[Vector, Vector]


def evaluate(
    score: Scorer, features: Sequence[Feature], inputs: Matrix, split: Split, policy: Policy
) -> Evaluation:
    """`score` gives probabilities, and `inputs` is the test rows' matrix."""
    test, chances = split.test, score(inputs)
    stakes = Stakes(test, policy)
    advantage = stakes.advantage(chances)
    limit_minor = Stakes(split.final, policy).best_limit_minor()
    choices = {
        "model": advantage >= 0,
        "fixed_limit": test.shortfall_minor <= limit_minor,
        "pay_all": np.full(len(test), True),
        "return_all": np.full(len(test), False),
        "perfect_knowledge": test.cured,
    }

    def importance(names: list[str]) -> list[Importance]:
        """Columns of one name are shuffled together."""
        distinct = list(dict.fromkeys(names))
        groups = [[i for i, other in enumerate(names) if other == name] for name in distinct]
        losses = metrics.importance(score, inputs, test.cured, groups)
        return sorted(map(Importance, distinct, losses), key=lambda entry: -entry.value)

    return Evaluation(
        chances=chances,
        by_size=_by_size(stakes.overdraft_minor, chances, split),
        group_importance=importance([_group(feature) for feature in features]),
        feature_importance=importance([_whole_name(feature) for feature in features]),
        fixed_limit_minor=limit_minor,
        results={name: stakes.result(paid) for name, paid in choices.items()},
        model_curve=stakes.curve(advantage),
        limit_curve=stakes.curve(-test.shortfall_minor.astype(np.float64)),
    )


def _group(feature: Feature) -> str:
    if feature.source == "engine":
        return _GROUPS[feature.key]
    return _GROUPS["amount_minor"] if feature.source == "item_type" else "The bank's attributes"


def _whole_name(feature: Feature) -> str:
    """One name for all the columns of one text."""
    return feature.model_copy(update={"equals": None}).name


def _by_size(overdraft_minor: Vector, chances: Vector, split: Split) -> list[SizeBand]:
    bands = np.searchsorted(np.quantile(overdraft_minor, _SIZE_QUANTILES), overdraft_minor)
    return [
        SizeBand(int(overdraft_minor[rows].max()), metrics.band(split.test.cured, chances, rows))
        for rows in (bands == band for band in np.unique(bands))
    ]

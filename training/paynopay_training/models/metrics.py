"""How good a model's probabilities are. Where rows share an account, so does their luck."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_curve

from paynopay_training.models.arrays import BoolArray, IntArray, Matrix, Scorer, Vector

_RESAMPLES = 1_000
_IMPORTANCE_ROWS = 2_500  # of each outcome, at most


@dataclass(frozen=True)
class Band:
    """Some rows: how many, their mean probability, and the share that were positive."""

    rows: int
    predicted: float
    observed: float


def auc(outcomes: BoolArray, scores: Vector) -> float:
    """The chance that a positive row outscores a negative one. Both kinds must be present."""
    return _auc_of_ranks(outcomes, _ranks(scores), np.ones(len(outcomes), np.int64))


def brier(outcomes: BoolArray, probabilities: Vector) -> float:
    return float(np.mean((probabilities - outcomes) ** 2))


def log_loss(outcomes: BoolArray, probabilities: Vector) -> float:
    return float(-np.mean(np.log(np.where(outcomes, probabilities, 1 - probabilities))))


def account_resamples(accounts: IntArray, resamples: int = _RESAMPLES) -> Iterator[IntArray]:
    """Draw whole accounts with replacement, and yield how often each row was drawn."""
    distinct, index = np.unique(accounts, return_inverse=True)
    random = np.random.default_rng(0)
    for _ in range(resamples):
        drawn = random.integers(len(distinct), size=len(distinct))
        yield np.bincount(drawn, minlength=len(distinct))[index]


def interval(estimates: Sequence[float]) -> tuple[float, float]:
    """The middle 95% of a bootstrap's estimates."""
    low, high = np.quantile(estimates, [0.025, 0.975])
    return float(low), float(high)


def auc_interval(outcomes: BoolArray, scores: Vector, accounts: IntArray) -> tuple[float, float]:
    ranks = _ranks(scores)
    return interval(
        [
            _auc_of_ranks(outcomes, ranks, drawn)
            for drawn in account_resamples(accounts)
            if drawn[outcomes].any() and drawn[~outcomes].any()
        ]
    )


def roc(outcomes: BoolArray, scores: Vector) -> tuple[Vector, Vector]:
    """The shares of negative and of positive rows above each cut-off."""
    negatives, positives, _ = roc_curve(outcomes, scores)
    return negatives, positives


def band(outcomes: BoolArray, probabilities: Vector, rows: BoolArray) -> Band:
    return Band(int(rows.sum()), float(probabilities[rows].mean()), float(outcomes[rows].mean()))


def calibration_bands(outcomes: BoolArray, probabilities: Vector, most: int = 10) -> list[Band]:
    """Bands of about equal size, lowest first. Equal probabilities stay together."""
    count = max(1, min(most, len(outcomes) // 20))
    edges = np.quantile(probabilities, np.arange(1, count) / count)
    places = np.searchsorted(edges, probabilities)
    return [band(outcomes, probabilities, places == place) for place in np.unique(places)]


def importance(
    score: Scorer, rows: Matrix, outcomes: BoolArray, groups: Sequence[Sequence[int]]
) -> list[float]:
    """The AUC lost when each group of columns is shuffled between rows."""
    random = np.random.default_rng(0)
    # Each outcome is sampled apart, so that the rarer one is shuffled several times over.
    sample = np.concatenate(
        [
            np.resize(random.permutation(np.flatnonzero(kind)), min(len(rows), _IMPORTANCE_ROWS))
            for kind in (outcomes, ~outcomes)
        ]
    )
    donors = rows[random.integers(len(rows), size=len(sample))]
    rows, outcomes = rows[sample], outcomes[sample]
    whole = auc(outcomes, score(rows))
    losses = []
    for columns in groups:
        shuffled = rows.copy()
        shuffled[:, columns] = donors[:, columns]
        losses.append(whole - auc(outcomes, score(shuffled)))
    return losses


def _ranks(scores: Vector) -> IntArray:
    return np.unique(scores, return_inverse=True)[1]


def _auc_of_ranks(outcomes: BoolArray, ranks: IntArray, weights: IntArray) -> float:
    positives = np.bincount(ranks, weights * outcomes)
    negatives = np.bincount(ranks, weights * ~outcomes)
    beaten = np.cumsum(negatives) - negatives / 2
    return float((positives * beaten).sum() / (positives.sum() * negatives.sum()))

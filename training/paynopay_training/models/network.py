"""A tanh network with a logistic output, stopped early on rows that the caller holds out."""

import copy
import math
from dataclasses import dataclass

import numpy as np
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from threadpoolctl import threadpool_limits

from paynopay_training.models.arrays import BoolArray, Matrix, Vector
from paynopay_training.models.metrics import log_loss
from paynopay_training.models.signed_log import SignedLogScaler

BATCH_ROWS = 128

_MARGIN = 1e-9
_LEAST_GAIN = 1e-5
_LEAST_UPDATES = 20  # between two looks at the validation rows


@dataclass(frozen=True)
class Network:
    pipeline: Pipeline
    losses: list[float]  # on the validation rows, after each round

    def predict_proba(self, rows: Matrix) -> Vector:
        chances: Vector = self.pipeline[-1].predict_proba(self._inputs(rows))
        return chances

    def activations(self, rows: Matrix) -> Vector:
        """Of the first hidden layer."""
        layers = self.pipeline[-1]
        hidden: Vector = np.tanh(self._inputs(rows) @ layers.coefs_[0] + layers.intercepts_[0])
        return hidden

    def input_weights(self) -> Vector:
        """For each column, the sum of its squared weights in the first matrix."""
        squares: Vector = (self.pipeline[-1].coefs_[0] ** 2).sum(axis=1)
        if len(self.pipeline) == 1:
            return squares
        scaler = self.pipeline[0]
        own, flags = np.split(squares, [scaler.n_features_in_])
        own[scaler.flagged_] += flags
        return own

    def _inputs(self, rows: Matrix) -> Vector:
        scaled = self.pipeline[0].transform(rows) if len(self.pipeline) > 1 else rows
        return np.asarray(scaled, np.float64)


def fit_network(
    training: tuple[Matrix, BoolArray],
    validation: tuple[Matrix, BoolArray] | None,
    *,
    layers: tuple[int, ...],
    signed_log: bool,
    penalty: float,
    learning_rate: float,
    most_rounds: int,
    patience: int = 0,
    weights: Vector | None = None,
) -> Network:
    """With validation rows, keep the round of lowest log loss on them. Without, keep the last.

    A round is one pass over the rows, or several over a small table. The penalty on squared
    weights is set against the loss of the whole table, so it counts for more on a small one.
    """
    rows, outcomes = training
    front = [SignedLogScaler().fit(rows)] if signed_log else []
    layered = MLPClassifier(
        layers,
        activation="tanh",
        alpha=penalty * min(len(rows), BATCH_ROWS) / len(rows),
        batch_size=min(len(rows), BATCH_ROWS),
        learning_rate_init=learning_rate,
        random_state=np.random.RandomState(0),  # a plain seed would shuffle every pass alike
    )
    learning = Network(make_pipeline(*front, layered), [])
    inputs, best, best_round = learning._inputs(rows), layered, 0
    held_out = learning._inputs(validation[0]) if validation else None
    passes = math.ceil(_LEAST_UPDATES / math.ceil(len(rows) / BATCH_ROWS)) if validation else 1
    losses = learning.losses
    with threadpool_limits(1):
        for round_ in range(most_rounds):
            for _ in range(passes):
                layered.partial_fit(inputs, outcomes, sample_weight=weights, classes=[False, True])
            if validation:
                chances = layered.predict_proba(held_out)[:, 1].clip(_MARGIN, 1 - _MARGIN)
                losses.append(log_loss(validation[1], chances))
                if round_ == 0 or losses[-1] < losses[best_round] - _LEAST_GAIN:
                    best, best_round = copy.deepcopy(layered), round_
                elif round_ - best_round >= patience:
                    break
    return Network(make_pipeline(*front, best), losses)

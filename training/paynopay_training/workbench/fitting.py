"""Following a recipe from training rows to a model, and the run that its report describes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.model.scoring import Graph
from paynopay_training.models.arrays import Vector
from paynopay_training.workbench.encoder import Encoder
from paynopay_training.workbench.findings import Finding
from paynopay_training.workbench.kinds import Encoded, Encoding, Fitted, Labels, Model, Selection
from paynopay_training.workbench.recipe import Recipe
from paynopay_training.workbench.samples import Parts, Roles, Sample
from paynopay_training.workbench.steps.columns import Columns
from paynopay_training.workbench.steps.family import FamilyModel

BASELINES = ("boosting", "logistic")
_BATCH_ROWS = 2_048


@dataclass(frozen=True)
class Trained:
    encoder: Encoder
    fitted: Fitted
    findings: Sequence[Finding]  # of the selections and the model

    def encode(self, sample: Sample) -> Encoded:
        return Encoded(self.encoder.encode(sample.features), sample, self.encoder)

    def score(self, features: pl.DataFrame) -> Vector:
        """In batches: an SVM needs memory for each row times each support vector."""
        matrix = self.encoder.encode(features)
        batches = np.split(matrix, range(_BATCH_ROWS, len(matrix), _BATCH_ROWS))
        return np.concatenate([self.graph.run(batch) for batch in batches])

    @cached_property
    def graph(self) -> Graph:
        """Its `run` scores an encoded matrix."""
        return Graph(self.fitted.graph)


@dataclass(frozen=True)
class Run:
    recipe: Recipe
    table: pl.DataFrame  # every row and column, as read; a sample's `positions` point into it
    roles: Roles
    labels: Labels
    sample: Sample  # every row with an outcome
    parts: Parts
    model: Trained
    baselines: dict[str, Trained]

    @cached_property
    def scores(self) -> Vector:
        """The model's, for every row of the table, with or without an outcome."""
        return self.model.score(self.table)

    def scores_of(self, sample: Sample) -> Vector:
        return self.scores[sample.positions]


def train(
    training: Sample,
    validation: Sample,
    encoding: Encoding,
    model: Model,
    selections: Sequence[Selection] = (),
) -> Trained:
    findings: list[Finding] = []
    for selection in selections:
        selected = selection.select(training, validation)
        if not selected.columns:
            raise PaynopayError(
                f"selection kept none of {training.features.width} columns: loosen or remove the"
                " recipe's [[select]] steps, or use a table that says more about the target"
            )
        training, validation = (part.keeping(selected.columns) for part in (training, validation))
        findings += selected.findings
    encoder = encoding.learn(training)
    fitted = model.fit(
        *(Encoded(encoder.encode(part.features), part, encoder) for part in (training, validation))
    )
    return Trained(encoder, fitted, [*findings, *fitted.findings])


def train_recipe(recipe: Recipe, training: Sample, validation: Sample) -> Trained:
    return train(training, validation, recipe.encoding, recipe.model, recipe.selections)


def train_baselines(training: Sample, validation: Sample) -> dict[str, Trained]:
    """On every usable column, whatever the recipe selects."""
    return {
        family: train(training, validation, Columns(), FamilyModel(family=family))
        for family in BASELINES
    }

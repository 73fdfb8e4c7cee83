"""Turns a fitted estimator into a bundle's graph and manifest."""

import warnings
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from typing import Any

import numpy as np

from paynopay_contracts.manifest import (
    DRIVERS_OUTPUT,
    Calibration,
    Feature,
    Manifest,
    ReferenceRow,
    TrainingData,
)
from paynopay_engine.model.calibration import calibrate
from paynopay_engine.model.scoring import Graph, Model
from paynopay_engine.policy.calendar import date_of
from paynopay_training.items.table import Items
from paynopay_training.models.arrays import Matrix, Vector
from paynopay_training.models.families import Export
from paynopay_training.models.gate import Probe, check_export, depends_on_batch
from paynopay_training.train.distributions import distributions
from paynopay_training.train.history import History
from paynopay_training.train.preparation import Prepared

_LIBRARIES = ("paynopay", "numpy", "onnx", "onnxruntime", "scikit-learn", "skl2onnx")
_REFERENCE_ROWS = 16


@dataclass(frozen=True)
class Exported:
    manifest: Manifest
    graph: bytes
    probes: list[Probe]


def export_model(
    prepared: Prepared,
    family: str,
    export: Export,
    estimator: Any,
    calibration: Calibration,
    unseen_probabilities: Vector | None = None,
) -> Exported:
    """Export an estimator that was fitted on the rows before the test, if it passes the gate."""
    history, split, features = prepared.history, prepared.split, prepared.inputs.features
    columns, each_alone = prepared.inputs.columns, np.arange(len(features))
    inputs, model = split.final.matrix(columns), export(estimator, each_alone)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        probes = check_export(estimator, model, split.test.matrix(columns))
    row_by_row = depends_on_batch(model, inputs)
    graph = Graph(model, row_by_row=row_by_row)
    has_drivers = DRIVERS_OUTPUT in graph.output_names
    manifest = Manifest(
        family=family,
        currency=history.currency,
        time_zone=history.terms.calendar.zone.key,
        horizon_business_days=history.window.horizon,
        features=features,
        calibration=calibration,
        training=_training_data(history, split.final, inputs),
        libraries={name: version(name) for name in _LIBRARIES},
        reference_rows=_reference_rows(graph, inputs),
        distributions=distributions(
            lambda rows: calibrate(calibration, graph.run(rows)),
            features,
            inputs,
            unseen_probabilities,
        ),
        economics=prepared.measured.figures.economics,
        drivers=prepared.inputs.drivers if has_drivers else None,
        typical=list(map(_typical, features, inputs.T)) if has_drivers else None,
        row_by_row=row_by_row or None,
    )
    return Exported(manifest, model, probes)


def standing_in(manifest: Manifest, graph: bytes) -> Model:
    """Make a model of another fit of the same inputs, which is used in training and never saved."""
    unknown = np.full((1, len(manifest.features)), np.nan, np.float32)
    own = {
        "drivers": None,
        "typical": None,
        "reference_rows": _reference_rows(Graph(graph), unknown),
    }
    return Model(manifest.model_copy(update=own), graph)


def _typical(feature: Feature, values: Matrix) -> float | None:
    known = values[np.isfinite(values) & (values != feature.if_unknown)]
    return float(np.median(known)) if len(known) else None


def _training_data(history: History, rows: Items, inputs: Matrix) -> TrainingData:
    # Processors differ in the bits that they give a NaN.
    values = np.where(np.isnan(inputs), np.nan, inputs).astype("<f4")
    return TrainingData(
        sha256=sha256(values.tobytes() + rows.cured.tobytes()).hexdigest(),
        rows=len(rows),
        first_day=date_of(history.past.first_day),
        last_day=date_of(int(rows.window_end.max())),
        synthetic=history.synthetic,
        floor_minor=history.floor_minor,
    )


def _reference_rows(graph: Graph, inputs: Matrix) -> list[ReferenceRow]:
    """Make reference rows, each value from another row, so that none is a customer's record."""
    picks = np.random.default_rng(0).integers(len(inputs), size=(_REFERENCE_ROWS, inputs.shape[1]))
    rows = np.take_along_axis(inputs, picks, axis=0)
    rows[0] = np.nan
    return [
        ReferenceRow(values=[None if np.isnan(value) else value for value in row], score=score)
        for row, score in zip(rows.tolist(), graph.run(rows).tolist(), strict=True)
    ]

"""Train a bundle on a log, and write it with its figures and its report."""

from collections.abc import Sequence
from datetime import date
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from paynopay_contracts.manifest import (
    HORIZON,
    METRICS_FILE,
    Calibration,
    Feature,
    Manifest,
    MeasuredEconomics,
    ReferenceRow,
    TrainingData,
)
from paynopay_contracts.money import EXPONENTS, format_money
from paynopay_engine.bundle.files import CHECKSUMS_FILE, write_bundle
from paynopay_engine.bundle.measured import left_to_measure, with_measured
from paynopay_engine.bundle.policy_file import parse_policy
from paynopay_engine.diagnostics.toml import read_text
from paynopay_engine.features.catalogue import FEATURE_NAMES
from paynopay_engine.model.calibration import calibrate
from paynopay_engine.model.columns import Columns
from paynopay_engine.model.scoring import Graph
from paynopay_engine.outputs import whole_folder
from paynopay_engine.policy.calendar import BusinessCalendar, date_of, day_number
from paynopay_engine.terminal import note
from paynopay_training.dataset.bank_features import choose_bank_features
from paynopay_training.dataset.rows import History, Rows, read_history
from paynopay_training.dataset.split import Split, split_by_time
from paynopay_training.models.arrays import Matrix, Vector
from paynopay_training.models.families import FAMILIES, Family, family_named
from paynopay_training.models.gate import Probe, check_export
from paynopay_training.models.trials import Trial, best_of, try_family
from paynopay_training.reports.page import REPORT_FILE
from paynopay_training.train.distributions import distributions
from paynopay_training.train.metrics import EconomicsUsed, Metrics, gather_metrics
from paynopay_training.train.report import render_report, warnings_about
from paynopay_training.train.run_off import explored, read_draws, run_off_until, weighted
from paynopay_training.train.starter_policy import own_calendar, starter_policy
from paynopay_training.train.testing import evaluate

_LIBRARIES = ("paynopay", "numpy", "onnx", "onnxruntime", "scikit-learn", "skl2onnx")
_REFERENCE_ROWS = 16


def train_bundle(
    log: Path,
    output: Path,
    *,
    test_from: date,
    family: str | None = None,
    policy: Path | None = None,
    horizon: int = HORIZON,
    decisions: Path | None = None,
) -> Metrics:
    """Write the whole bundle or nothing. With no family, take the best on validation rows."""
    families = list(FAMILIES.values()) if family is None else [family_named(family)]
    policy_text = read_text(policy) if policy else None
    compiled = None if policy_text is None else parse_policy(policy_text, str(policy))
    calendar = compiled.calendar if compiled else own_calendar(log)

    with whole_folder(output, marker=CHECKSUMS_FILE) as folder:
        history = read_history(
            log,
            calendar,
            compiled.currencies if compiled else EXPONENTS,
            horizon,
            attribute_max_age_days=compiled.definition.attribute_max_age_days if compiled else None,
        )
        if history.rejects.causes:
            note(f"{log}: {history.rejects}")
        draws = read_draws(decisions, history.rows) if decisions else {}
        history = weighted(history, draws)
        split = split_by_time(history, test_from)
        measured = run_off_until(history.rows, day_number(test_from) - 1)
        note(f"Run-off before {test_from}: {measured.figures}")
        policy_text = policy_text or starter_policy(
            history.currency, calendar.zone.key, split.final
        )
        given = (compiled or parse_policy(policy_text, "the starter policy")).definition
        policy_text = with_measured(policy_text, given, measured.figures.economics)
        features = [Feature(key=name) for name in FEATURE_NAMES]
        features += choose_bank_features(split.training)
        columns = Columns(features)

        trials = _try_families(families, split, columns)
        best = best_of(trials)
        note(f"Fitting {best.family.name} again on all {len(split.final):,} rows before the test")
        estimator = best.family.fit(*split.final.sample(columns))
        manifest, model, probes = export_model(
            best.family,
            estimator,
            best.calibration,
            features,
            history,
            split,
            calendar,
            measured.figures.economics,
            best.chances,
        )
        graph = Graph(model)
        bundle = write_bundle(folder, policy_text, (manifest, model))
        terms = bundle.policy.definition

        note(f"Testing on {len(split.test):,} rows from {test_from}")
        evaluation = evaluate(
            lambda rows: calibrate(best.calibration, graph.run(rows)),
            features,
            split.test.matrix(columns),
            split,
            bundle,
            measured,
        )
        metrics = gather_metrics(
            bundle_id=bundle.id,
            family=best.family.name,
            history=history,
            test_from=test_from,
            split=split,
            trials=trials,
            probes=probes,
            evaluation=evaluation,
            economics=EconomicsUsed(
                **terms.economics.model_dump(include={*MeasuredEconomics.model_fields}),
                from_run_off=left_to_measure(given),
                run_off=measured.figures,
            ),
            exploration=explored(history, draws, bundle.policy),
        )
        report = render_report(
            metrics, evaluation, split.test, manifest, terms, measured.curve, not policy
        )
        (folder / METRICS_FILE).write_bytes(metrics.model_dump_json(indent=2).encode() + b"\n")
        (folder / REPORT_FILE).write_bytes(report.encode())

    for heading, text in warnings_about(metrics):
        note(f"{heading}. {text}")
    if bundle.policy.explores and not decisions:
        note("The policy explores. If it ran on this log, give --decisions to weight what it paid.")
    if not policy and isinstance(limit := terms.limits.max_overdraft_minor, int):
        note(
            "With no --policy, the bundle has a starter policy: no fees, days counted in"
            f" {calendar.zone.key}, and an overdraft limit of"
            f" {format_money(limit, history.currency)}. Review it before use."
        )
    return metrics


def export_model(
    family: Family,
    estimator: Any,
    calibration: Calibration,
    features: list[Feature],
    history: History,
    split: Split,
    calendar: BusinessCalendar,
    economics: MeasuredEconomics,
    unseen_probabilities: Vector | None = None,
) -> tuple[Manifest, bytes, list[Probe]]:
    """Export an estimator that was fitted on `split.final`, if it passes the export gate."""
    columns = Columns(features)
    inputs = split.final.matrix(columns)
    model = family.export(estimator)
    probes = check_export(estimator, model, split.test.matrix(columns))
    graph = Graph(model)
    manifest = Manifest(
        family=family.name,
        currency=history.currency,
        time_zone=calendar.zone.key,
        horizon_business_days=history.horizon,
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
        economics=economics,
    )
    return manifest, model, probes


def _try_families(families: Sequence[Family], split: Split, columns: Columns) -> list[Trial]:
    training, validation = split.training.sample(columns), split.validation.sample(columns)
    note(f"Fitting on {len(split.training):,} rows, validating on {len(split.validation):,} later")
    trials = []
    for family in families:
        trials.append(trial := try_family(family, training, validation))
        note(f"  {family.name:<9} AUC {trial.auc:.3f}  log loss {trial.log_loss:.4f}")
    return trials


def _training_data(history: History, rows: Rows, inputs: Matrix) -> TrainingData:
    # Processors differ in the bits that they give a NaN.
    values = np.where(np.isnan(inputs), np.nan, inputs).astype("<f4")
    return TrainingData(
        sha256=sha256(values.tobytes() + rows.cured.tobytes()).hexdigest(),
        rows=len(rows),
        first_day=date_of(history.first_day),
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

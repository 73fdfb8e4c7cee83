"""Train a bundle on a log, and write it with its figures and its report."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from paynopay_contracts.manifest import HORIZON, METRICS_FILE, POLICY_FILE, MeasuredEconomics
from paynopay_engine.bundle.files import CHECKSUMS_FILE, write_bundle
from paynopay_engine.bundle.measured import left_to_measure, with_measured
from paynopay_engine.bundle.policy_file import parse_new_policy, parse_policy
from paynopay_engine.core import Bundle
from paynopay_engine.diagnostics.toml import read_text
from paynopay_engine.outputs import whole_folder
from paynopay_engine.policy.calendar import day_number
from paynopay_engine.terminal import escaped, note
from paynopay_training.items.crew import HERE, Machines
from paynopay_training.items.fairness import check_attributes
from paynopay_training.items.matrix_policy import MATRIX_FILE, matrix_policy
from paynopay_training.items.strategies import Limit
from paynopay_training.items.words import plain
from paynopay_training.models.families import FAMILIES, Family
from paynopay_training.reports.page import REPORT_FILE
from paynopay_training.train.checks import warnings_about
from paynopay_training.train.export import export_model, standing_in
from paynopay_training.train.history import read_history
from paynopay_training.train.metrics import Metrics, gather_metrics
from paynopay_training.train.options import MAX_ROWS, Options
from paynopay_training.train.own_model import OwnModel
from paynopay_training.train.preparation import Prepared, named_attributes
from paynopay_training.train.raised import RaisedRows, raised_rows
from paynopay_training.train.report import render_report
from paynopay_training.train.selection import of_family, select, with_raised_lines
from paynopay_training.train.starter_policy import starter_policy
from paynopay_training.train.testing import evaluate
from paynopay_training.train.tuning import tune
from paynopay_training.train.weights import explored, weighted

_ENOUGH_ROWS = 100_000  # with more real ones, raised lines are not tried


def train_bundle(
    log: Path,
    output: Path,
    *,
    test_from: date,
    family: str | OwnModel | None = None,
    policy: Path | None = None,
    horizon: int = HORIZON,
    decisions: Path | None = None,
    use: Sequence[str] = (),
    by: Sequence[str] = (),
    raise_line: bool = True,
    max_rows: int = MAX_ROWS,
    machines: Machines = HERE,
) -> Metrics:
    """Write the whole bundle or nothing. With no family, take the best on validation rows."""
    options = Options(
        log, test_from, family, policy, horizon, decisions, use, by, raise_line, max_rows
    )
    own, families = options.own_model, options.families
    policy_text = read_text(policy) if policy else None
    compiled = None if policy_text is None else parse_new_policy(policy_text, str(policy))

    with (
        whole_folder(output, marker=CHECKSUMS_FILE) as folder,
        read_history(log, compiled, horizon, folder, machines, max_rows) as history,
    ):
        if (share := history.past.share) < 1:
            rows = history.whole.uncovered
            note(f"Of {rows:,} rows, using those of a random {100 * share:.3g}% of the accounts")
        history = weighted(history, decisions) if decisions else history
        prepared = Prepared.of(history, test_from, named_attributes(compiled, use))
        prepared = replace(prepared, inputs=own.narrowed(prepared.inputs)) if own else prepared
        split, inputs, zone = prepared.split, prepared.inputs, history.terms.calendar.zone.key
        check_attributes(by, {name for one in split.test.requests for name in one.attributes})

        raised = _raised(prepared, families, folder) if raise_line else None
        candidates = [own.candidate(inputs)] if own else [of_family(f, inputs) for f in families]
        candidates += [with_raised_lines(raised, inputs)] if raised else []
        selection = select(candidates, split, inputs)
        chosen = selection.chosen
        exported = export_model(
            prepared,
            chosen.family,
            chosen.export,
            selection.estimator,
            selection.calibration,
            selection.unseen_chances,
        )

        text = policy_text or starter_policy(history.currency, zone, split.final, use)
        given = parse_policy(text, "the policy").definition
        left_open = left_to_measure(given)

        def written(
            in_policy: MeasuredEconomics, in_manifest: MeasuredEconomics, limit: Limit | None
        ) -> Bundle:
            filled = with_measured(text, given, in_policy, limit.setting if limit else None)
            manifest = exported.manifest.model_copy(update={"economics": in_manifest})
            return write_bundle(folder, filled, (manifest, exported.graph))

        note("Replaying the time before the test, to set the loss rate and find the best limits")
        economics = prepared.measured.figures.economics
        by_fold = [standing_in(exported.manifest, graph) for graph in selection.by_fold]
        untuned = written(economics, economics, None)
        states_loss = "loss_given_default" not in left_open
        tuning = tune(prepared, untuned, by_fold, is_starter=not policy, states_loss=states_loss)
        bundle = written(tuning.economics, tuning.with_no_limit, tuning.limit)

        note(f"Testing on {len(split.test):,} rows from {test_from}")
        evaluation = evaluate(prepared, bundle, tuning.rivals, by)
        metrics = gather_metrics(
            prepared=prepared,
            bundle=bundle,
            selection=selection,
            raised=raised,
            probes=exported.probes,
            tuning=tuning,
            evaluation=evaluation,
            from_run_off=left_open,
            exploration=explored(history, bundle.policy) if decisions else None,
        )
        report = render_report(metrics, evaluation, prepared, bundle, chosen, tuning, options)
        matrix = matrix_policy(bundle.files[POLICY_FILE].decode(), tuning.rivals.matrix)
        (folder / MATRIX_FILE).write_bytes(matrix.encode())
        (folder / METRICS_FILE).write_bytes(metrics.model_dump_json(indent=2).encode() + b"\n")
        (folder / REPORT_FILE).write_bytes(report.encode())

    for heading, warning in warnings_about(metrics, options):
        note(escaped(plain(f"{heading}. {warning}")))
    if bundle.policy.explores and not decisions:
        note("The policy explores. If it ran on this log, give --decisions to weight what it paid.")
    if not policy:
        note(
            "With no --policy, the bundle has a starter policy: no fees, and days counted in"
            f" {zone}. Review it first."
        )
    return metrics


def _raised(prepared: Prepared, families: Sequence[Family], beside: Path) -> RaisedRows | None:
    history, wanted = prepared.history, FAMILIES["boosting"] in families
    if not wanted or len(prepared.split.final) >= _ENOUGH_ROWS:
        return None
    return raised_rows(history, prepared.inputs.columns, day_number(prepared.test_from), beside)

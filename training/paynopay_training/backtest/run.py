"""A backtest from end to end. It writes the whole folder or nothing."""

from pathlib import Path

from paynopay_contracts.manifest import POLICY_FILE
from paynopay_engine.outputs import whole_folder
from paynopay_engine.terminal import note
from paynopay_training.backtest.evaluate import evaluate
from paynopay_training.backtest.groundwork import OUTCOMES, lay_groundwork
from paynopay_training.backtest.item_files import DISAGREEMENTS_FILE, write_item_files
from paynopay_training.backtest.plan import Plan
from paynopay_training.backtest.report import render_report
from paynopay_training.backtest.summary import SUMMARY_FILE, Summary, summarise
from paynopay_training.backtest.warnings import warnings_about
from paynopay_training.items.crew import HERE, Machines
from paynopay_training.items.erasures import Terms
from paynopay_training.items.matrix_policy import MATRIX_FILE, matrix_policy
from paynopay_training.items.reading import read_past
from paynopay_training.items.sources import Source
from paynopay_training.items.words import plain
from paynopay_training.reports.page import REPORT_FILE


def run_backtest(source: Source, plan: Plan, output: Path, machines: Machines = HERE) -> Summary:
    """Run a backtest and write its folder."""
    panel = plan.panel
    note(f"Reading {source.name}")
    covered_too = any(one.bundle.policy.may_refuse_covered_items for one in panel.candidates)
    with (
        whole_folder(output, marker=DISAGREEMENTS_FILE) as folder,
        read_past(
            source,
            Terms.of(panel.first.policy),
            beside=folder,
            machines=machines,
            covered_too=covered_too,
        ) as past,
    ):
        groundwork = lay_groundwork(past, plan, source.name)
        uncovered = sum(groundwork.items[outcome] for outcome in OUTCOMES)
        note(f"Replaying the period, in which {uncovered:,} items were not covered")
        evaluation = evaluate(past, plan, panel, groundwork)

        disagreements = write_item_files(folder, evaluation.folders, past.crew)
        summary = summarise(past, plan, panel, groundwork, evaluation, disagreements)
        summary.cautions = list(warnings_about(summary, panel, groundwork, past.rejects))
        (folder / SUMMARY_FILE).write_bytes(summary.as_json())
        page = render_report(summary, panel, source.name, groundwork.measured.curve)
        (folder / REPORT_FILE).write_bytes(page.encode())
        matrix = matrix_policy(panel.first.files[POLICY_FILE].decode(), groundwork.limits.matrix)
        (folder / MATRIX_FILE).write_bytes(matrix.encode())
    for warning in summary.cautions:
        note(plain(f"warning: {warning.heading}. {warning.text}"))
    return summary

"""A backtest from end to end. It writes the whole folder or nothing."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.outputs import whole_folder
from paynopay_engine.policy.calendar import date_of
from paynopay_engine.terminal import note
from paynopay_training.evaluation.backtest.evaluate import (
    Evaluation,
    Groundwork,
    earlier_gains,
    evaluate_shard,
    run_off_of,
)
from paynopay_training.evaluation.backtest.item_files import DISAGREEMENTS_FILE, write_item_files
from paynopay_training.evaluation.backtest.plan import Panel, Plan
from paynopay_training.evaluation.backtest.reading import Reading, read_shard
from paynopay_training.evaluation.backtest.report import render_report
from paynopay_training.evaluation.backtest.shards import crew_of, usable_cores
from paynopay_training.evaluation.backtest.slices import Slicer
from paynopay_training.evaluation.backtest.sources import Source
from paynopay_training.evaluation.backtest.summary import SUMMARY_FILE, Summary, summarise
from paynopay_training.evaluation.backtest.warnings import counted_rejects, warnings_about
from paynopay_training.evaluation.backtest.what_ifs import limits_to_sweep
from paynopay_training.evaluation.economics import RunOffBook
from paynopay_training.evaluation.limits import best_limits
from paynopay_training.reports.page import REPORT_FILE


def run_backtest(
    source: Source, plan: Plan, output: Path, *, processes: int | None = None
) -> Summary:
    """Run a backtest and write its folder. The number of processes never shows in the result."""
    panel = plan.load()
    shards = source.shards(processes or usable_cores(), insist=processes is not None)
    with (
        whole_folder(output, marker=DISAGREEMENTS_FILE) as folder,
        TemporaryDirectory(dir=folder) as scratch,  # the system's own may be held in memory
        crew_of(shards, Path(scratch)) as crew,
    ):
        note(f"Reading {source.name}" + (f" in {shards} processes" if shards > 1 else ""))
        reading = Reading.merged(crew.each(partial(read_shard, source, plan)))
        _check_reading(source, plan, panel, reading)

        note(f"Judging {reading.requests['uncovered']:,} items that their balance did not cover")
        measured = RunOffBook.merged(crew.each(partial(run_off_of, reading.last_day))).measure()
        groundwork = Groundwork(
            measured,
            best_limits(*crew.each(partial(earlier_gains, plan, measured))),
            Slicer.naming_the_commonest(reading.segments, reading.item_types),
            limits_to_sweep(reading.shortfalls),
        )
        evaluation = Evaluation.merged(crew.each(partial(evaluate_shard, plan, groundwork)))
        _check_evaluation(source, panel, reading, evaluation)

        summary = summarise(plan, panel, reading, groundwork, evaluation)
        summary.cautions = list(warnings_about(summary, panel))
        write_item_files(folder, panel, crew.shards)
        (folder / SUMMARY_FILE).write_bytes(summary.as_json())
        page = render_report(summary, panel, source.name, measured.curve)
        (folder / REPORT_FILE).write_bytes(page.encode())
    for warning in summary.cautions:
        note(f"warning: {warning.heading}. {warning.text}")
    return summary


def _check_reading(source: Source, plan: Plan, panel: Panel, reading: Reading) -> None:
    if not reading.requests["uncovered"]:
        advice = "It has no events that the engine accepts"
        if reading.days:
            first, last = date_of(min(reading.days)), date_of(reading.last_day)
            advice = f"Its events run from {first} to {last}: check --from and --to"
        if reading.rejects:
            advice += f". Rejected were {counted_rejects(reading.rejects)}"
        raise PaynopayError(
            f"{source.name} has no request in {panel.currency} from {plan.first_date} to"
            f" {plan.last_date} that its balance does not cover. {advice}."
        )
    if len(reading.floors_minor) > 1:
        floors = " and ".join(map(str, sorted(reading.floors_minor)))
        raise PaynopayError(
            f"{source.name} mixes imports with different floors (`floor_minor` is {floors}):"
            " import them with one --floor"
        )


def _check_evaluation(
    source: Source, panel: Panel, reading: Reading, evaluation: Evaluation
) -> None:
    if not evaluation.days:
        outcomes = evaluation.outcomes
        raise PaynopayError(
            f"none of the period's items can be judged ({outcomes['immature']:,} unfinished,"
            f" {outcomes['cancelled']:,} cancelled). An outcome takes {panel.horizon} business"
            f" days, and {source.name} ends on {date_of(reading.last_day)}: use an earlier --from"
        )

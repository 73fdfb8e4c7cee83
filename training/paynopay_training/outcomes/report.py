"""Write the page, the summary and the list of customers."""

import math
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path

import msgspec
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, MaxNLocator

from paynopay_contracts.money import exponent
from paynopay_engine.core import FindBundle
from paynopay_engine.outputs import whole_folder
from paynopay_training.items.crew import HERE, Machines
from paynopay_training.outcomes.conclusion import conclusion_of
from paynopay_training.outcomes.customers import repeat_customers
from paynopay_training.outcomes.figures import Scored
from paynopay_training.outcomes.joining import join_outcomes
from paynopay_training.outcomes.sources import Source
from paynopay_training.outcomes.summary import Breakdown, Summary, summarise
from paynopay_training.outcomes.trials import words as trial_words
from paynopay_training.reports.charts import ACCENT, MUTED, SECOND, chart, run_off_chart
from paynopay_training.reports.page import REPORT_FILE, render_page
from paynopay_training.reports.spreadsheet import write_tables

CUSTOMERS_FILE = "repeat-customers.csv"
_CUSTOMERS_SHOWN = 15
_MONTHS_LABELLED = 5


def write_outcomes(
    source: Source,
    find_bundle: FindBundle,
    output: Path,
    repeat_days: int,
    by: Sequence[str] = (),
    machines: Machines = HERE,
) -> Summary:
    with whole_folder(output, marker=CUSTOMERS_FILE) as folder:
        joined = join_outcomes(source, find_bundle, folder, by, machines)
        customers = repeat_customers(joined, repeat_days)
        summary = summarise(source.name, joined, by, repeat_days, len(customers))
        write_tables(folder / CUSTOMERS_FILE, [customers])
        text = msgspec.json.format(msgspec.json.encode(summary))
        (folder / "summary.json").write_bytes(text + b"\n")
        page = render_page(
            "monitor.html",
            summary=summary,
            conclusions={
                code: conclusion_of(found, code) for code, found in summary.currencies.items()
            },
            charts={code: _charts(code, found) for code, found in summary.currencies.items()},
            run_off_charts={
                code: run_off_chart(one.curve.repaid, one.curve.written_off, f"Run-off, {code}")
                for code, one in joined.measured.items()
            },
            customers=customers.head(_CUSTOMERS_SHOWN).rows(named=True),
            customers_file=CUSTOMERS_FILE,
            month_name=_month_name,
            trial_words=trial_words,
        )
        (folder / REPORT_FILE).write_bytes(page.encode())
    return summary


def _month_name(month: str) -> str:
    return f"{date.fromisoformat(f'{month}-01'):%b %Y}"


def _charts(currency: str, found: Breakdown) -> dict[str, Markup]:
    overall = found.total.scored
    if not overall:
        return {}
    judged = found.judged.scored or overall
    months = {month: one.scored for month, one in found.by_month.items() if one.scored}
    seen = [month for month in months if found.by_month[month].in_training]
    unit = 10 ** exponent(currency)

    def cure(axes: Axes) -> None:
        _monthly(axes, months, seen, lambda one: (one.predicted_cure, one.realised_cure))
        axes.set_ylabel("Back in credit in time")
        _in_percent(axes.yaxis)

    def profit(axes: Axes) -> None:
        _monthly(
            axes,
            months,
            seen,
            lambda one: (one.predicted_profit_minor / unit, one.realised_profit_minor / unit),
        )
        axes.axhline(0, color=MUTED, linewidth=1)
        axes.set_ylabel(f"Profit with assumed losses, {currency}")
        axes.yaxis.set_major_formatter(FuncFormatter(lambda v, _: f"{v:z,.10g}".replace("-", "−")))

    return {
        "cure": chart(f"Cure by month, {currency}", cure),
        "profit": chart(f"Profit by month, {currency}", profit),
        "calibration": chart(f"Calibration, {currency}", lambda axes: _calibration(axes, judged)),
    }


def _monthly(
    axes: Axes,
    months: dict[str, Scored],
    in_training: list[str],
    pair: Callable[[Scored], tuple[float, float]],
) -> None:
    places = list(map(_month_number, months))
    for number, place in enumerate(map(_month_number, in_training)):
        label = None if number else "Training"
        axes.axvspan(place - 0.5, place + 0.5, color=MUTED, alpha=0.15, linewidth=0, label=label)
    predicted, realised = zip(*map(pair, months.values()), strict=True)
    axes.plot(places, predicted, "o--", color=SECOND, markersize=4, label="Predicted")
    axes.plot(places, realised, "o-", color=ACCENT, markersize=4, label="Seen")
    step = math.ceil(len(places) / _MONTHS_LABELLED)
    axes.set_xticks(places[::step], [_month_name(month) for month in months][::step])
    axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, columnspacing=1)


def _month_number(month: str) -> int:
    return int(month[:4]) * 12 + int(month[5:])


def _calibration(axes: Axes, scored: Scored) -> None:
    """Draw the calibration curve's top corner, where paid items crowd."""
    predicted = [band.predicted for band in scored.calibration]
    realised = [band.observed for band in scored.calibration]
    low = max(0, min(predicted + realised) - 0.02)
    axes.plot([low, 1], [low, 1], "--", color=MUTED, linewidth=1, label="Exactly right")
    axes.plot(predicted, realised, "o-", color=ACCENT, markersize=5, label="Paid", clip_on=False)
    axes.set(xlim=(low, 1), ylim=(low, 1), xlabel="Predicted cure", ylabel="Cure seen")
    _in_percent(axes.xaxis)
    _in_percent(axes.yaxis)
    axes.legend(loc="lower right")


def _in_percent(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda share, _: f"{round(100 * share, 4):zg}%"))

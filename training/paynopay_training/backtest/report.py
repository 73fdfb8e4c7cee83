"""A backtest's `report.html`."""

import math
from collections.abc import Callable
from datetime import date

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from paynopay_contracts.money import exponent
from paynopay_training.backtest.conclusion import best_first, conclusions_of, labels, names
from paynopay_training.backtest.findings import Finding, side_of
from paynopay_training.backtest.item_files import (
    DISAGREEMENTS_FILE,
    ITEMS_FILE,
    REPLAY_FILE,
    compared,
)
from paynopay_training.backtest.plan import Panel
from paynopay_training.backtest.results import Gain, Standing
from paynopay_training.backtest.summary import Summary
from paynopay_training.backtest.sweep_tables import sweep_tables
from paynopay_training.backtest.what_ifs import MOST_RULES_VALUED
from paynopay_training.items.losses import Curve
from paynopay_training.reports import charts
from paynopay_training.reports.page import render_page

_MONTH_LABELS_AN_INCH = 1.3
_COLOURS = {"ahead": charts.ACCENT, "behind": charts.SECOND, "unclear": "#b8c2cc", "tie": "#b8c2cc"}
_TAGS: dict[Standing, str] = {
    "ahead": "Earned more",
    "behind": "Earned less",
    "unclear": "May be chance",
    "tie": "The same",
}


def render_report(summary: Summary, panel: Panel, source: str, run_off: Curve) -> str:
    findings, unit = best_first(summary), 10 ** exponent(summary.currency)
    return render_page(
        "backtest.html",
        summary=summary,
        source=source,
        conclusions=conclusions_of(summary),
        findings=findings,
        labels=labels(summary),
        names=names(summary),
        side=_side,
        tags=_TAGS,
        sweeps=sweep_tables(summary, panel),
        month_name=_month_name,
        major=lambda minor, sign="": f"{minor / unit:{sign}z,.0f}".replace("-", "−"),
        place=_scale(summary),
        compared=compared(panel),
        disagreements_file=DISAGREEMENTS_FILE,
        items_file=ITEMS_FILE,
        replay_file=REPLAY_FILE,
        most_rules_valued=MOST_RULES_VALUED,
        has_scopes=bool(panel.first.policy.definition.scope),
        months_chart=_months_chart(summary, findings[0]),
        run_off_chart=charts.run_off_chart(run_off.repaid, run_off.written_off),
    )


def _side(gain: Gain) -> Standing:
    """Tag a row by nothing but the figures that it shows."""
    return side_of(gain.interval_minor) if gain.gain_minor or any(gain.interval_minor) else "tie"


def _month_name(month: str) -> str:
    return f"{date.fromisoformat(f'{month}-01'):%b %Y}"


def _scale(summary: Summary) -> Callable[[int], float]:
    """Make a function from money to a share of the width of the results' bars."""
    ends = [0, *summary.realised_minor.values()]
    low, width = min(ends), max(ends) - min(ends) or 1
    return lambda minor: (minor - low) / width


def _months_chart(summary: Summary, finding: Finding) -> Markup:
    unit = 10 ** exponent(summary.currency)
    results = [month[finding.candidate] for month in summary.by_month.values()]
    gains = [result.realised.against[finding.rival] for result in results]
    places = np.arange(len(gains))

    def draw(axes: Axes) -> None:
        colours = [_COLOURS[_side(gain)] for gain in gains]
        axes.bar(places, [gain.gain_minor / unit for gain in gains], 0.62, color=colours)
        lows, highs = np.array([gain.interval_minor for gain in gains]).T / unit
        axes.vlines(places, lows, highs, color="#1f2933", linewidth=min(1.2, 30 / len(gains)))
        axes.axhline(0, color=charts.MUTED, linewidth=1)
        months = [_month_name(month).replace(" ", "\n") for month in summary.by_month]
        step = math.ceil(len(gains) / (_MONTH_LABELS_AN_INCH * charts.inches_across(axes)))
        axes.set_xticks(places[::step], months[::step])
        margin = max(0.6, (7 - len(gains)) / 2)
        axes.set(xlim=(-margin, len(gains) - 1 + margin), ylabel=f"Difference, {summary.currency}")
        axes.xaxis.grid(visible=False)
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.12g}".replace("-", "−"))

    return charts.chart("The difference in what was earned, by month", draw, wide=True)

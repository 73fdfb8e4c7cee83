"""What drives CatBoost's score: SHAP values and partial dependence, on test rows."""

import textwrap
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np
import polars as pl
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from pydantic import Field
from scipy.stats import rankdata

from paynopay_contracts.errors import PaynopayError
from paynopay_training.lab.workbench.encoder import Category, Number
from paynopay_training.lab.workbench.findings import Block, Finding, Pair
from paynopay_training.lab.workbench.kinds import Run, Section, Trained
from paynopay_training.lab.workbench.precollection.boosting import shap_values
from paynopay_training.models.arrays import Vector
from paynopay_training.models.boosters import Booster
from paynopay_training.reports.charts import ACCENT, MUTED, SECOND, chart

_SWARM_COLUMNS, _SWARM_ROWS = 12, 200
_GRID = np.linspace(0.01, 0.99, 50)
_MOST_VALUES = 12

Curve = tuple[list[float] | list[str], list[float]]


class Explanation(Section):
    rows: int = Field(default=1_000, ge=10)
    curves: int = Field(default=4, ge=1)

    def report(self, run: Run) -> Sequence[Finding]:
        model = run.model
        if not isinstance(model.fitted.predictor, Booster):
            raise PaynopayError(
                "the section precollection.explanation explains precollection.catboost, and the"
                " recipe has another model: remove the section"
            )
        test = run.parts.test.features
        rows = test[np.random.default_rng(0).permutation(len(test))[: self.rows]]
        parts = shap_values(model.fitted.predictor.model, model.encoder.encode(rows))
        values = {name: parts[:, at].sum(axis=1) for name, at in model.encoder.places.items()}
        sizes = {name: float(np.abs(each).mean()) for name, each in values.items()}
        columns = sorted(model.encoder.columns, key=lambda column: -sizes[column.name])
        swarm: list[Block] = [
            "Each dot is a test row, placed by how far that column moved its log-odds of arrears"
            " (its SHAP value). The column with the largest average effect is at the top.",
            _swarm({each.name: values[each.name] for each in columns[:_SWARM_COLUMNS]}, rows),
        ]
        curves = {
            each.name: partial_dependence(model, rows, each) for each in columns[: self.curves]
        }
        charts = [_curve_chart(name, curve) for name, curve in curves.items()]
        dependence: list[Block] = [
            "The average score when every row is given one value of a column and keeps its others"
            " (partial dependence). It shows what the model does, not what causes arrears.",
            *(Pair(*two) for two in zip_longest(charts[::2], charts[1::2], fillvalue=Markup())),
        ]
        figures = {name: {"values": at, "scores": scores} for name, (at, scores) in curves.items()}
        return [
            Finding(
                "shap",
                "What drives the score",
                swarm,
                {each.name: sizes[each.name] for each in columns},
            ),
            Finding("partial_dependence", "How the main columns act", dependence, figures),
        ]


def partial_dependence(model: Trained, rows: pl.DataFrame, column: Number | Category) -> Curve:
    grid: list[float] | list[str]
    if isinstance(column, Category):
        seen = rows[column.name].fill_null("").to_list()
        common = sorted(column.values, key=lambda value: -seen.count(value))[:_MOST_VALUES]
        grid = [value for value in column.values if value in common]
    else:
        values = rows[column.name].to_numpy()
        known = values[np.isfinite(values)]
        grid = np.unique(np.quantile(known, _GRID, method="lower")).tolist() if len(known) else []
    scores = [model.score(rows.with_columns(pl.lit(value).alias(column.name))) for value in grid]
    return grid, [float(each.mean()) for each in scores]


def _swarm(effects: dict[str, Vector], rows: pl.DataFrame) -> Markup:
    def draw(axes: Axes) -> None:
        random = np.random.default_rng(0)
        across = np.concatenate([each[:_SWARM_ROWS] for each in effects.values()])
        levels = np.concatenate([_levels(rows[name])[:_SWARM_ROWS] for name in effects])
        lines = np.repeat(np.arange(len(effects)), len(across) // len(effects))
        up = lines + random.uniform(-0.28, 0.28, len(lines))
        for label, colour, dots in (
            ("Low value", ACCENT, levels <= 0.5),
            ("High value", SECOND, levels > 0.5),
            ("Category or gap", MUTED, np.isnan(levels)),
        ):
            if dots.any():
                axes.plot(
                    across[dots], up[dots], "o", color=colour, ms=3, mew=0, alpha=0.6, label=label
                )
        axes.axvline(0, color=MUTED, linewidth=1)
        axes.set_yticks(range(len(effects)), [_short(name, 40) for name in effects])
        axes.set(xlabel="Effect on the log-odds of arrears", ylim=(len(effects) - 0.5, -0.5))
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, markerscale=2)

    return chart("SHAP values", draw, wide=True)


def _levels(column: pl.Series) -> Vector:
    """Where each value stands among the column's, from 0 to 1."""
    if column.dtype == pl.String:
        return np.full(len(column), np.nan)
    levels: Vector = (rankdata(column.to_numpy(), nan_policy="omit") - 0.5) / max(1, column.count())
    return levels


def _curve_chart(name: str, curve: Curve) -> Markup:
    values, scores = curve

    def draw(axes: Axes) -> None:
        label = textwrap.fill(_short(name, 90), 45)
        if words := [_short(value or "missing", 20) for value in values if isinstance(value, str)]:
            axes.barh(range(len(words)), scores, 0.6, color=ACCENT, tick_label=words)
            axes.set(xlabel="Average score", ylabel=label)
            axes.xaxis.set_major_formatter(PercentFormatter(1))
        else:
            axes.plot(values, scores, "o-", color=ACCENT, markersize=3)
            axes.set(xlabel=label, ylabel="Average score", ylim=(0, 1.1 * max(scores, default=1)))
            axes.xaxis.set_major_formatter("{x:z,.7g}")
            axes.yaxis.set_major_formatter(PercentFormatter(1))
        axes.locator_params(axis="x", nbins=5)

    return chart(f"Partial dependence on {name}", draw)


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"

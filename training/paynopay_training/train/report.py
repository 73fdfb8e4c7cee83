"""A trained bundle's `report.html`."""

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from paynopay_contracts.money import exponent
from paynopay_engine.core import Bundle
from paynopay_engine.features.catalogue import DEFINITION
from paynopay_training.items.matrix_policy import MATRIX_FILE
from paynopay_training.items.words import baseline_labels, limit_in_words, uncapitalised
from paynopay_training.models.directions import MATERIAL_SHARE, WRONG_MOVE
from paynopay_training.models.gate import TOLERANCE
from paynopay_training.models.metrics import calibration_bands, roc
from paynopay_training.reports import charts
from paynopay_training.reports.page import render_page
from paynopay_training.train.checks import checks_of, conclusion_of, notices_about
from paynopay_training.train.metrics import Metrics
from paynopay_training.train.options import Options
from paynopay_training.train.preparation import Prepared
from paynopay_training.train.profit import Profit
from paynopay_training.train.selection import POOLED, Candidate
from paynopay_training.train.stability import MOVED
from paynopay_training.train.testing import Evaluation
from paynopay_training.train.tuning import Tuning

_INCHES_FOR_TWO_LABELS = 6


def render_report(
    metrics: Metrics,
    evaluation: Evaluation,
    prepared: Prepared,
    bundle: Bundle,
    chosen: Candidate,
    tuning: Tuning,
    options: Options,
) -> str:
    assert bundle.model
    test, run_off = prepared.split.test, prepared.measured.curve
    bands = calibration_bands(test.cured, evaluation.probabilities, weights=test.weight)
    return render_page(
        "train.html",
        metrics=metrics,
        evaluation=evaluation,
        history=prepared.history,
        passed_over=prepared.inputs.passed_over,
        manifest=bundle.model.manifest,
        policy=bundle.policy.definition,
        chosen=chosen,
        pooled=POOLED,
        labels=baseline_labels(tuning.rivals, metrics.currency),
        limit_in_words=limit_in_words,
        matrix_file=MATRIX_FILE,
        options=options,
        conclusion=conclusion_of(metrics),
        checks=checks_of(metrics),
        notices=notices_about(metrics, options),
        moved=MOVED,
        uncapitalised=uncapitalised,
        definitions=DEFINITION,
        material_share=MATERIAL_SHARE,
        wrong_move=WRONG_MOVE,
        tolerance=TOLERANCE,
        roc_chart=charts.roc_chart(
            roc(test.cured, evaluation.probabilities, test.weight),
            negatives="Items not cured that would be paid",
            positives="Cured items that would be paid",
        ),
        calibration_chart=charts.calibration_chart(
            bands, predicted="Chance of cure given", observed="Share that were cured"
        ),
        run_off_chart=charts.run_off_chart(run_off.repaid, run_off.written_off),
        profit_chart=_profit_chart(evaluation.profit, metrics.currency),
    )


def _profit_chart(profit: Profit, currency: str) -> Markup:
    unit = 10 ** exponent(currency)
    lines = (
        ("fixed_limit", profit.limit_curve, charts.SECOND, "Smallest overdrafts first"),
        ("model", profit.model_curve, charts.ACCENT, "The model's best items first"),
    )

    def draw(axes: Axes) -> None:
        axes.axhline(0, color=charts.MUTED, linewidth=1)
        for name, (shares, values), colour, label in lines:
            result = profit.results[name]
            axes.plot(*charts.thinned(shares, values / unit), color=colour, label=label)
            point = result.paid_share, result.net_value_minor / unit
            axes.plot(*point, "o", color=colour, markersize=9, mec="white", zorder=3, clip_on=False)
        # Paying everything can lose so much that it would flatten the part that matters.
        values = profit.model_curve[1] / unit
        marked = [profit.results[name].net_value_minor / unit for name, *_ in lines]
        low, high = min(values[0], *marked), max(0, values.max(), *marked)
        bottom, top = axes.get_ylim()
        if high > low and bottom < (cut := 2 * low - high):
            highest = max(high, profit.limit_curve[1].max() / unit)
            axes.set_ylim(cut, min(top, highest + (highest - cut) / 12))
        axes.set(xlim=(0, 1), xlabel="Share of items paid", ylabel=f"Net value, {currency}")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(lambda value, _: f"{value:,.12g}".replace("-", "−"))
        columns = 2 if charts.inches_across(axes) > _INCHES_FOR_TWO_LABELS else 1
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=columns, reverse=True)

    return charts.chart("Profit curve", draw, wide=True)

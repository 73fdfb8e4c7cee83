"""A trained bundle's `report.html`."""

from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from paynopay_contracts.money import exponent
from paynopay_engine.core import Bundle
from paynopay_engine.features.catalogue import DEFINITION
from paynopay_engine.model.protected import protected_among
from paynopay_training.items.words import baseline_labels, lead, limit_in_words, whole_money
from paynopay_training.models.directions import MATERIAL_SHARE, WRONG_MOVE
from paynopay_training.models.gate import TOLERANCE
from paynopay_training.models.metrics import calibration_bands, roc, shows_skill
from paynopay_training.reports import charts
from paynopay_training.reports.page import render_page
from paynopay_training.train.matrix_policy import MATRIX_FILE
from paynopay_training.train.metrics import Metrics
from paynopay_training.train.options import Options
from paynopay_training.train.preparation import Prepared
from paynopay_training.train.profit import Profit
from paynopay_training.train.selection import POOLED, Candidate
from paynopay_training.train.testing import Evaluation
from paynopay_training.train.tuning import Tuning

_FEW_ROWS = 50  # of the rarer outcome
_FEW_ACCOUNTS = 20
_SUSPECT_AUC = 0.99
_LARGE_GAP = 0.1
_COSTLY = 0.1  # of what a stated loss rate earns


def warnings_about(metrics: Metrics, options: Options) -> list[tuple[str, str]]:
    """List the reasons not to take the figures at face value, each with a heading."""
    found = []
    test, split = metrics.test, metrics.split
    rarest = min(
        round(period.rows * min(period.cure_rate, 1 - period.cure_rate))
        for period in (split.training, split.validation, test)
    )
    if rarest < _FEW_ROWS:
        text = f"One period has only {rarest} of the rarer outcome, so the figures are rough."
        found.append(("Few rows", text))
    if test.accounts < _FEW_ACCOUNTS:
        text = f"The test covers only {test.accounts}, so its interval may be too narrow."
        found.append(("Few accounts", text))
    if not shows_skill(test.auc_interval):
        found.append(
            ("No proven skill", "On the test rows, the model may be no better than chance.")
        )
    if abs(test.mean_probability - test.cure_rate) > _LARGE_GAP:
        text = (
            f"It expected {test.mean_probability:.0%} of the test items to be cured, and"
            f" {test.cure_rate:.0%} were. Prices rest on these chances."
        )
        found.append(("Poorly calibrated", text))
    if test.auc >= _SUSPECT_AUC:
        text = "Check that no attribute in the log was written after the outcome was known."
        found.append(("Almost perfect", text))
    if options.was_fitted_elsewhere:
        text = "Its calibration and test hold only if it saw no row past the training period."
        found.append(("Fitted elsewhere", text))
    if protected := protected_among(metrics.attributes.used):
        text = f"The model decides by {', '.join(protected)}. Check that the law allows it."
        found.append(("Inputs that look protected", text))
    if unusable := metrics.attributes.unusable:
        text = f"In the training period, these are too rare or never vary: {', '.join(unusable)}."
        found.append(("Named, and not used", text))
    if broken := [name for name, share in metrics.wrong_way.items() if share > MATERIAL_SHARE]:
        worst = max(broken, key=metrics.wrong_way.__getitem__)
        text = (
            f"{len(broken)} of the features move the chance of cure the wrong way, and {worst}"
            f" does so on {metrics.wrong_way[worst]:.0%} of the test rows."
        )
        found.append(("Against the features' directions", text))
    return found + _about_the_money(metrics)


def _about_the_money(metrics: Metrics) -> list[tuple[str, str]]:
    found, economics, currency = [], metrics.economics, metrics.currency
    if metrics.over_matrix.gain_minor < 0:
        low, high = (whole_money(minor, currency) for minor in metrics.over_matrix.interval_minor)
        text = (
            f"In the test, the bundle earned {lead(metrics.over_matrix.gain_minor, currency)} a"
            f" limit of {limit_in_words(metrics.limit_matrix, currency)} (95% interval {low} to"
            f" {high}). That needs no model: give {MATRIX_FILE}, in the bundle, as a --policy."
        )
        found.append(("A limit matrix earned more", text))
    own, best = economics.loss_given_default, economics.replayed
    if (own_minor := economics.realised_as_stated_minor) is None:
        return found + list(filter(None, [economics.run_off.caution]))
    forgone_minor = max(economics.realised_by_loss_rate_minor.values()) - own_minor
    is_too_high = own > max(best.loss_given_default, economics.run_off.loss_interval[1])
    is_costly = forgone_minor > (0 if is_too_high else _COSTLY * abs(own_minor))
    if economics.run_off.basis != "too_short" and is_costly:
        text = (
            f"The policy states {own:.1%}. The replay gives {best.loss_given_default:.1%} on a new"
            f" overdraft, and all of it after {best.total_loss_days} days. Before the test, the"
            f" stated rate earned {lead(-forgone_minor, currency)} the best. Take"
            " loss_given_default out of the policy to have it set."
        )
        found.append(("The log does not bear out the loss rate", text))
    return found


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
        lead=lead,
        limit_in_words=limit_in_words,
        matrix_file=MATRIX_FILE,
        options=options,
        warnings=warnings_about(metrics, options),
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
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, reverse=True)

    return charts.chart("Profit curve", draw, wide=True)

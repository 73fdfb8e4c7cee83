"""The checks that a trained bundle passes or fails, and what to do about them."""

from collections.abc import Iterator
from dataclasses import dataclass

from paynopay_engine.model.protected import protected_among
from paynopay_training.items.deciders import who_returned
from paynopay_training.items.matrix_policy import MATRIX_FILE
from paynopay_training.items.words import lead, limit_in_words, uncapitalised, whole_money
from paynopay_training.models.directions import MATERIAL_SHARE
from paynopay_training.models.metrics import shows_skill
from paynopay_training.reports.opening import Opening
from paynopay_training.train.metrics import Metrics
from paynopay_training.train.options import Options
from paynopay_training.train.stability import MOVED

_FEW_ROWS = 50  # of the rarer outcome
_FEW_ACCOUNTS = 20
_SUSPECT_AUC = 0.99
_LARGE_GAP = 0.1
_COSTLY = 0.1  # of what a stated loss rate earns


@dataclass(frozen=True)
class Check:
    subject: str
    passed: bool
    fault: str  # what a failure is called
    evidence: str
    remedy: str = ""  # for a failure

    @property
    def text(self) -> str:
        return self.evidence if self.passed else f"{self.evidence} {self.remedy}".strip()


def checks_of(metrics: Metrics) -> list[Check]:
    """Make every check, and list those that failed first."""
    kinds = _of_the_money, _of_the_model, _of_the_groups, _of_the_data
    return sorted((one for kind in kinds for one in kind(metrics)), key=lambda one: one.passed)


def notices_about(metrics: Metrics, options: Options) -> Iterator[tuple[str, str]]:
    """Give what a reader should know, but is no test of the model, each with a heading."""
    if options.was_fitted_elsewhere:
        text = "Its calibration and test hold only if it saw no row past the training period."
        yield "Fitted elsewhere", text
    if unusable := metrics.attributes.unusable:
        text = f"In the training period, these are too rare or never vary: {', '.join(unusable)}."
        yield "Named, and not used", text
    economics = metrics.economics
    if economics.realised_as_stated_minor is None and economics.run_off.caution:
        yield economics.run_off.caution


def warnings_about(metrics: Metrics, options: Options) -> list[tuple[str, str]]:
    """List the failed checks and the notices for a terminal, each with a heading."""
    failed = [(one.fault, one.text) for one in checks_of(metrics) if not one.passed]
    return [*failed, *notices_about(metrics, options)]


def conclusion_of(metrics: Metrics) -> Opening:
    checks, (low, high) = checks_of(metrics), metrics.over_matrix.interval_minor
    failed = [uncapitalised(one.subject) for one in checks if not one.passed]
    tally = f"failed {len(failed)} of {len(checks)} checks ({', '.join(failed)})"
    grounds = [
        f"The bundle {tally if failed else f'passed all {len(checks)} checks'}, and in the test it"
        f" earned {lead(metrics.over_matrix.gain_minor, metrics.currency)} the best limit matrix"
        + (", which may be chance." if low <= 0 <= high and low != high else "."),
        who_returned(metrics.decided_by),
    ]
    if high < 0:
        return Opening(
            "bad", "Prefer the limit matrix, which needs no model, to this bundle.", grounds
        )
    if not shows_skill(metrics.test.auc_interval):
        return Opening("bad", "Do not use this bundle: its model has no proven skill.", grounds)
    if failed:
        return Opening("neutral", "Look into the failed checks before using this bundle.", grounds)
    if low <= 0:
        advice = "Backtest this bundle on more data: it is not shown to beat a limit matrix."
        return Opening("neutral", advice, grounds)
    return Opening("good", "Take this bundle on to a shadow run on live events.", grounds)


def _of_the_money(metrics: Metrics) -> Iterator[Check]:
    economics, currency, gain = metrics.economics, metrics.currency, metrics.over_matrix
    low, high = (whole_money(minor, currency) for minor in gain.interval_minor)
    yield Check(
        "Earnings",
        gain.gain_minor >= 0,
        "A limit matrix earned more",
        f"In the test, the bundle earned {lead(gain.gain_minor, currency)} a limit of"
        f" {limit_in_words(metrics.limit_matrix, currency)} (95% interval {low} to {high}).",
        f"That needs no model: give {MATRIX_FILE}, in the bundle, as a --policy.",
    )
    own, best = economics.loss_given_default, economics.replayed
    own_minor = economics.realised_as_stated_minor
    if own_minor is None or economics.run_off.basis == "too_short":
        return
    forgone_minor = max(economics.realised_by_loss_rate_minor.values()) - own_minor
    is_too_high = own > max(best.loss_given_default, economics.run_off.loss_interval[1])
    yield Check(
        "Stated loss rate",
        forgone_minor <= (0 if is_too_high else _COSTLY * abs(own_minor)),
        "The log does not bear out the loss rate",
        f"The policy states {own:.1%}. The replay gives {best.loss_given_default:.1%} on a new"
        f" overdraft, and all of it after {best.total_loss_days} days. Before the test, the"
        f" stated rate earned {lead(-forgone_minor, currency)} the best.",
        "Take loss_given_default out of the policy to have it set.",
    )


def _of_the_model(metrics: Metrics) -> Iterator[Check]:
    test, (low, high) = metrics.test, metrics.test.auc_interval
    yield Check(
        "Skill",
        shows_skill(test.auc_interval),
        "No proven skill",
        f"Its AUC is {test.auc:.3f} (95% interval {low:.3f} to {high:.3f}), where chance is 0.5.",
        "On the test rows, the model may be no better than chance.",
    )
    yield Check(
        "Calibration",
        abs(test.mean_probability - test.cure_rate) <= _LARGE_GAP,
        "Poorly calibrated",
        f"It expected {test.mean_probability:.1%} of the test items to be cured, and"
        f" {test.cure_rate:.1%} were. A gap over {100 * _LARGE_GAP:.0f} points fails.",
        "Prices rest on these chances.",
    )
    if indices := [(n, name) for one in metrics.stability for name, n in one.indices.items()]:
        (index, name), moved = max(indices), sum(one.has_moved for one in metrics.stability)
        yield Check(
            "Stability",
            not moved,
            "Drift",
            f"The stability index passed {MOVED} in {moved} of the test's {len(metrics.stability)}"
            f" stretches. Its highest was {index:.2f}, for {name}.",
            "The items are unlike those that it learnt from: find out why. One cause can be a short"
            " log, in which accounts' histories are still lengthening.",
        )
    broken = [name for name, share in metrics.wrong_way.items() if share > MATERIAL_SHARE]
    evidence = "No feature moves the chance of cure the wrong way on many rows."
    if broken:
        worst = max(broken, key=metrics.wrong_way.__getitem__)
        evidence = (
            f"{len(broken)} of the features move the chance of cure the wrong way, and {worst}"
            f" does so on {metrics.wrong_way[worst]:.0%} of the test rows."
        )
    yield Check("Directions", not broken, "Against the features' directions", evidence)
    yield Check(
        "Leakage",
        test.auc < _SUSPECT_AUC,
        "Almost perfect",
        f"Its AUC is {test.auc:.3f}. From {_SUSPECT_AUC}, an input may be giving the outcome away.",
        "Check that no attribute in the log was written after the outcome was known.",
    )


def _of_the_groups(metrics: Metrics) -> Iterator[Check]:
    protected = protected_among(metrics.attributes.used)
    yield Check(
        "Protected inputs",
        not protected,
        "Inputs that look protected",
        f"The model decides by {', '.join(protected) or 'no attribute that looks protected'}.",
        "Check that the law allows it.",
    )
    for name, fairness in metrics.fairness.items():
        if gap := fairness.disparity:
            fault = "Groups fare differently"
            yield Check(f"Fairness by {name}", not gap.is_clear, fault, gap.in_words(name))


def _of_the_data(metrics: Metrics) -> Iterator[Check]:
    test, split = metrics.test, metrics.split
    rarest = min(
        round(period.rows * min(period.cure_rate, 1 - period.cure_rate))
        for period in (split.training, split.validation, test)
    )
    yield Check(
        "Number of rows",
        rarest >= _FEW_ROWS,
        "Few rows",
        f"The thinnest period has {rarest:,} of the rarer outcome, and needs {_FEW_ROWS}.",
        "So the figures are rough.",
    )
    yield Check(
        "Number of accounts",
        test.accounts >= _FEW_ACCOUNTS,
        "Few accounts",
        f"The test covers {test.accounts:,}, and needs {_FEW_ACCOUNTS}.",
        "So its interval may be too narrow.",
    )

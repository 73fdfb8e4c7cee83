"""A backtest's findings in a few sentences, for its report and for the terminal."""

import textwrap
from dataclasses import dataclass

from paynopay_contracts.money import exponent, format_money
from paynopay_training.evaluation import strategies
from paynopay_training.evaluation.backtest.findings import Check, Finding, clear_side, side_of
from paynopay_training.evaluation.backtest.results import Comparison, Span, Standing
from paynopay_training.evaluation.backtest.summary import Summary
from paynopay_training.evaluation.backtest.tally import Basis

TAGS: dict[Standing, str] = {
    "ahead": "Clearly ahead",
    "behind": "Clearly behind",
    "unclear": "Not proven",
    "tie": "A tie",
}
_ADVICE: dict[Standing, str] = {
    "ahead": "It is worth a shadow run on live events.",
    "behind": "This period gives no ground for adopting it.",
    "unclear": "Do not adopt it on this evidence alone.",
    "tie": "Net value gives no ground to choose between them.",
}
_RIVALS = {
    strategies.FIXED_LIMIT: "the best fixed limit",
    strategies.MEASURED_LIMIT: "the best fixed limit for that rate",
    strategies.BANK: "the bank's own decisions",
}


@dataclass(frozen=True)
class Conclusion:
    candidate: str
    rival: str
    standing: Standing
    basis: Basis
    headline: str
    sentences: list[str]
    advice: str


def whole_money(minor: int, currency: str) -> str:
    unit = 10 ** exponent(currency)
    text = (
        f"{currency} {minor / unit:z,.0f}"
        if abs(minor) >= unit or not minor
        else format_money(minor, currency)
    )
    return text.replace(" ", "\N{NO-BREAK SPACE}").replace("-", "−")


def labels(summary: Summary) -> dict[str, str]:
    """Return what people call each strategy that is worth showing."""
    limits = summary.limits
    fixed = "Best fixed limit" if limits.chosen_on_items else "Fixed limit"
    limit, at_measured = (
        format_money(minor, summary.currency).replace(" ", "\N{NO-BREAK SPACE}")
        for minor in (limits.fixed_minor, limits.at_measured_rates_minor)
    )
    names = {key: _label(key, named.name) for key, named in summary.candidates.items()} | {
        strategies.FIXED_LIMIT: f"{fixed}: {limit}",
        strategies.MEASURED_LIMIT: f"Best at the measured rate: {at_measured}",
        strategies.INCOME_LIMIT: f"Limit of {limits.income_percent:,}% of monthly income",
        strategies.BANK: "What the bank did",
        strategies.PAY_ALL: "Pay everything",
        strategies.RETURN_ALL: "Return everything",
        strategies.PERFECT: "Knowing every cure",
    }
    if limit == at_measured:
        del names[strategies.MEASURED_LIMIT]
    return names


def _label(key: str, name: str) -> str:
    return "The bundle" if name == key == "bundle" else f"{key.partition('_')[0].title()} {name}"


def within_a_sentence(label: str) -> str:
    return label[0].lower() + label[1:]


def conclusions_of(summary: Summary) -> list[Conclusion]:
    return [_Wording(summary, finding).conclusion() for finding in summary.findings]


class _Wording:
    def __init__(self, summary: Summary, finding: Finding) -> None:
        self._summary, self._finding, self._names = summary, finding, labels(summary)

    def conclusion(self) -> Conclusion:
        finding, name = self._finding, self._names[self._finding.candidate]
        assumed, measured, realised, *by_its_own = finding.checks
        headline = f"{name} would have earned {self._compared(finding.headline)}"
        sentences = [
            self._of_chance(finding.headline.gain),
            *self._of_returned_items(finding.headline.gain),
            self._of_the_loss_rate(assumed, measured),
            f"By what was really repaid and written off, it earned {self._lead(realised.gain)}"
            f" ({self._between(realised.gain.interval_minor)}).",
            *self._of_its_own_assumptions(by_its_own),
        ]
        if finding.doubts:
            sentences.append(f"But {', and '.join(map(self._of_doubt, finding.doubts))}.")
        return Conclusion(
            finding.candidate,
            finding.rival,
            finding.standing,
            finding.basis,
            headline + (", at the measured loss rate" if finding.basis == "measured" else ""),
            [self._of_a_tie()] if finding.standing == "tie" else sentences,
            _ADVICE[finding.standing],
        )

    def _of_a_tie(self) -> str:
        finding, said = self._finding, "Their net values are the same on every account."
        own, theirs = (
            self._summary.customers[key].fees_minor for key in (finding.candidate, finding.rival)
        )
        if own == theirs:
            return said
        return f"{said} But it charges customers {self._money(own)}, against {self._money(theirs)}."

    def _money(self, minor: int) -> str:
        return whole_money(minor, self._summary.currency)

    def _between(self, span: Span) -> str:
        return " to ".join(map(self._money, span))

    def _lead(self, gain: Comparison) -> str:
        more = "more" if gain.gain_minor > 0 else "less"
        return f"{self._money(abs(gain.gain_minor))} {more}" if gain.gain_minor else "the same"

    def _compared(self, check: Check) -> str:
        key = check.rival if check.rival in self._names else strategies.FIXED_LIMIT
        rival = _RIVALS.get(key) or within_a_sentence(self._names[key])
        return f"{self._lead(check.gain)} {'than' if check.gain.gain_minor else 'as'} {rival}"

    def _of_chance(self, gain: Comparison) -> str:
        meaning = {
            "ahead": "so the gain is unlikely to be chance",
            "behind": "so the loss is unlikely to be chance",
            "unclear": "so this period does not show which is better",
        }[side_of(gain.interval_minor)]
        return f"The difference's 95% interval is {self._between(gain.interval_minor)}, {meaning}."

    def _of_returned_items(self, gain: Comparison) -> list[str]:
        meaning = {
            "ahead": "ahead however they would have ended",
            "behind": "behind however they would have ended",
            "unclear": "they could decide it either way",
        }[side_of(gain.bounds_minor)]
        items = self._summary.items["unobserved"]
        return [
            f"Adding the {items:,} item{'s' * (items > 1)} that the bank returned, with no known"
            f" outcome, puts the difference at {self._between(gain.bounds_minor)}: {meaning}."
        ] * bool(items)

    def _of_the_loss_rate(self, assumed: Check, measured: Check) -> str:
        run_off, stated = self._summary.run_off, self._summary.assumptions["loss_given_default"]
        if self._finding.basis == "measured":
            return (
                f"Their economics differ, so the log's rate of {run_off.loss_given_default:.1%}"
                f" judges them, and {_turning(measured.gain)}. At the first one's {stated:.1%}, it"
                f" earns {self._lead(assumed.gain)}."
            )
        kind = "measured" if run_off.basis == "measured" else "cautious"
        another = measured.rival != assumed.rival and measured.rival in self._names
        return (
            f"That assumes a loss rate of {stated:.1%}, and {_turning(assumed.gain)}. At the log's"
            f" {kind} rate of {run_off.loss_given_default:.1%}, it earns {self._compared(measured)}"
            f" ({self._between(measured.gain.interval_minor)})"
            + (f", and {_turning(measured.gain)}." if another else ".")
        )

    def _of_its_own_assumptions(self, checks: list[Check]) -> list[str]:
        first = self._finding.headline
        return [
            f"By its own assumptions it earns {self._lead(own.gain)}"
            f" ({self._between(own.gain.interval_minor)})."
            for own in checks
            if own.basis == first.basis and own.gain.gain_minor != first.gain.gain_minor
        ]

    def _of_doubt(self, doubt: str) -> str:
        is_ahead = clear_side(self._finding.headline.gain) == "ahead"
        whose = "its model" if is_ahead else "the other's model"
        return {
            "own_assumptions": "it does not hold by both candidates' assumptions",
            "measured": "that result does not hold at the log's rate",
            "realised": "what really happened goes against it",
            "bank": "the bank's own decisions earned more",
            "no_skill": f"{whose} has no proven skill",
            "seen_in_training": f"{whose} learnt from these days or later ones",
        }[doubt]


def _turning(gain: Comparison) -> str:
    if gain.turning_loss_rate is None:
        return "no rate would turn this comparison"
    return f"this comparison would turn at {gain.turning_loss_rate:.1%}"


def in_brief(summary: Summary) -> str:
    """Lay out the net values and the findings for a terminal."""
    names = labels(summary)
    origin = ", on synthetic data" if summary.synthetic else ""
    if summary.floor_minor:
        origin += f", with a floor of {whole_money(summary.floor_minor, summary.currency)}"
    rows = [("", "assumed", "realised")] + [
        (
            name,
            *(
                whole_money(by[key], summary.currency)
                for by in (summary.net_value_minor, summary.realised_minor)
            ),
        )
        for key, name in names.items()
    ]
    width = max(map(len, names.values()))
    lines = [
        f"Net value from {summary.first_date} to {summary.last_date}{origin}:\n",
        *(f"  {name:<{width}}  {assumed:>16}  {realised:>16}" for name, assumed, realised in rows),
    ]
    for one in conclusions_of(summary):
        said = [f"{one.headline}.", *one.sentences, f"{TAGS[one.standing]}."]
        lines.append("\n" + textwrap.fill(" ".join(said), 92))
    return "\n".join(lines).replace("\N{NO-BREAK SPACE}", " ").replace("−", "-")

"""A backtest's conclusion in a few sentences, for its report and for the terminal."""

import textwrap
from dataclasses import dataclass
from typing import Literal

from paynopay_contracts.money import exponent, format_money
from paynopay_training.evaluation import strategies
from paynopay_training.evaluation.backtest.results import Comparison, Span
from paynopay_training.evaluation.backtest.summary import Summary

Standing = Literal["ahead", "behind", "unclear"]

_ADVICE: dict[Standing, str] = {
    "ahead": "If the assumptions hold, it is worth a shadow run on live events.",
    "behind": "This period gives no ground for adopting it.",
    "unclear": "Do not adopt it on this evidence alone.",
}


@dataclass(frozen=True)
class Conclusion:
    leader: str  # the candidate with the highest net value
    rival: str
    standing: Standing
    headline: str
    sentences: list[str]
    advice: str


def whole_money(minor: int, currency: str) -> str:
    return f"{currency}\N{NO-BREAK SPACE}{minor / 10 ** exponent(currency):z,.0f}".replace("-", "−")


def labels(summary: Summary) -> dict[str, str]:
    """Return what people call each strategy."""
    limits = summary.limits
    fixed = "Best fixed limit" if limits.chosen_on_items else "Fixed limit"
    limit = format_money(limits.fixed_minor, summary.currency).replace(" ", "\N{NO-BREAK SPACE}")
    return {key: _label(key, named.name) for key, named in summary.candidates.items()} | {
        strategies.FIXED_LIMIT: f"{fixed}: {limit}",
        strategies.INCOME_LIMIT: f"Limit of {limits.income_percent:,}% of monthly income",
        strategies.BANK: "What the bank did",
        strategies.PAY_ALL: "Pay everything",
        strategies.RETURN_ALL: "Return everything",
        strategies.PERFECT: "Knowing every outcome",
    }


def _label(key: str, name: str) -> str:
    return "The bundle" if name == key == "bundle" else f"{key.partition('_')[0].title()} {name}"


def standing(span: Span) -> Standing:
    low, high = span
    return "ahead" if low > 0 else "behind" if high < 0 else "unclear"


def conclusion_of(summary: Summary) -> Conclusion:
    leader = max(summary.candidates, key=summary.net_value_minor.__getitem__)
    rival, rival_name = (
        (strategies.FIXED_LIMIT, "the best fixed limit")
        if summary.limits.chosen_on_items
        else (strategies.BANK, "the bank's own decisions")
    )
    name, gain = labels(summary)[leader], summary.results[leader].against[rival]
    sampled = standing(gain.interval_minor)
    # A lead on the items that the bank paid is no lead if those that it returned could undo it.
    sure = sampled if standing(gain.bounds_minor) == sampled else "unclear"
    amount = whole_money(abs(gain.gain_minor), summary.currency)
    more = f"{amount} {'more' if gain.gain_minor > 0 else 'less'} than"
    headline = f"{name} would have earned {more if gain.gain_minor else 'the same as'} {rival_name}"
    sentences = [_of_chance(gain, summary.currency)]
    if unobserved := summary.items["unobserved"]:
        sentences.append(_of_returned_items(gain, unobserved, summary.currency))
    if len(summary.candidates) > 1:
        sentences.append(_of_other_candidates(summary, leader))
    if sure == "ahead" and summary.results[leader].against[strategies.BANK].bounds_minor[1] < 0:
        sure = "unclear"
        sentences.append("But the bank's own decisions earned more.")
    trained_until = summary.candidates[leader].trained_until
    if sure == "ahead" and trained_until and trained_until >= summary.first_date:
        sure = "unclear"
        sentences.append("But its model learnt from these days or later ones.")
    return Conclusion(leader, rival, sure, headline, sentences, _ADVICE[sure])


def _between(span: Span, currency: str) -> str:
    return " to ".join(whole_money(minor, currency) for minor in span)


def _of_chance(gain: Comparison, currency: str) -> str:
    meaning = {
        "ahead": "so the gain is unlikely to be chance",
        "behind": "so the loss is unlikely to be chance",
        "unclear": "so this period does not show which is better",
    }[standing(gain.interval_minor)]
    return f"The difference's 95% interval is {_between(gain.interval_minor, currency)}, {meaning}."


def _of_returned_items(gain: Comparison, items: int, currency: str) -> str:
    meaning = {
        "ahead": "ahead however they would have ended",
        "behind": "behind however they would have ended",
        "unclear": "they could decide it either way",
    }[standing(gain.bounds_minor)]
    return (
        f"Adding the {items:,} item{'s' * (items > 1)} that the bank returned, with no known"
        f" outcome, puts the difference at {_between(gain.bounds_minor, currency)}: {meaning}."
    )


def _of_other_candidates(summary: Summary, leader: str) -> str:
    """Compare the first candidate, usually the one in service, with the best of the rest."""
    names, (first, *rest) = labels(summary), summary.candidates
    challenger = max(rest, key=summary.net_value_minor.__getitem__)
    gain = summary.results[challenger].against[first]
    low, high = gain.interval_minor
    ahead, behind, span = (
        (first, challenger, (-high, -low)) if leader == first else (challenger, first, (low, high))
    )
    return (
        f"{names[ahead]} leads {names[behind][0].lower()}{names[behind][1:]} by"
        f" {whole_money(abs(gain.gain_minor), summary.currency)}"
        f" (95% interval {_between(span, summary.currency)})."
    )


def in_brief(summary: Summary) -> str:
    """Lay out the net values and the conclusion for a terminal."""
    conclusion, names = conclusion_of(summary), labels(summary)
    origin = ", on synthetic data" if summary.synthetic else ""
    if summary.floor_minor:
        origin += f", with a floor of {whole_money(summary.floor_minor, summary.currency)}"
    width = max(map(len, names.values()))
    lines = [
        f"Net value from {summary.first_date} to {summary.last_date}{origin}:\n",
        *(
            f"  {names[strategy]:<{width}}  {whole_money(minor, summary.currency):>18}"
            for strategy, minor in summary.net_value_minor.items()
        ),
        "\n" + textwrap.fill(" ".join([f"{conclusion.headline}.", *conclusion.sentences]), 92),
    ]
    return "\n".join(lines).replace("\N{NO-BREAK SPACE}", " ").replace("−", "-")

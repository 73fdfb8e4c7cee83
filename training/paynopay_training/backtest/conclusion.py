"""A backtest's findings as advice, for its report and for the terminal.

Two candidates get the same words whichever of them is named first.
"""

import textwrap
from collections.abc import Collection

from paynopay_engine.console.wording import capitalised
from paynopay_training.backtest.findings import Doubt, Finding
from paynopay_training.backtest.results import Gain
from paynopay_training.backtest.summary import Summary
from paynopay_training.items import strategies
from paynopay_training.items.deciders import who_returned
from paynopay_training.items.words import (
    baseline_labels,
    lead,
    plain,
    uncapitalised,
    whole_money,
)
from paynopay_training.reports.opening import Opening, Tone

RIVAL_NAMES = {
    strategies.FIXED_LIMIT: "the best fixed limit",
    strategies.MATRIX: "the best limit matrix",
    strategies.BANK: "the bank's own decisions",
}
_FEASIBLE = (*RIVAL_NAMES, strategies.INCOME_LIMIT, strategies.PAY_ALL, strategies.RETURN_ALL)
_DOUBTS: dict[Doubt, str] = {
    "own_assumptions": "by the costs that one of them assumes that may be chance",
    "other_rival": "its lead over another rival may be chance",
    "no_skill": "its model has no proven skill",
    "seen_in_training": "its model learnt from these days or later ones",
}


def labels(summary: Summary) -> dict[str, str]:
    """Return what people call each strategy."""
    own = {key: _label(key, named.name) for key, named in summary.candidates.items()}
    return own | baseline_labels(summary.limits, summary.currency)


def _label(key: str, name: str) -> str:
    kind = key.partition("_")[0]
    if name == kind:
        return f"The {kind}" if key == kind else f'The {kind} named "{name}"'
    return f"{kind.title()} {name}"


def names(summary: Summary) -> dict[str, str]:
    """Return what the candidates and their rivals are called within a sentence."""
    return {key: uncapitalised(label) for key, label in labels(summary).items()} | RIVAL_NAMES


def best_first(summary: Summary) -> list[Finding]:
    return sorted(summary.findings, key=lambda one: -summary.realised_minor[one.candidate])


def conclusions_of(summary: Summary) -> list[Opening]:
    conclude = _of_a_pair if len(summary.candidates) > 1 else _of_a_lone_candidate
    return [conclude(summary, finding) for finding in best_first(summary)]


def _of_a_lone_candidate(summary: Summary, finding: Finding) -> Opening:
    own, rival = (names(summary)[key] for key in (finding.candidate, finding.rival))
    verdicts: dict[str, tuple[Tone, str]] = {
        "ahead": ("good", f"Take {own} on to a shadow run on live events."),
        "behind": ("bad", f"Do not adopt {own}."),
        "unclear": ("neutral", f"Test {own} further: it is not shown to beat {rival}."),
        "tie": ("neutral", f"There is no gain in adopting {own}."),
    }
    result = _result(own, rival, [finding.gain], finding, summary.currency)
    decided = who_returned(summary.decided_by[finding.candidate])
    return Opening(*verdicts[finding.standing], [result, decided])


def _of_a_pair(summary: Summary, finding: Finding) -> Opening:
    assert finding.gain_by_own_costs
    called, currency = names(summary), summary.currency
    # The challenger's gain, by whose costs value it.
    gains = {finding.rival: finding.gain, finding.candidate: finding.gain_by_own_costs}
    total = sum(gain.gain_minor for gain in gains.values())
    leads = {finding.candidate: total, finding.rival: -total}
    leader, other = sorted(gains, key=lambda key: (-leads[key], called[key]))
    if leader != finding.candidate:
        gains = {key: _turned_round(gain) for key, gain in gains.items()}

    ahead, behind = called[leader], called[other]
    if gains[leader].gain_minor * gains[other].gain_minor < 0:
        result = (
            f"By the costs that {ahead} assumes, it would have earned"
            f" {lead(gains[leader].gain_minor, currency)} {behind}, but by the other's,"
            f" {lead(gains[other].gain_minor, currency).removesuffix(' than')}."
        )
    else:
        result = _result(ahead, behind, list(gains.values()), finding, currency)
    dearer_minor = summary.customers[leader].fees_minor - summary.customers[other].fees_minor
    fees = f"In fees, its customers would have paid {lead(dearer_minor, currency)} the other's."
    if finding.standing in ("ahead", "behind"):
        return Opening("good", f"Prefer {ahead} to {behind}.", [result, fees])
    advice = f"This period does not choose between {ahead} and {behind}"
    advice += ": decide on other grounds." if finding.standing == "tie" else ": test them further."
    return Opening("neutral", advice, [result, fees])


def _turned_round(gain: Gain) -> Gain:
    low, high = gain.interval_minor
    return Gain(-gain.gain_minor, (-high, -low))


def _result(own: str, rival: str, gains: list[Gain], finding: Finding, currency: str) -> str:
    """Say what one earned over another. Of two valuations, take the one that claims less."""
    gain = min(gains, key=lambda one: (one.gain_minor, one.interval_minor))
    said = f"{capitalised(own)} would have earned {lead(gain.gain_minor, currency)} {rival}"
    if finding.standing == "tie":
        return f"{said}, on every account."
    if len({one.gain_minor for one in gains}) > 1:
        said += " by the less favourable of their assumed costs"
    low, high = (whole_money(minor, currency) for minor in gain.interval_minor)
    said += f" (95% interval {low} to {high})"
    if finding.doubts:
        return f"{said}, but {', and '.join(_DOUBTS[one] for one in finding.doubts)}."
    return (
        f"{said}, which {'may' if finding.standing == 'unclear' else 'is unlikely to'} be chance."
    )


def in_brief(summary: Summary, baselines: Collection[str] = _FEASIBLE) -> str:
    """Lay out the results and the findings for a terminal."""
    shown, earned = {*summary.candidates, *baselines}, summary.realised_minor
    rows = {key: name for key, name in labels(summary).items() if key in shown}
    origin = ", on synthetic data" if summary.synthetic else ""
    if summary.floor_minor:
        origin += f", with a floor of {whole_money(summary.floor_minor, summary.currency)}"
    width = max(map(len, rows.values()))
    lines = [
        f"What each would have earned from {summary.first_date} to {summary.last_date}{origin}:\n",
        *(
            f"  {rows[key]:<{width}}  {whole_money(earned[key], summary.currency):>16}"
            for key in sorted(rows, key=lambda key: -earned[key])
        ),
    ]
    lines += ["\n" + textwrap.fill(str(one), 92) for one in conclusions_of(summary)]
    return plain("\n".join(lines))

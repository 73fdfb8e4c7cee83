"""What one currency's outcomes call for."""

from paynopay_engine.console.wording import capitalised
from paynopay_training.items.deciders import who_returned
from paynopay_training.items.words import whole_money
from paynopay_training.outcomes.summary import Breakdown
from paynopay_training.reports.opening import Opening


def conclusion_of(breakdown: Breakdown, currency: str) -> Opening:
    judged, scored = breakdown.judged, breakdown.judged.scored
    has_outcomes = judged.fates["cured"] or judged.fates["not_cured"]
    gaps = {
        name: one.disparity
        for name, one in breakdown.fairness.items()
        if one.disparity and one.disparity.is_clear
    }
    grounds = [_results(breakdown, currency), who_returned(breakdown.decided_by)]
    steps = []
    if scored and scored.gap_interval and scored.gap_interval[1] < 0:
        steps.append("train the model again, as fewer items were cured than it predicted")
    if judged.realised.profit_minor < 0:
        steps.append("backtest a stricter policy, as paid items lost money")
    if gaps:
        steps.append(f"look into the gap in returns by {' and by '.join(gaps)}")
        name = max(gaps, key=lambda name: gaps[name].worse_rate - gaps[name].better_rate)
        grounds[1] = f"{capitalised(gaps[name].briefly(name))}, {gaps[name].cause}."
    if steps:
        return Opening("bad", f"{capitalised('; '.join(steps))}.", grounds)
    if not has_outcomes:
        return Opening("neutral", "Run this again later: it is too early to judge.", grounds)
    if not breakdown.after_training:
        advice = "Run this again on later days: the model learnt from these, so they flatter it."
        return Opening("neutral", advice, grounds)
    if scored and not scored.gap_interval:
        advice = "Run this again later: there are too few outcomes to test the model."
        return Opening("neutral", advice, grounds)
    return Opening(
        "good", "Carry on as to the paid items, and judge the returned ones by a backtest.", grounds
    )


def _results(breakdown: Breakdown, currency: str) -> str:
    judged = breakdown.judged
    when = "after training, " * (judged.items < breakdown.total.items)
    if not (judged.fates["cured"] or judged.fates["not_cured"]):
        return capitalised(f"{when}no paid item has been posted and come to the end of its window.")
    profit_minor = judged.realised.profit_minor
    made = f"{'lost' if profit_minor < 0 else 'made'} {whole_money(abs(profit_minor), currency)}"
    cure = ""
    if scored := judged.scored:
        cure = (
            f", and {scored.realised_cure:.1%} of those scored were cured, against"
            f" {scored.predicted_cure:.1%} predicted"
        )
    return capitalised(f"{when}paid items {made}{cure}.")

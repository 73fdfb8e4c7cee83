"""Reasons not to take a backtest's figures at face value."""

from collections.abc import Iterator

from paynopay_contracts.money import format_money
from paynopay_training.backtest.conclusion import names
from paynopay_training.backtest.evaluate import RIVALS
from paynopay_training.backtest.groundwork import Groundwork, counted_rejects
from paynopay_training.backtest.plan import Candidate, Panel
from paynopay_training.backtest.summary import ReportWarning, Summary
from paynopay_training.items.unread import Rejects
from paynopay_training.items.words import lead

_FEW_ACCOUNTS = 20
_FEW_EARLIER_ITEMS = 100
_MANY_FALLBACKS = 0.1


def warnings_about(
    summary: Summary, panel: Panel, groundwork: Groundwork, rejects: Rejects
) -> Iterator[ReportWarning]:
    for candidate in panel.candidates:
        yield from _about_the_model(summary, candidate)
    yield from _about_the_findings(summary)
    earlier = summary.limits.chosen_on_items
    if not earlier:
        yield ReportWarning(
            "No limit could be chosen",
            f"The log has no uncovered item before {summary.first_date}, so the limits are all"
            " zero, and beating them proves little. Use a later --from.",
        )
    elif earlier < _FEW_EARLIER_ITEMS:
        text = f"The limits were chosen on only {earlier}, so they may be too easy to beat."
        yield ReportWarning("Few earlier items", text)
    if summary.accounts < _FEW_ACCOUNTS:
        text = f"The period covers only {summary.accounts}, so the intervals are rough."
        yield ReportWarning("Few accounts", text)
    if not summary.write_offs.accounts:
        yield ReportWarning(
            "Write-offs are assumed",
            "The log has none, so a debt is taken to be written off after"
            f" {summary.write_offs.days} days overdrawn, unless the bank really waited longer on"
            " that account. Set write_off_days in the policy. If the bank does write debts off,"
            " give those postings the category write_off: as plain credits they count as repaid.",
        )
    if summary.rejects:
        yield ReportWarning("Rejected events", f"They were left out: {counted_rejects(rejects)}.")


def _about_the_findings(summary: Summary) -> Iterator[ReportWarning]:
    called, earned, currency = names(summary), summary.realised_minor, summary.currency
    for one in summary.findings:
        own, theirs = (summary.results[key].realised for key in (one.candidate, one.rival))
        without_minor = one.gain.gain_minor - own.deep_debts_minor + theirs.deep_debts_minor
        if without_minor * one.gain.gain_minor < 0:
            yield ReportWarning(
                "The result turns on deep debts",
                "The log knows least of debts deeper than the bank ever allowed an account. Without"
                f" those, {called[one.candidate]} earned {lead(without_minor, currency)}"
                f" {called[one.rival]}.",
            )
    # A lone candidate's finding is already against this rival.
    rival = max(RIVALS, key=earned.__getitem__)
    if len(summary.candidates) > 1 and earned[rival] > max(
        map(earned.__getitem__, summary.candidates)
    ):
        text = f"No candidate earned as much as {called[rival]}. Consider that instead."
        yield ReportWarning("A rival earned more", text)


def _about_the_model(summary: Summary, candidate: Candidate) -> Iterator[ReportWarning]:
    if not candidate.bundle.model:
        return
    name, manifest = candidate.name, candidate.bundle.model.manifest
    training, result = manifest.training, summary.results[candidate.key]
    if candidate.unproven:
        text = f"In its own test, the model in {name} may have been no better than chance."
        yield ReportWarning("No proven skill", text)
    if summary.first_date <= training.last_day:
        overlaps = summary.last_date >= training.first_day
        yield ReportWarning(
            f"The period {'overlaps' if overlaps else 'precedes'} the training data",
            f"The model in {name} learnt from {training.first_day} to {training.last_day}, so its"
            " figures here are too good. Use a --from after that.",
        )
    if training.floor_minor != summary.floor_minor:
        floor = format_money(training.floor_minor, manifest.currency)
        text = f"The model in {name} was trained with a floor of {floor}, unlike this log."
        yield ReportWarning("Another floor", text)
    if manifest.horizon_business_days != summary.horizon_business_days:
        yield ReportWarning(
            "Another window",
            f"The model in {name} foresees {manifest.horizon_business_days} business days, and is"
            f" judged on {summary.horizon_business_days}.",
        )
    if result.fallbacks > _MANY_FALLBACKS * result.items:
        yield ReportWarning(
            "The model was often silent",
            f"{name} left {result.fallbacks / result.items:.0%} of the items to its fallback."
            " The usual cause is too little history before the period.",
        )

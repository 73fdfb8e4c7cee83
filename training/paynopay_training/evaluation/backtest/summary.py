"""`summary.json`: a backtest's figures, for programs to read."""

from datetime import date

import msgspec
import numpy as np
from msgspec import Struct

from paynopay_engine.policy.calendar import date_of, day_number
from paynopay_training.evaluation.backtest.differences import Difference, differences
from paynopay_training.evaluation.backtest.evaluate import Evaluation, Groundwork
from paynopay_training.evaluation.backtest.findings import Examiner, Finding
from paynopay_training.evaluation.backtest.plan import Candidate, Panel, Plan
from paynopay_training.evaluation.backtest.reading import Reading
from paynopay_training.evaluation.backtest.results import Result, results_of
from paynopay_training.evaluation.backtest.slices import WHOLE, Slice
from paynopay_training.evaluation.backtest.what_ifs import RuleWorth, Sweep, rules_of, sweeps_of
from paynopay_training.evaluation.burden import Burden, burden_of
from paynopay_training.evaluation.economics import Measurement
from paynopay_training.evaluation.fairness import Fairness
from paynopay_training.evaluation.strategies import Limits
from paynopay_training.evaluation.valuation import ASSUMPTIONS

SUMMARY_FILE = "summary.json"

_OUTCOMES = ("cured", "not_cured", "unobserved", "immature", "cancelled")
_OTHER_REQUESTS = ("covered", "settled", "other_currency", "no_balance")

Breakdown = dict[str, dict[str, Result]]


class Named(Struct):
    name: str
    bundle_id: str
    family: str | None = None  # null, like the next, if it has no model
    trained_until: date | None = None


class Peak(Struct):
    """The most overdraft that the paid items with an outcome had outstanding at a day's end."""

    overdraft_minor: int
    day: date | None


class ReportWarning(Struct):
    heading: str
    text: str


class Summary(Struct, kw_only=True):
    format_version: int = 1
    currency: str
    first_date: date = msgspec.field(name="from")
    last_date: date = msgspec.field(name="to")
    synthetic: bool
    floor_minor: int
    net_value_minor: dict[str, int]
    realised_minor: dict[str, int]
    findings: list[Finding]
    cautions: list[ReportWarning] = []
    candidates: dict[str, Named]
    differences: dict[str, list[Difference]]  # of each challenger from the first
    limits: Limits
    run_off: Measurement
    assumptions: dict[str, float]  # the first candidate's, before its scopes
    horizon_business_days: int
    last_day_of_data: date
    first_item_day: date  # of the items evaluated
    last_item_day: date
    items: dict[str, int]  # every first request of the period, once
    accounts: int
    rejects: dict[str, int]  # in the whole log
    disagreements: int
    results: dict[str, Result]
    peaks: dict[str, Peak]
    customers: dict[str, Burden]
    fairness: dict[str, dict[str, Fairness]]  # by candidate and attribute
    rules: dict[str, dict[str, RuleWorth]]
    sweeps: dict[str, Sweep]
    by_month: Breakdown
    by_segment: Breakdown
    by_item_type: Breakdown

    def as_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def summarise(
    plan: Plan, panel: Panel, reading: Reading, groundwork: Groundwork, evaluation: Evaluation
) -> Summary:
    examiner = Examiner(plan, panel, groundwork, evaluation)

    def examined(part: Slice) -> tuple[dict[str, Result], list[Finding]]:
        results, findings = results_of(evaluation, part), examiner.findings(part)
        for finding in findings:
            results[finding.candidate].standing = finding.standing
        return results, findings

    def by(breakdown: str) -> Breakdown:
        return {part[1]: examined(part)[0] for part in evaluation.tally.slices(breakdown)}

    results, findings = examined(WHOLE)
    net_minor = {strategy: result.by_basis for strategy, result in results.items()}
    return Summary(
        currency=panel.currency,
        first_date=plan.first_date,
        last_date=plan.last_date,
        synthetic=reading.synthetic,
        floor_minor=max(reading.floors_minor),
        net_value_minor={strategy: result.net_value_minor for strategy, result in results.items()},
        realised_minor={strategy: values["realised"] for strategy, values in net_minor.items()},
        findings=findings,
        candidates={candidate.key: _named(candidate) for candidate in panel.candidates},
        differences={one.key: differences(panel.first, one.bundle) for one in panel.candidates[1:]},
        limits=groundwork.limits,
        run_off=groundwork.measured.figures,
        assumptions=panel.first.policy.definition.economics.model_dump(include={*ASSUMPTIONS}),
        horizon_business_days=panel.horizon,
        last_day_of_data=date_of(reading.last_day),
        first_item_day=date_of(min(evaluation.days)),
        last_item_day=date_of(max(evaluation.days)),
        items={outcome: evaluation.outcomes[outcome] for outcome in _OUTCOMES}
        | {kind: reading.requests[kind] for kind in _OTHER_REQUESTS},
        accounts=len(evaluation.fees),
        rejects=dict(sorted(reading.rejects.items())),
        disagreements=evaluation.disagreements,
        results=results,
        peaks=_peaks(evaluation),
        customers=_burdens(evaluation, reading.accounts, _days_judged(plan, panel, reading)),
        fairness={key: book.findings() for key, book in evaluation.fairness.items() if plan.by},
        rules=rules_of(
            panel, evaluation.what_ifs, evaluation.what_if_sums, evaluation.hits, net_minor
        ),
        sweeps=sweeps_of(evaluation.what_ifs, evaluation.what_if_sums),
        by_month=by("month"),
        by_segment=by("segment"),
        by_item_type=by("item_type"),
    )


def _peaks(evaluation: Evaluation) -> dict[str, Peak]:
    days = sorted(evaluation.lent)
    before = np.zeros(len(evaluation.strategies), np.int64)
    outstanding = np.cumsum([before, *map(evaluation.lent.__getitem__, days)], axis=0)
    dates = [None, *map(date_of, days)]
    return {
        strategy: Peak(int(column.max()), dates[column.argmax()])
        for strategy, column in zip(evaluation.strategies, outstanding.T, strict=True)
    }


def _burdens(evaluation: Evaluation, accounts: int, days: int) -> dict[str, Burden]:
    fees_minor, fees_charged = np.stack(list(evaluation.fees.values()), axis=2)
    return {
        strategy: burden_of(fees_minor[column], fees_charged[column], accounts, days)
        for column, strategy in enumerate(evaluation.strategies)
    }


def _days_judged(plan: Plan, panel: Panel, reading: Reading) -> int:
    """Count the period's days that the log covers, and whose windows it finishes."""
    calendar = panel.first.policy.calendar
    days = range(max(plan.days.start, min(reading.days)), min(plan.days.stop, reading.last_day))
    ends = (day_number(calendar.add_business_days(date_of(day), panel.horizon)) for day in days)
    return sum(end <= reading.last_day for end in ends)


def _named(candidate: Candidate) -> Named:
    named = Named(candidate.name, candidate.bundle.id)
    if model := candidate.bundle.model:
        named.family, named.trained_until = model.manifest.family, model.manifest.training.last_day
    return named

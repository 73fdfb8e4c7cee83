"""`summary.json`: a backtest's figures, for programs to read."""

from datetime import date

import msgspec
from msgspec import Struct

from paynopay_engine.policy.calendar import date_of
from paynopay_training.evaluation.backtest.evaluate import Evaluation
from paynopay_training.evaluation.backtest.plan import Candidate, Panel, Plan
from paynopay_training.evaluation.backtest.reading import Reading
from paynopay_training.evaluation.backtest.results import Result, results_of
from paynopay_training.evaluation.backtest.slices import WHOLE
from paynopay_training.evaluation.strategies import Limits

SUMMARY_FILE = "summary.json"

_OUTCOMES = ("cured", "not_cured", "unobserved", "immature", "cancelled")
_OTHER_REQUESTS = ("covered", "settled", "other_currency")
_ASSUMPTIONS = {"funding_rate", "expected_days", "loss_given_default", "wrong_return_cost_minor"}

Breakdown = dict[str, dict[str, Result]]


class Named(Struct):
    name: str
    bundle_id: str
    family: str | None = None  # null, like the next, if it has no model
    trained_until: date | None = None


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
    cautions: list[ReportWarning] = []
    candidates: dict[str, Named]
    limits: Limits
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
    by_month: Breakdown
    by_segment: Breakdown
    by_item_type: Breakdown

    def as_json(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"


def summarise(
    plan: Plan, panel: Panel, reading: Reading, limits: Limits, evaluation: Evaluation
) -> Summary:
    def by(breakdown: str) -> Breakdown:
        return {
            part[1]: results_of(evaluation, part) for part in evaluation.tally.slices(breakdown)
        }

    results = results_of(evaluation, WHOLE)
    return Summary(
        currency=panel.currency,
        first_date=plan.first_date,
        last_date=plan.last_date,
        synthetic=reading.synthetic,
        floor_minor=max(reading.floors_minor),
        net_value_minor={strategy: result.net_value_minor for strategy, result in results.items()},
        candidates={candidate.key: _named(candidate) for candidate in panel.candidates},
        limits=limits,
        assumptions=panel.first.policy.definition.economics.model_dump(include=_ASSUMPTIONS),
        horizon_business_days=panel.horizon,
        last_day_of_data=date_of(reading.last_day),
        first_item_day=date_of(min(evaluation.days)),
        last_item_day=date_of(max(evaluation.days)),
        items={outcome: evaluation.outcomes[outcome] for outcome in _OUTCOMES}
        | {kind: reading.requests[kind] for kind in _OTHER_REQUESTS},
        accounts=evaluation.accounts,
        rejects=dict(sorted(reading.rejects.items())),
        disagreements=evaluation.disagreements,
        results=results,
        by_month=by("month"),
        by_segment=by("segment"),
        by_item_type=by("item_type"),
    )


def _named(candidate: Candidate) -> Named:
    named = Named(candidate.name, candidate.bundle.id)
    if model := candidate.bundle.model:
        named.family, named.trained_until = model.manifest.family, model.manifest.training.last_day
    return named

"""`summary.json`: a backtest's figures, for programs to read."""

from datetime import date

import msgspec
import polars as pl
from msgspec import Struct

from paynopay_engine.policy.calendar import date_of
from paynopay_training.backtest.differences import Difference, differences
from paynopay_training.backtest.evaluate import RIVALS, Evaluation
from paynopay_training.backtest.findings import Examiner, Finding
from paynopay_training.backtest.groundwork import Groundwork
from paynopay_training.backtest.plan import Candidate, Panel, Plan
from paynopay_training.backtest.results import Column, Result
from paynopay_training.backtest.sums import WHOLE, Slice, sums_of
from paynopay_training.backtest.what_ifs import RuleWorth, Sweep, committee_figures
from paynopay_training.items.burden import Burden, burden_of
from paynopay_training.items.deciders import AFTER_THE_PERIOD, Decided, deciders_of
from paynopay_training.items.fairness import Fairness
from paynopay_training.items.losses import Measurement
from paynopay_training.items.past import Past
from paynopay_training.items.replay.habits import WriteOffs
from paynopay_training.items.replay.ledger import NONE
from paynopay_training.items.strategies import Limits
from paynopay_training.items.table import UNCOVERED
from paynopay_training.items.valuation import ASSUMPTIONS
from paynopay_training.models.arrays import IntArray

SUMMARY_FILE = "summary.json"

Breakdown = dict[str, dict[str, Result]]


class Named(Struct):
    name: str
    bundle_id: str
    family: str | None = None  # null, like the next, if it has no model
    trained_until: date | None = None


class Peak(Struct):
    """The most overdraft outstanding at a day's end, in the replay."""

    overdraft_minor: int
    day: date | None


class ReportWarning(Struct):
    heading: str
    text: str


class Summary(Struct, kw_only=True):
    format_version: int = 2
    currency: str
    first_date: date = msgspec.field(name="from")
    last_date: date = msgspec.field(name="to")
    synthetic: bool
    floor_minor: int
    realised_minor: dict[str, int]  # by replay
    net_value_minor: dict[str, int]  # item by item
    findings: list[Finding]
    cautions: list[ReportWarning] = []
    candidates: dict[str, Named]
    differences: dict[str, list[Difference]]  # of each challenger from the first
    limits: Limits
    write_offs: WriteOffs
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
    decided_by: dict[str, list[Decided]]  # by candidate, in the replay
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
    past: Past,
    plan: Plan,
    panel: Panel,
    groundwork: Groundwork,
    evaluation: Evaluation,
    disagreements: int,
) -> Summary:
    sums, keys = sums_of(evaluation, plan, panel, groundwork), evaluation.strategies
    examiner, setting = Examiner(plan, panel, sums), panel.setting(past.last_day)

    def examined(part: Slice) -> tuple[dict[str, Result], list[Finding]]:
        results = {
            key: Column(sums, part, key).result(
                [*RIVALS, keys[0]], is_candidate=number < len(panel.candidates)
            )
            for number, key in enumerate(keys)
        }
        for finding in (findings := examiner.findings(part)):
            results[finding.candidate].standing = finding.standing
        return results, findings

    def by(breakdown: str) -> Breakdown:
        return {part[1]: examined(part)[0] for part in sums.slices(breakdown)}

    def burden(number: int) -> Burden:
        own = evaluation.replayed.filter(pl.col("day") < period.stop, strategy=number)
        return burden_of(own, groundwork.accounts, len(period))

    def deciders(number: int) -> list[Decided]:
        own = evaluation.replayed.filter(pl.col("item") != NONE, strategy=number)
        by = (
            pl.when(pl.col("day") < period.stop)
            .then("decided_by")
            .otherwise(pl.lit(AFTER_THE_PERIOD))
        )
        return deciders_of(own.with_columns(decided_by=by))

    results, findings = examined(WHOLE)
    period = range(max(plan.days.start, past.first_day), min(plan.days.stop, past.last_day + 1))
    rules, sweeps = committee_figures(panel, evaluation.what_ifs, len(keys), evaluation.replayed)
    judged = evaluation.judged.filter(UNCOVERED, strategy=keys[0]).select(
        first=pl.min("day"), last=pl.max("day"), accounts=pl.n_unique("account_id")
    )
    first_item_day, last_item_day, accounts = judged.collect().row(0)
    return Summary(
        currency=setting.currency,
        first_date=plan.first_date,
        last_date=plan.last_date,
        synthetic=groundwork.synthetic,
        floor_minor=groundwork.floor_minor,
        realised_minor={key: result.realised.net_value_minor for key, result in results.items()},
        net_value_minor={key: result.net_value_minor for key, result in results.items()},
        findings=findings,
        candidates={candidate.key: _named(candidate) for candidate in panel.candidates},
        differences={one.key: differences(panel.first, one.bundle) for one in panel.candidates[1:]},
        limits=groundwork.limits,
        write_offs=groundwork.habits.write_offs,
        run_off=groundwork.measured.figures,
        assumptions=panel.first.policy.definition.economics.model_dump(
            include={*ASSUMPTIONS}, exclude_none=True
        ),
        horizon_business_days=setting.horizon,
        last_day_of_data=date_of(past.last_day),
        first_item_day=date_of(first_item_day),
        last_item_day=date_of(last_item_day),
        items=groundwork.items,
        accounts=accounts,
        rejects=dict(sorted(past.rejects.causes.items())),
        disagreements=disagreements,
        results=results,
        decided_by={one.key: deciders(number) for number, one in enumerate(panel.candidates)},
        peaks=dict(zip(keys, map(_peak, evaluation.lent), strict=True)),
        customers={key: burden(number) for number, key in enumerate(keys)},
        fairness={key: book.findings() for key, book in evaluation.fairness.items() if plan.by},
        rules=rules,
        sweeps=sweeps,
        by_month=by("month"),
        by_segment=by("segment"),
        by_item_type=by("item_type"),
    )


def _peak(lent_by_day: IntArray) -> Peak:
    outstanding = lent_by_day.cumsum()
    day = int(outstanding.argmax())
    return Peak(int(outstanding[day]), date_of(day) if outstanding[day] else None)


def _named(candidate: Candidate) -> Named:
    named = Named(candidate.name, candidate.bundle.id)
    if model := candidate.bundle.model:
        named.family, named.trained_until = model.manifest.family, model.manifest.training.last_day
    return named

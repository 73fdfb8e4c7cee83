"""What is settled before any strategy is judged: the period's census, and the bank's habits."""

from collections import Counter
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.policy.calendar import date_of
from paynopay_training.backtest.plan import Plan
from paynopay_training.items.losses import Measured, measure
from paynopay_training.items.past import Past
from paynopay_training.items.replay.habits import Habits, Survey, habits_of, survey
from paynopay_training.items.replay.limits import best_limits, time_before
from paynopay_training.items.run_off import RunOff, follow
from paynopay_training.items.strategies import Limits
from paynopay_training.items.table import OUTCOME, UNCOVERED, Part
from paynopay_training.items.unread import Rejects

OUTCOMES = ("cured", "not_cured", "unobserved", "immature", "cancelled")
_OTHER_REQUESTS = ("covered", "settled", "other_currency", "no_balance")
_MOST_NAMED = 30  # the bank's labels are free text, and a report cannot show them all


@dataclass(frozen=True)
class Groundwork:
    last_day: int  # of the log
    items: dict[str, int]  # every first request of the period, once
    accounts: int  # that were in use in the period
    synthetic: bool
    floor_minor: int
    commonest: dict[str, list[str]]  # segments and item types
    measured: Measured
    habits: Habits
    limits: Limits


class _Census(NamedTuple):
    requests: pl.DataFrame  # counted by their kind and their origin
    accounts: int
    run_off: RunOff
    survey: Survey


def lay_groundwork(past: Past, plan: Plan, source: str) -> Groundwork:
    """Raises PaynopayError if the period has nothing to judge."""
    parts = past.each("Looking at the bank's habits", partial(_census, plan, past.last_day))
    requests, setting = pl.concat(one.requests for one in parts), plan.setting(past.last_day)
    in_period = requests.filter("in_period")

    def counted(name: str) -> Counter[str]:
        return Counter(dict(in_period.group_by(name).agg(pl.sum("len")).iter_rows()))

    kinds, own = counted("kind"), requests.filter(pl.col("kind").is_in(OUTCOMES))
    floors = own["floor_minor"].unique().sort().to_list()
    if not any(kinds[name] for name in OUTCOMES):
        raise PaynopayError(
            f"{source} has no request in {setting.currency} from {plan.first_date} to"
            f" {plan.last_date} that its balance does not cover. {_what_it_has(past)}."
        )
    if len(floors) > 1:
        raise PaynopayError(
            f"{source} mixes imports with different floors (`floor_minor` is"
            f" {' and '.join(map(str, floors))}): import them with one --floor"
        )
    if not any(kinds[name] for name in OUTCOMES[:3]):
        raise PaynopayError(
            f"none of the period's items can be judged ({kinds['immature']:,} unfinished,"
            f" {kinds['cancelled']:,} cancelled). An outcome takes {setting.horizon} business"
            f" days, and {source} ends on {date_of(past.last_day)}: use an earlier --from"
        )
    return Groundwork(
        last_day=past.last_day,
        items={name: kinds[name] for name in OUTCOMES + _OTHER_REQUESTS},
        accounts=sum(one.accounts for one in parts),
        synthetic=requests["synthetic"].any(),
        floor_minor=floors[0],
        commonest={
            name: sorted(counts, key=lambda label: (-counts[label], label))[:_MOST_NAMED]
            for name in ("segment", "item_type")
            for counts in [counted(name)]
        },
        measured=measure(RunOff.merged([one.run_off for one in parts]), past.last_day),
        habits=habits_of((one.survey for one in parts), setting),
        limits=best_limits(setting, time_before(past, setting, plan.days.start)),
    )


def counted_rejects(rejects: Rejects) -> str:
    return ", ".join(f"{count:,} {cause}" for cause, count in sorted(rejects.causes.items()))


def _what_it_has(past: Past) -> str:
    advice = "It has no events that the engine accepts"
    if past.last_day:
        first, last = date_of(past.first_day), date_of(past.last_day)
        advice = f"Its events run from {first} to {last}: check --from and --to"
    return advice + (f". Rejected were {counted_rejects(past.rejects)}" * bool(past.rejects.causes))


def _census(plan: Plan, last_day: int, part: Part) -> _Census:
    setting, period = plan.setting(last_day), plan.days
    entries, items = setting.tables(part)
    in_period = pl.col("day").is_between(period.start, period[-1])
    kind = (
        pl.when(pl.col("currency") != setting.currency)
        .then(pl.lit("other_currency"))
        .when(UNCOVERED)
        .then(OUTCOME)
        .otherwise("funds")
    )
    requests = setting.window.label(part.items(), last_day).filter(pl.col("day") < period.stop)
    paid = items.frame.filter(UNCOVERED, pl.col("day") < period.stop)
    run_off = follow(part, paid, last_day)
    return _Census(
        requests.group_by(
            "segment",
            "item_type",
            "floor_minor",
            "synthetic",
            kind=kind,
            in_period=in_period,
        ).len(),
        entries.filter(in_period, pl.col("currency").is_not_null())["account"].n_unique(),
        RunOff(run_off.items.clear(), run_off.cells, run_off.first_day),
        survey(entries, items, setting),
    )

"""Joins each decided item to its row in the table of past items, which says what became of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.core import Bundle, FindBundle
from paynopay_engine.policy.calendar import day_number
from paynopay_training.items.crew import HERE, Machines
from paynopay_training.items.erasures import Terms
from paynopay_training.items.labels import Label
from paynopay_training.items.losses import Measured, measure
from paynopay_training.items.past import Past
from paynopay_training.items.reading import read_past
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.run_off import run_off_of
from paynopay_training.items.table import Items, Part
from paynopay_training.items.valuation import item_economics, valued
from paynopay_training.outcomes.decisions import ITEM_KEY, final_decisions, with_days
from paynopay_training.outcomes.sources import Source
from paynopay_training.outcomes.trials.arms import arms_of
from paynopay_training.outcomes.trials.comparison import Comparison, compare
from paynopay_training.outcomes.trials.periods import Period, Timeline

# Where a decided item stands. A paid one has its label, unless the bank never posted it.
STATUSES = ("cured", "not_cured", "immature", "returned", "never_posted", "in_review")


@dataclass(frozen=True)
class Joined:
    # By currency, in order of day. Each has its final decision, `status`, value and run-off.
    items: dict[str, pl.DataFrame]
    measured: dict[str, Measured]
    without_request: int  # decided items whose request is not among the events
    accounts: dict[str, int]  # by currency: those in use from the first item's day on
    last_day: int  # of the newest event
    bundles: dict[str, Bundle]
    trials: dict[str, list[Comparison]]  # by currency, the oldest first


def join_outcomes(
    source: Source,
    find_bundle: FindBundle,
    beside: Path,
    by: Sequence[str] = (),
    machines: Machines = HERE,
) -> Joined:
    decisions, events = source.read(find_bundle)
    timeline = Timeline()
    finals = final_decisions(timeline.watching(decisions), source.charges)
    if (decided := finals.filter(pl.col("overdraft_minor") > 0)).is_empty():
        raise PaynopayError(
            f"{source.name} holds no decision on an item that its balance did not cover, so there"
            " is no outcome to report: check that it is the right one"
        )
    bundles = {name: find_bundle(name) for name in decided["bundle_id"].unique().sort()}
    policies = [bundle.policy for bundle in bundles.values()]
    terms = Terms(policies[0].calendar, {code for one in policies for code in one.currencies})
    with read_past(events, terms, beside=beside, machines=machines, covered_too=bool(by)) as past:
        found = pl.concat(past.each("Finding the decided items", partial(_with_requests, decided)))
        if found.is_empty():
            raise PaynopayError(
                f"none of the {len(decided):,} uncovered items in {source.name} has its request"
                " among the events: give the events that these decisions were made on"
            )
        by_bundle = found.partition_by("bundle_id", as_dict=True).items()
        items = pl.concat(_judged(own, bundles[name], past.last_day) for (name,), own in by_bundle)
        items = items.sort("day", "account_id", "line")
        by_currency = items.sort("currency", maintain_order=True).partition_by(
            "currency", as_dict=True
        )
        run_offs = {code: run_off_of(own, past.last_day) for (code,), own in by_currency.items()}
        in_use = pl.concat(past.each("Counting accounts", partial(_in_use, items["day"][0])))
        periods = timeline.periods(terms.calendar, past.last_day)
        dated = with_days(finals, terms.calendar)
        trials = {code: _trials(past, dated, periods, find_bundle, code) for code in run_offs}
    return Joined(
        {code: one.items for code, one in run_offs.items()},
        {code: measure(one, past.last_day) for code, one in run_offs.items()},
        len(decided) - len(found),
        dict(in_use["currency"].value_counts().iter_rows()),
        past.last_day,
        bundles,
        trials,
    )


def _trials(
    past: Past, decided: pl.DataFrame, periods: list[Period], find_bundle: FindBundle, currency: str
) -> list[Comparison]:
    comparisons = []
    for period in periods:
        champion = find_bundle(period.trial.champion_id)
        if currency in champion.policy.currencies:
            setting = replace(Setting.of(champion, past.last_day), currency=currency)
            comparisons.append(compare(arms_of(past, decided, period, setting)))
    return comparisons


def _with_requests(decided: pl.DataFrame, part: Part) -> pl.DataFrame:
    """A decision whose first revision is gone takes its item's first request that is there."""
    items = part.items().drop("overdraft_minor").with_columns(part=pl.lit(str(part.folder)))
    both = items.join(decided.with_row_index("decision"), on=ITEM_KEY, maintain_order="left_right")
    fits = both.filter(pl.col("requested").is_null() | (pl.col("requested") == pl.col("time")))
    return fits.unique("decision", keep="first").unique("entry", keep="first")


def _judged(items: pl.DataFrame, bundle: Bundle, last_day: int) -> pl.DataFrame:
    """Label and value the items that one bundle scored, by its own window and economics."""
    items = Setting.of(bundle, last_day).window.label(items, last_day)
    action, label = pl.col("action"), pl.col("label")
    # A review that the bank ended itself has no further decision.
    undecided = (action == "review") & pl.col("posted").is_null()
    status = (
        pl.when((action == "return") | (undecided & pl.col("closed").is_not_null()))
        .then(pl.lit("returned"))
        .when(undecided)
        .then(pl.lit("in_review"))
        .otherwise(label.replace(Label.UNOBSERVED.value, "never_posted"))
    )
    trained_until = day_number(bundle.model.manifest.training.last_day) if bundle.model else 0
    return valued(
        items.hstack(item_economics(bundle.policy, Items(items))).with_columns(
            status=status,
            paid=status != "returned",
            label=pl.when(status == "returned")
            .then(pl.lit(Label.UNOBSERVED.value))
            .otherwise(label),
            weight=(1 / pl.col("chance")).fill_null(1),
            in_training=pl.col("day") <= trained_until,
        )
    )


def _in_use(first_day: int, part: Part) -> pl.DataFrame:
    used = part.entries().filter(pl.col("day") >= first_day, pl.col("currency").is_not_null())
    return used.select("currency", "account_id").unique()

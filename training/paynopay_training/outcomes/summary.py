"""Every figure of the report, as `summary.json` holds it."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

import polars as pl

from paynopay_engine.policy.calendar import date_of
from paynopay_training.items.burden import Burden, burden_of
from paynopay_training.items.deciders import Decided, deciders_of
from paynopay_training.items.exploration import Exploration, exploration_of
from paynopay_training.items.fairness import Fairness, FairnessBook, check_attributes
from paynopay_training.items.losses import Measurement
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.table import Items
from paynopay_training.outcomes.figures import IS_SCORED, Figures, figures_of
from paynopay_training.outcomes.joining import Joined
from paynopay_training.outcomes.trials.comparison import Comparison

_MONTH = pl.col("day").cast(pl.Date).dt.strftime("%Y-%m")


@dataclass(frozen=True)
class Breakdown:
    """One currency's figures, by bundle and by the month of the request."""

    trials: list[Comparison]  # the oldest first
    total: Figures
    after_training: Figures | None  # without the items from days that their model had learnt from
    run_off: Measurement
    exploration: Exploration | None
    customers: Burden
    # Like `judged`, these two leave out the training period if anything came after it.
    decided_by: list[Decided]
    fairness: dict[str, Fairness]  # by attribute
    by_month: dict[str, Figures]
    by_bundle: dict[str, Figures]
    by_bundle_and_month: dict[str, dict[str, Figures]]

    @property
    def judged(self) -> Figures:
        """The figures by which to judge a model, which the days that it learnt from flatter."""
        return self.after_training or self.total


@dataclass(frozen=True)
class Summary:
    source: str
    first_day: date
    last_day: date
    synthetic: bool
    floors_minor: list[tuple[str, int]]
    horizon_business_days: dict[str, int]
    without_request: int
    in_training: int
    repeat_days: int
    repeat_customers: int
    currencies: dict[str, Breakdown]


def summarise(
    source: str, joined: Joined, by: Sequence[str], repeat_days: int, repeat_customers: int
) -> Summary:
    items = pl.concat(joined.items.values())
    if by:
        check_attributes(by, {name for one in Items(items).requests for name in one.attributes})
    floors = items.filter(pl.col("floor_minor") != 0).select("currency", "floor_minor").unique()
    days = range(items["day"].to_numpy().min(), joined.last_day + 1)
    return Summary(
        source=source,
        first_day=date_of(days.start),
        last_day=date_of(joined.last_day),
        synthetic=items["synthetic"].any(),
        floors_minor=sorted(floors.rows()),
        horizon_business_days={
            name: Setting.of(bundle, joined.last_day).horizon
            for name, bundle in joined.bundles.items()
        },
        without_request=joined.without_request,
        in_training=len(items.filter(IS_SCORED, "in_training")),
        repeat_days=repeat_days,
        repeat_customers=repeat_customers,
        currencies={code: _breakdown(joined, code, by, len(days)) for code in joined.items},
    )


def _breakdown(joined: Joined, currency: str, by: Sequence[str], days: int) -> Breakdown:
    items, measured = joined.items[currency], joined.measured[currency]

    def by_month(own: pl.DataFrame) -> dict[str, Figures]:
        return {month: figures_of(some, measured) for month, some in _grouped(own, _MONTH).items()}

    bundles, later = _grouped(items, pl.col("bundle_id")), items.filter(~pl.col("in_training"))
    judged, book = later if len(later) else items, FairnessBook(by, held=set(by))
    for name, own in _grouped(judged, pl.col("bundle_id")).items():
        # A returned item has no outcome, so every item counts as good by its model's chance.
        choices = own.with_columns(good=pl.col("probability").fill_null(0))
        book.add(Items(own), choices, joined.bundles[name].model)
    return Breakdown(
        trials=joined.trials[currency],
        total=figures_of(items, measured),
        after_training=figures_of(later, measured) if len(later) else None,
        run_off=measured.figures,
        exploration=exploration_of(items, measured),
        customers=burden_of(items.lazy(), joined.accounts[currency], days),
        decided_by=deciders_of(judged.lazy().filter(pl.col("status") != "in_review")),
        fairness=book.findings(),
        by_month=by_month(items),
        by_bundle={name: figures_of(own, measured) for name, own in bundles.items()},
        by_bundle_and_month={name: by_month(own) for name, own in bundles.items()},
    )


def _grouped(items: pl.DataFrame, key: pl.Expr) -> dict[str, pl.DataFrame]:
    """Group items by a key, in the order of each group's first item."""
    return {
        str(name): own for (name,), own in items.group_by(key.alias("key"), maintain_order=True)
    }

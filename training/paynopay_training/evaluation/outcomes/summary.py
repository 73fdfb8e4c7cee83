"""Every figure of the report, as `summary.json` holds it."""

from dataclasses import dataclass
from datetime import date

import numpy as np

from paynopay_engine.policy.calendar import day_number
from paynopay_training.evaluation.burden import Burden, burden_of
from paynopay_training.evaluation.economics import Measured, Measurement, RunOffBook
from paynopay_training.evaluation.exploration import Drawn, Exploration, exploration_of
from paynopay_training.evaluation.fairness import Fairness, FairnessBook, Treatment
from paynopay_training.evaluation.outcomes.figures import Figures, figures_of, grouped
from paynopay_training.evaluation.outcomes.items import OUTCOMES, Item, ItemStatus
from paynopay_training.evaluation.outcomes.joining import Joined


@dataclass(frozen=True)
class Breakdown:
    """One currency's figures, by bundle and by the month of the request."""

    total: Figures
    after_training: Figures | None  # without the items from days that their model had learnt from
    run_off: Measurement
    exploration: Exploration | None
    customers: Burden
    fairness: dict[str, Fairness]  # by attribute
    by_month: dict[str, Figures]
    by_bundle: dict[str, Figures]
    by_bundle_and_month: dict[str, dict[str, Figures]]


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


def run_offs_of(joined: Joined) -> dict[str, Measured]:
    """Measure each currency's."""
    books = {item.currency: RunOffBook(day_number(joined.last_day)) for item in joined.items}
    for item in joined.items:
        books[item.currency].add(item.account_id, item.exposure, item.weight)
    return {currency: book.measure() for currency, book in books.items()}


def summarise(
    source: str,
    joined: Joined,
    run_offs: dict[str, Measured],
    repeat_days: int,
    repeat_customers: int,
) -> Summary:
    items = sorted(joined.items, key=lambda item: (item.day, item.account_id))
    currencies = grouped(items, lambda item: item.currency)
    tested = (i for i in items if i.status in OUTCOMES and i.decision.probability is not None)
    days = (joined.last_day - items[0].day).days + 1
    return Summary(
        source=source,
        first_day=items[0].day,
        last_day=joined.last_day,
        synthetic=joined.synthetic,
        floors_minor=joined.floors_minor,
        horizon_business_days=joined.horizons,
        without_request=joined.without_request,
        in_training=sum(item.in_training for item in tested),
        repeat_days=repeat_days,
        repeat_customers=repeat_customers,
        currencies={
            code: _breakdown(
                own,
                run_offs[code],
                _burden(own, joined.accounts[code], days),
                _fairness(own, joined.fairness[code]),
            )
            for code, own in sorted(currencies.items())
        },
    )


def _breakdown(
    items: list[Item], measured: Measured, customers: Burden, fairness: dict[str, Fairness]
) -> Breakdown:
    bundles = grouped(items, lambda item: item.decision.bundle_id)
    later = [item for item in items if not item.in_training]
    drawn = [
        Drawn(item.account_id, item.decision.draw, item.exposure, item.economics)
        for item in items
        if item.decision.draw
    ]
    return Breakdown(
        total=figures_of(items, measured),
        after_training=figures_of(later, measured) if later else None,
        run_off=measured.figures,
        exploration=exploration_of(drawn, measured),
        customers=customers,
        fairness=fairness,
        by_month=_by_month(items, measured),
        by_bundle={name: figures_of(own, measured) for name, own in bundles.items()},
        by_bundle_and_month={name: _by_month(own, measured) for name, own in bundles.items()},
    )


def _by_month(items: list[Item], measured: Measured) -> dict[str, Figures]:
    months = grouped(items, lambda item: item.day.isoformat()[:7])
    return {month: figures_of(own, measured) for month, own in months.items()}


def _fairness(items: list[Item], book: FairnessBook) -> dict[str, Fairness]:
    """A returned item has no outcome, so every item counts as good by its model's chance."""
    for item in items if book.by else ():
        decision, returned = item.decision, item.status == ItemStatus.RETURNED
        treatment = Treatment(
            returned=returned,
            good=decision.probability or 0,
            fees_minor=decision.fees_with_tax_minor,
            probability=decision.probability,
            outcome=item.exposure.outcome,
            weight=item.weight,
        )
        book.add(item.account_id, item.attributes, treatment)
    return book.findings()


def _burden(items: list[Item], accounts: int, days: int) -> Burden:
    fees = [
        (
            sum(i.decision.fees_with_tax_minor for i in own),
            sum(i.decision.fees_charged for i in own),
        )
        for own in grouped(items, lambda item: item.account_id).values()
    ]
    fees_minor, fees_charged = np.array(fees).T
    return burden_of(fees_minor, fees_charged, accounts, days)

"""Every figure of the report, as `summary.json` holds it."""

from dataclasses import dataclass
from datetime import date

from paynopay_training.evaluation.outcomes.figures import Figures, figures_of, grouped
from paynopay_training.evaluation.outcomes.items import Item
from paynopay_training.evaluation.outcomes.joining import Joined


@dataclass(frozen=True)
class Breakdown:
    """One currency's figures, by bundle and by the month of the request."""

    total: Figures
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


def summarise(source: str, joined: Joined, repeat_days: int, repeat_customers: int) -> Summary:
    items = sorted(joined.items, key=lambda item: (item.day, item.account_id))
    currencies = grouped(items, lambda item: item.currency)
    return Summary(
        source=source,
        first_day=items[0].day,
        last_day=joined.last_day,
        synthetic=joined.synthetic,
        floors_minor=joined.floors_minor,
        horizon_business_days=joined.horizons,
        without_request=joined.without_request,
        in_training=joined.in_training,
        repeat_days=repeat_days,
        repeat_customers=repeat_customers,
        currencies={code: _breakdown(currencies[code]) for code in sorted(currencies)},
    )


def _breakdown(items: list[Item]) -> Breakdown:
    bundles = grouped(items, lambda item: item.decision.bundle_id)
    return Breakdown(
        total=figures_of(items),
        by_month=_by_month(items),
        by_bundle={name: figures_of(own) for name, own in bundles.items()},
        by_bundle_and_month={name: _by_month(own) for name, own in bundles.items()},
    )


def _by_month(items: list[Item]) -> dict[str, Figures]:
    months = grouped(items, lambda item: item.day.isoformat()[:7])
    return {month: figures_of(own) for month, own in months.items()}

"""The items that met an overdraft, a return or a fee, each as its last revision left it."""

from collections.abc import Callable, Iterable

import polars as pl

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision
from paynopay_engine.batching import in_batches
from paynopay_engine.policy.calendar import BusinessCalendar
from paynopay_training.items.exploration import DRAW, draw_of

ITEM_KEY = ("account_id", "item_id", "presentment", "increment")

# The first decision that is there gives these. Another bundle may have ended the review.
_OF_THE_FIRST = pl.Schema([("bundle_id", pl.String), ("probability", pl.Float64), *DRAW.items()])
_FEES = dict.fromkeys(("fees_minor", "tax_minor", "fees_charged"), pl.Int64)  # tax is not income
_OF_THE_LAST = {
    "action": pl.String,
    "decided_by": pl.String,
    "overdraft_minor": pl.Int64,
    "halted": pl.Boolean,
    "charged_under": pl.String,  # its id, if it has pending fees
    **_FEES,
}
_SCHEMA = pl.Schema(
    [
        *zip(ITEM_KEY, (pl.String, pl.String, pl.Int64, pl.Int64), strict=True),
        ("requested", pl.Float64),  # unknown if revision 1 is gone
        ("revision", pl.Int64),
        *_OF_THE_FIRST.items(),
        *_OF_THE_LAST.items(),
    ]
)


def final_decisions(
    decisions: Iterable[Decision], charges: Callable[[], Iterable[Charge]]
) -> pl.DataFrame:
    """A pending fee counts only once it is charged."""
    # The balance may move either way while an item waits for review.
    rows = (
        _row(one)
        for one in decisions
        if one.added_overdraft_minor
        or one.action != "pay"
        or one.revision > 1
        or one.total_fees_minor
        or one.pending_fees
    )
    frames = (pl.DataFrame(some, _SCHEMA, orient="row") for some in in_batches(rows))
    # An id may be used again once the repeat window has passed, so a request's time tells it apart.
    requested, last = pl.col("requested"), pl.col("revision").arg_max()
    items = (
        pl.concat([_SCHEMA.to_frame(), *frames])
        .group_by(*ITEM_KEY, requested.forward_fill().over(ITEM_KEY), maintain_order=True)
        .agg(pl.col(*_OF_THE_FIRST).first(), pl.col(*_OF_THE_LAST).get(last))
    )
    if items["charged_under"].count():
        schema = {"charged_under": pl.String, "charge_id": pl.String, **_FEES}
        lines = ((one.decision_id, one.charge_id, *_fee_figures(one)) for one in charges())
        later = pl.DataFrame(lines, schema, orient="row").unique("charge_id").drop("charge_id")
        sums = later.group_by("charged_under").sum()
        both = items.join(sums, on="charged_under", how="left", maintain_order="left")
        items = items.with_columns(
            both[name] + both[f"{name}_right"].fill_null(0) for name in _FEES
        )
    return items.drop("charged_under").filter(
        (pl.col("overdraft_minor") > 0)
        | (pl.col("action") == "return")
        | (pl.col("fees_minor") > 0)
    )


def with_days(finals: pl.DataFrame, calendar: BusinessCalendar) -> pl.DataFrame:
    """Add the `day` of each request. An item whose first revision is gone is left out."""
    dated = finals.drop_nulls("requested")
    return dated.with_columns(day=calendar.days_of(dated["requested"].to_numpy()))


def _fee_figures(charging: Decision | Charge) -> tuple[int, int, int]:
    fees_minor = [fee.amount_minor for fee in charging.fees]
    tax_minor = charging.total_fees_minor - sum(fees_minor)
    return sum(fees_minor), tax_minor, sum(minor > 0 for minor in fees_minor)


def _row(decision: Decision) -> tuple[object, ...]:
    return (
        *(decision.account_id, decision.item_id, decision.presentment, decision.increment or 0),
        *(decision.time.timestamp() if decision.revision == 1 else None, decision.revision),
        *(decision.bundle_id, decision.probability, *(draw_of(decision) or [None] * len(DRAW))),
        *(decision.action, decision.decided_by, decision.added_overdraft_minor),
        bool(decision.halted),
        *(decision.decision_id if decision.pending_fees else None, *_fee_figures(decision)),
    )

"""The one valuation of past items, each alone and on history's balance.

Fees are those that the engine charged. Interest, losses and the cost of a wrong return follow the
policy's economics, or else the run-off. All are rounded to whole minor units item by item. What a
decision goes on to cause is the replay's to say.
"""

from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from paynopay_contracts.policy import Economics
from paynopay_engine.core import Request, expected_values, interest_minor, loss_rate
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_training.items.labels import Label
from paynopay_training.items.losses import Measured
from paynopay_training.items.run_off import AGES
from paynopay_training.items.strategies import Chooser
from paynopay_training.items.table import Items

ASSUMPTIONS = (
    "funding_rate",
    "expected_days",
    "loss_given_default",
    "total_loss_days",
    "wrong_return_cost_minor",
)

_PAID, _OVERDRAFT, _FEES = pl.col("paid"), pl.col("overdraft_minor"), pl.col("fees_minor")
_COVERED = _OVERDRAFT == 0
_CURED, _NOT_CURED = ((pl.col("label") == one.value) & ~_COVERED for one in list(Label)[:2])
_UNOBSERVED = ~(_CURED | _NOT_CURED | _COVERED)

# Every amount and count that a report adds up over valued items.
SUMS = {
    name: expression.cast(pl.Int64).sum()
    for name, expression in {
        "net_value_minor": pl.col("net_value_minor"),
        "interest_minor": pl.col("interest_minor") * (_PAID & _CURED),
        "losses_minor": pl.col("loss_minor") * (_PAID & _NOT_CURED),
        "wrong_returns_minor": pl.col("wrong_return_cost_minor") * (~_PAID & (_CURED | _COVERED)),
        "paid_cured": _PAID & _CURED,
        "paid_not_cured": _PAID & _NOT_CURED,
        "returned_cured": ~_PAID & _CURED,
        "returned_not_cured": ~_PAID & _NOT_CURED,
        "paid_unobserved": _PAID & _UNOBSERVED,
        "returned_unobserved": ~_PAID & _UNOBSERVED,
        "covered_returned": ~_PAID & _COVERED,
        "exposure_minor": _OVERDRAFT * (_PAID & ~_UNOBSERVED),
        "exposure_not_cured_minor": _OVERDRAFT * (_PAID & _NOT_CURED),
        "exposure_unobserved_minor": _OVERDRAFT * (_PAID & _UNOBSERVED),
        "paying_fees_minor": _FEES * (_PAID & _CURED),
        "return_fees_minor": _FEES * (~_PAID & _CURED),
        "return_fees_unobserved_minor": _FEES * (~_PAID & _UNOBSERVED),
    }.items()
}


def economics_of(policy: CompiledPolicy, requests: Iterable[Request]) -> pl.DataFrame:
    """Give the assumptions and the interest rate that a policy has for each request."""
    read = attrgetter(*(names := (*ASSUMPTIONS, "interest_rate")))
    rows = [read(request.effective_policy(policy).economics) for request in requests]
    return pl.DataFrame(rows, dict.fromkeys(names, pl.Float64), orient="row").with_columns(
        pl.col("wrong_return_cost_minor").cast(pl.Int64)
    )


def item_economics(policy: CompiledPolicy, items: Items) -> pl.DataFrame:
    """Give the same, with the `loss_rate` that each item's days overdrawn lead to."""
    terms = economics_of(policy, items.requests)
    first, days = terms["loss_given_default"], terms["total_loss_days"].fill_null(np.inf)
    rates = loss_rate(first.to_numpy(), days.to_numpy(), items.days_overdrawn)
    return terms.with_columns(loss_rate=rates)


def judged(items: Items, chooser: Chooser, policy: CompiledPolicy) -> pl.DataFrame:
    """Decide and value each item by every strategy, with the assumptions of one policy."""
    choices = chooser.choose_all(items)
    about = items.frame.drop("request", "features")
    about = about.hstack(item_economics(policy, items).drop("interest_rate"))
    return valued(about[choices["row"]].hstack(choices))


def valued(choices: pl.DataFrame) -> pl.DataFrame:
    """Add `net_value_minor`, and what it would be `if_cured_minor` and `if_not_minor`.

    A row has an item's `label` and `overdraft_minor`, its economics, `paid` and `fees_minor`.
    """
    terms, overdraft, nothing = _terms(choices), choices["overdraft_minor"].to_numpy(), np.zeros(1)
    rates = choices["loss_rate"].to_numpy()
    paid_and_not_cured, _ = expected_values(terms, nothing, overdraft, nothing, rates)
    if_cured, if_not = pl.col("if_cured_minor"), pl.col("if_not_minor")
    return (
        choices.with_columns(
            interest_minor=_rounded(interest_minor(terms, overdraft)),
            loss_minor=_rounded(-paid_and_not_cured),
        )
        .with_columns(
            if_cured_minor=pl.when(_PAID)
            .then(_FEES + pl.col("interest_minor"))
            .otherwise(-pl.col("wrong_return_cost_minor")),
            if_not_minor=-pl.col("loss_minor") * _PAID,
        )
        .with_columns(net_value_minor=if_cured * (_CURED | _COVERED) + if_not * _NOT_CURED)
    )


def expected_minor(probability: pl.Expr | pl.Series) -> pl.Expr:
    """The net value to expect of a valued item, given its probability of cure."""
    return pl.col("if_cured_minor") * probability + pl.col("if_not_minor") * (1 - probability)


def by_run_off(choices: pl.DataFrame, measured: Measured) -> pl.DataFrame:
    """Value paid items by how their own overdrafts ended, with a provision for what is open.

    Only one that was repaid in full earns its fees and interest.
    """
    paid = choices.filter(_PAID & pl.col("days_lent").is_not_null())
    terms = _terms(paid, expected_days=paid["days_lent"].to_numpy())
    ages = paid["days_outstanding"].clip(0, AGES - 1).to_numpy()
    repaid = (pl.col("open_minor") == 0) & (pl.col("written_off_minor") == 0)
    parts = paid.select(
        fees_minor=_FEES * repaid,
        interest_minor=repaid * _rounded(interest_minor(terms, paid["overdraft_minor"].to_numpy())),
        written_off_minor="written_off_minor",
        open_minor="open_minor",
        provision_minor=_rounded(paid["open_minor"] * np.take(measured.open_loss_rates, ages)),
    )
    lost = pl.col("written_off_minor") + pl.col("provision_minor")
    return parts.with_columns(profit_minor=_FEES + pl.col("interest_minor") - lost)


def _terms(choices: pl.DataFrame, **changes: ArrayLike) -> Economics:
    """Make economics whose figures are arrays, so that the engine's formulas value all."""
    names = *ASSUMPTIONS, "interest_rate"
    figures: dict[str, Any] = {name: choices[name].to_numpy() for name in names} | changes
    return Economics.model_construct(**figures)


def _rounded(amounts: ArrayLike) -> pl.Series:
    return pl.Series(np.asarray(np.rint(np.asarray(amounts)), np.int64))

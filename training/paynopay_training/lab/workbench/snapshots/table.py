"""The snapshot table: a row for each account and whole month."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.features.attributes import Value
from paynopay_engine.features.catalogue import COLUMN, FEATURES
from paynopay_training.items.erasures import Terms
from paynopay_training.items.unread import Rejects
from paynopay_training.lab.workbench.candidates import SNAPSHOT_ID, SNAPSHOT_TIME
from paynopay_training.lab.workbench.snapshots.outcomes import Future
from paynopay_training.lab.workbench.snapshots.reading import Snapshots

_ABOUT_AN_ITEM = {*FEATURES["The item"]} - {"balance_minor", "history_days"} | {
    "shortfall_to_income",
    "amount_to_income",
    "credit_covers_share",
    "projected_peak_minor",
    "projected_days_to_cure",
    "balance_change_30d_minor",
    "shortfall_to_swing",
    "shortfall_to_range_30d",
    "rebound_minor",
    "swing_covers_share",
}
ACCOUNT_FEATURES = [name for name in COLUMN if name not in _ABOUT_AN_ITEM]


def snapshot_table(
    log: Path,
    terms: Terms,
    horizon_days: int,
    products: Sequence[str] = (),
) -> tuple[pl.DataFrame, Rejects]:
    """In order of date and account, with the lines that the engine rejects."""
    snapshots = Snapshots(log, terms)
    rows, rejects = snapshots.rows, snapshots.rejects
    if not rows:
        raise PaynopayError(
            f"{log} has no account with a posting before a month's last day has come: use a longer"
            " log" + (f", or put right the {rejects}" if rejects.causes else "")
        )
    futures = {
        account_id: Future(followed, terms.calendar, horizon_days)
        for account_id, followed in snapshots.followed.items()
        if followed.overdrawn
    }
    ahead = [(futures[row.account_id], row.day) for row in rows]
    outcomes = {
        "arrears": [future.arrears(day) for future, day in ahead],
        "distress": [future.distress(day) for future, day in ahead],
    }
    for product in products:
        if all(future.first_held(product) is None for future in futures.values()):
            raise PaynopayError(
                f"no account in {log} ever has {product!r}: give --take-up an attribute that"
                " becomes true, NAME=VALUE, or category=VALUE for a kind of posting"
            )
        name = f"takes_{product.removeprefix('category=').replace('=', '_')}"
        outcomes[name] = [future.takes_up(day, product) for future, day in ahead]
    attributes = sorted({name for row in rows for name in row.attributes})
    table = pl.DataFrame(
        [
            pl.Series(SNAPSHOT_ID, [row.account_id for row in rows]),
            pl.Series(SNAPSHOT_TIME, [row.day for row in rows]).cast(pl.Date),
            pl.Series("currency", [row.currency for row in rows]),
            *(_feature(name, snapshots) for name in ACCOUNT_FEATURES),
            pl.Series("arrears_days", [future.arrears_days(day) for future, day in ahead]),
            *(_attribute(name, [row.attributes.get(name) for row in rows]) for name in attributes),
            *(
                pl.Series(f"next_{horizon_days}d_{name}", values, pl.Boolean).cast(pl.Int8)
                for name, values in outcomes.items()
            ),
        ]
    )
    return table.sort(SNAPSHOT_TIME, SNAPSHOT_ID), rejects


def _feature(name: str, snapshots: Snapshots) -> pl.Series:
    # By way of text, so that a float32's 0.1 is not written as 0.10000000149.
    values = pl.Series(name, snapshots.features[:, COLUMN[name]], nan_to_null=True)
    return values.cast(pl.String).cast(pl.Float64)


def _attribute(name: str, values: list[Value | None]) -> pl.Series:
    """Flags become 1 and 0. One value of text makes the whole column text."""
    kind = str if any(isinstance(value, str) for value in values) else float
    return pl.Series(f"attributes.{name}", [None if one is None else kind(one) for one in values])

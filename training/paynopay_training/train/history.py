"""What a log holds for training: its uncovered items, each with its features and its label."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import HORIZON
from paynopay_contracts.money import EXPONENTS
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_engine.terminal import note
from paynopay_training.items.crew import HERE, Machines
from paynopay_training.items.erasures import Terms
from paynopay_training.items.labels import Window
from paynopay_training.items.reading import Past, read_past
from paynopay_training.items.sources import LogFile
from paynopay_training.items.table import UNCOVERED, Items
from paynopay_training.train.starter_policy import own_calendar


@dataclass(frozen=True)
class History:
    log: Path
    terms: Terms
    past: Past
    rows: Items  # in the log's order
    window: Window
    currency: str
    synthetic: bool
    floor_minor: int


@contextmanager
def read_history(
    log: Path,
    policy: CompiledPolicy | None,
    horizon: int = HORIZON,
    beside: Path | None = None,
    machines: Machines = HERE,
    max_rows: int | None = None,
) -> Iterator[History]:
    """Read a log by a policy's calendar and currencies, or with none, by its own."""
    if not 1 <= horizon <= 260:
        raise PaynopayError(f"the horizon must be from 1 to 260 business days, not {horizon}")
    terms = Terms.of(policy) if policy else Terms(own_calendar(log), EXPONENTS)
    with read_past(LogFile(log), terms, beside=beside, machines=machines) as whole:
        past, window = (
            whole.sample(max_rows) if max_rows else whole,
            Window(terms.calendar, horizon),
        )
        if past.share < 1:
            share = f"{100 * past.share:.3g}%"
            note(f"Of {past.uncovered:,} rows, using those of a random {share} of the accounts")
        rows = rows_of(past, terms, window, past.last_day)
        currency, floor_minor = _one_origin(log, rows.frame, past)
        if past.rejects.causes:
            note(f"{log}: {past.rejects}")
        synthetic = rows.frame["synthetic"].any()
        yield History(log, terms, past, rows, window, currency, synthetic, floor_minor)


def rows_of(past: Past, terms: Terms, window: Window, last_day: int) -> Items:
    frame = window.label(past.items(UNCOVERED).sort("line"), last_day)
    first_line = pl.col("line").first().over("account_id")
    ages = terms.policy.definition.attribute_max_age_days if terms.policy else {}
    return Items(frame.with_columns(account=first_line.rank("dense") - 1, weight=1.0), ages)


def _one_origin(log: Path, rows: pl.DataFrame, past: Past) -> tuple[str, int]:
    """Return the currency and the floor, which all the requests must share."""
    currencies = rows.group_by("currency", maintain_order=True).len()
    floors = rows["floor_minor"].unique().sort()
    if rows.is_empty():
        raise PaynopayError(
            f"{log} has no debit request that its balance does not cover, so there is nothing to"
            " learn from: use a log from `paynopay import` or `paynopay simulate`"
            + (f", or put right the {past.rejects}" if past.rejects.causes else "")
        )
    if len(currencies) > 1:
        commonest = currencies.sort("len", descending=True, maintain_order=True)
        found = ", ".join(f"{count:,} in {code}" for code, count in commonest.iter_rows())
        raise PaynopayError(
            f"{log} has uncovered requests in several currencies ({found}), and a bundle scores"
            " one: choose it with the `currency` of a --policy"
        )
    if len(floors) > 1:
        raise PaynopayError(
            f"{log} mixes imports with different floors (`floor_minor` is"
            f" {' and '.join(map(str, floors))}): import them with one --floor"
        )
    return currencies[0, 0], floors[0]

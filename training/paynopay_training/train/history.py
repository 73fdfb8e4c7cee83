"""What a log holds for training: its uncovered items, each with its features and its label."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import HORIZON
from paynopay_contracts.money import EXPONENTS
from paynopay_engine.logfile import is_parquet
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_engine.terminal import note
from paynopay_training.items.crew import HERE, Machines
from paynopay_training.items.erasures import Terms
from paynopay_training.items.labels import Window
from paynopay_training.items.past import Past
from paynopay_training.items.reading import read_past
from paynopay_training.items.sources import LogFile
from paynopay_training.items.table import UNCOVERED, Items
from paynopay_training.train.starter_policy import own_calendar


@dataclass(frozen=True)
class History:
    terms: Terms
    whole: Past
    past: Past  # the same, or of a large log a sample
    rows: Items  # of that, in the log's order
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
    covered_too: bool = False,
) -> Iterator[History]:
    """Read a log by a policy's calendar and currencies, or with none, by its own."""
    if not 1 <= horizon <= 260:
        raise PaynopayError(f"the horizon must be from 1 to 260 business days, not {horizon}")
    _refuse_a_table_of_rows(log)
    terms = Terms.of(policy) if policy else Terms(own_calendar(log), EXPONENTS)
    with read_past(
        LogFile(log), terms, beside=beside, machines=machines, covered_too=covered_too
    ) as whole:
        currency, floor_minor = _one_origin(log, whole)
        if whole.rejects.causes:
            note(f"{log}: {whole.rejects}")
        past = whole.sample(max_rows) if max_rows else whole
        window = Window(terms.calendar, horizon)
        rows = rows_of(past, terms, window, past.last_day)
        synthetic = rows.frame["synthetic"].any()
        yield History(terms, whole, past, rows, window, currency, synthetic, floor_minor)


def _refuse_a_table_of_rows(log: Path) -> None:
    if is_parquet(log) and log.is_file():
        with suppress(pl.exceptions.PolarsError), log.open("rb") as file:  # the reader says more
            if {"window_end", "cured"} <= pl.read_parquet_schema(file).keys():
                raise PaynopayError(
                    f"{log} holds rows without their accounts' histories, which a replay needs."
                    " Save both with `paynopay rows LOG -o FOLDER`, and give the folder"
                )


def rows_of(past: Past, terms: Terms, window: Window, last_day: int) -> Items:
    frame = window.label(past.items(UNCOVERED).sort("line"), last_day)
    first_line = pl.col("line").first().over("account_id")
    ages = terms.policy.definition.attribute_max_age_days if terms.policy else {}
    return Items(frame.with_columns(account=first_line.rank("dense") - 1, weight=1.0), ages)


def _one_origin(log: Path, past: Past) -> tuple[str, int]:
    """Return the currency and the floor, which all the uncovered requests must share."""
    currencies, floors = Counter(past.uncovered_by_currency), past.floors_minor
    if not currencies:
        raise PaynopayError(
            f"{log} has no debit request that its balance does not cover, so there is nothing to"
            " learn from: use a log from `paynopay import` or `paynopay simulate`"
            + (f", or put right the {past.rejects}" if past.rejects.causes else "")
        )
    if len(currencies) > 1:
        found = ", ".join(f"{count:,} in {code}" for code, count in currencies.most_common())
        raise PaynopayError(
            f"{log} has uncovered requests in several currencies ({found}), and a bundle scores"
            " one: choose it with the `currency` of a --policy"
        )
    if len(floors) > 1:
        raise PaynopayError(
            f"{log} mixes imports with different floors (`floor_minor` is"
            f" {' and '.join(map(str, floors))}): import them with one --floor"
        )
    return next(iter(currencies)), floors[0]

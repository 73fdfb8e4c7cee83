"""Scores as dated `account` events."""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, tzinfo
from operator import attrgetter
from pathlib import Path
from typing import cast

import msgspec
import numpy as np
import polars as pl

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import (
    AccountEvent,
    AccountUpdate,
    Erase,
    Event,
    InvalidEventError,
    parse_event,
)
from paynopay_engine.logfile import read_events
from paynopay_engine.policy.calendar import date_of, day_number
from paynopay_training.lab.workbench.account_model import Keys
from paynopay_training.lab.workbench.manifest import ATTRIBUTE_NAME
from paynopay_training.lab.workbench.target import as_words, days_of
from paynopay_training.models.arrays import IntArray, Vector
from paynopay_training.reports.spreadsheet import from_text

_LONGEST_ID = 256


def account_events(
    table: pl.DataFrame,
    scores: Vector,
    keys: Keys,
    *,
    attribute: str,
    matured_on: date,
    on: date | None,
    zone: tzinfo,
) -> tuple[list[AccountUpdate], int]:
    """The events, oldest first, and the number of rows that are too early to have one.

    A score holds from the close of its row's day, or from now if that day is today. One from before
    its model's labels matured knows the future, and would teach that to any model trained on it.
    """
    if not re.fullmatch(ATTRIBUTE_NAME, attribute):
        raise PaynopayError(f"rules cannot read {attribute!r}: use letters, digits and _")
    now = datetime.now(UTC)
    today = now.astimezone(zone).date()
    days = _days(table, keys.time, on, today)
    accounts = _accounts(table, keys.id, days)
    # A model fitted today has matured by now, wherever the date has or has not yet changed.
    fitted_today = matured_on == now.date()
    first_day = day_number(min(matured_on, today) if fitted_today else matured_on)
    rows = [row for row in np.argsort(days, kind="stable") if days[row] >= first_day]
    if not rows:
        raise PaynopayError(
            f"all {len(days):,} rows are dated before {matured_on}, when the model's labels"
            " matured, so none may become an event. Score later rows; or, if the labels were known"
            " earlier, fit again with --horizon or --labels-known"
        )
    events = [
        AccountUpdate(
            account_id=accounts[row],
            time=min(now, datetime.combine(date_of(int(days[row]) + 1), time.min, zone)),
            attributes={attribute: round(float(scores[row]), 6)},
        )
        for row in rows
    ]
    return events, len(days) - len(events)


def newest(events: list[AccountUpdate]) -> list[AccountUpdate]:
    """A live engine has no use for the older ones, and would reject most as too late."""
    return list({event.account_id: event for event in events}.values())


def merged(events: list[AccountUpdate], log: Path) -> Iterator[Event]:
    """The log's lines as they are, with each score before its account's first event since."""
    waiting: defaultdict[str, deque[AccountUpdate]] = defaultdict(deque)
    for event in events:
        waiting[event.account_id].append(event)
    for _, line in read_events(log, "Merging"):
        try:
            other = parse_event(line)
        except InvalidEventError:
            other = None
        # Attributes may be sent far ahead of the ledger, so they say nothing of where we are.
        # A score from before an erasure must come before it, or it would open the account again.
        if isinstance(other, AccountEvent | Erase) and not isinstance(other, AccountUpdate):
            own = waiting.get(other.account_id)
            while own and own[0].time <= other.time:
                yield own.popleft()
        yield cast(Event, msgspec.Raw(line))
    yield from sorted((event for own in waiting.values() for event in own), key=attrgetter("time"))


def _days(table: pl.DataFrame, column: str | None, on: date | None, today: date) -> IntArray:
    if column and on:
        raise PaynopayError(f"the rows have their own dates in {column!r}: leave out --on")
    days = days_of(table[column]) if column else np.full(len(table), day_number(on or today))
    if days.max() > day_number(today):
        raise PaynopayError(
            f"row {days.argmax() + 1:,} is dated {date_of(int(days.max()))}, in the future: correct"
            " it. A month or a year stands for its last day"
        )
    return days


def _accounts(table: pl.DataFrame, column: str | None, days: IntArray) -> list[str]:
    if column is None:
        raise PaynopayError("an event needs an account: name the column of account ids with --id")
    accounts = [from_text(cell or "") for cell in as_words(table[column])]
    seen: dict[tuple[str, int], int] = {}
    for row, key in enumerate(zip(accounts, days.tolist(), strict=True), 1):
        if not 0 < len(key[0]) <= _LONGEST_ID:
            raise PaynopayError(
                f"row {row:,} has {len(key[0])} characters in {column!r}: give every row an account"
                f" id of 1 to {_LONGEST_ID}"
            )
        if seen.setdefault(key, row) != row:
            raise PaynopayError(
                f"rows {seen[key]:,} and {row:,} both score {key[0]!r} on {date_of(key[1])}: keep"
                " one, or name the column of their dates with --time"
            )
    return accounts

"""More rows from the same log, by raising its zero line.

Few accounts are ever overdrawn, but every account's history shows how fast it recovers from a dip.
With the line raised, each debit that dips below it becomes an item that the bank paid.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from msgspec import msgpack
from msgspec.structs import replace

from paynopay_contracts.events import AccountUpdate, BankEvent, DebitRequest, ItemClosed, Posting
from paynopay_contracts.money import format_money
from paynopay_engine.core import NO_SEQ, LogRecord
from paynopay_engine.model.columns import Columns
from paynopay_engine.policy.calendar import LAST_TIME
from paynopay_engine.terminal import note
from paynopay_training.items.entries import Kind
from paynopay_training.items.reading import read_past
from paynopay_training.items.sources import Records
from paynopay_training.items.table import Part, decode_request
from paynopay_training.models.arrays import BoolArray, IntArray, Matrix
from paynopay_training.train.history import History, rows_of
from paynopay_training.train.split import folds_of

# Each line lies above this share of the balances in credit that customers' debits left.
_SHARES_BELOW = (0.03, 0.12, 0.3)
_MOST_EVENTS = 1_000_000  # are held in memory. Of a longer log, only some accounts are used


@dataclass(frozen=True)
class RaisedRows:
    """Rows with an outcome. They are no real items, so nothing is calibrated or tested on them."""

    line_minor: IntArray  # by how much the line was raised
    window_end: IntArray
    fold: IntArray
    inputs: Matrix
    cured: BoolArray


def raised_rows(
    history: History, columns: Columns, before_day: int, beside: Path | None = None
) -> RaisedRows | None:
    """Make rows from the events before this day, if the log has debits to make them of."""
    survey, parts = _Survey(), []
    events = list(map(survey.note, _accepted(history, before_day)))
    for line_minor in survey.lines_minor():
        note(f"Raising the zero line by {format_money(line_minor, history.currency)}")
        raised = enumerate(_raised(events, line_minor, survey.item_types()))
        records = (LogRecord(place, LAST_TIME, b"", one) for place, one in raised)
        source = Records("the raised accounts", len(events), [partial(iter, records)])
        with read_past(source, history.terms, beside=beside) as past:
            rows = rows_of(past, history.terms, history.window, past.last_day + 1)  # it is whole
        if rows := rows[rows.has_outcome]:
            own = rows.window_end, folds_of(rows.account_id), rows.matrix(columns), rows.cured
            parts.append((np.full(len(rows), line_minor), *own))
    return RaisedRows(*map(np.concatenate, zip(*parts, strict=True))) if parts else None


def _accepted(history: History, before_day: int) -> Iterator[BankEvent]:
    """Yield events with no repeat among them, in which a posting names the item that it settles."""
    past = history.past.with_share(_MOST_EVENTS / history.past.events)
    entries = pl.concat(past.each("Gathering the events", partial(_entries_before, before_day)))
    own = entries.filter(pl.col("currency").fill_null(history.currency) == history.currency)
    return map(_event, own.sort("line").iter_rows(named=True))


def _entries_before(day: int, part: Part) -> pl.DataFrame:
    requests = part.items().select("entry", debit="request")
    return (
        part.entries()
        .filter(pl.col("day") < day, pl.col("kind") != Kind.RELEASE)
        .join(requests, on="entry", how="left")
    )


def _event(entry: dict[str, Any]) -> BankEvent:
    if entry["debit"]:
        return decode_request(entry["debit"]).debit
    every = {"account_id": entry["account_id"], "time": datetime.fromtimestamp(entry["time"], UTC)}
    if entry["kind"] == Kind.UPDATE:
        return AccountUpdate(**every, attributes=msgpack.decode(entry["data"]))
    item = {"item_id": entry["item_id"], "presentment": entry["item_id"] and entry["presentment"]}
    if entry["kind"] == Kind.CLOSURE:
        return ItemClosed(**every, **item, outcome=entry["outcome"], increment=entry["increment"])
    return Posting(
        **every,
        **item,
        **{name: entry[name] for name in ("posting_id", "amount_minor", "currency", "category")},
        available_minor=entry["balance_minor"],
        final=entry["outcome"] != "in_part",
        balance_seq=None if entry["seq"] == NO_SEQ else entry["seq"],
    )


class _Survey:
    """Learns which postings are customers' debits: those of a category that has settled an item."""

    def __init__(self) -> None:
        self._requested: dict[tuple[str, str], str] = {}
        self._item_types: defaultdict[str | None, Counter[str]] = defaultdict(Counter)
        self._balances_minor: defaultdict[str | None, list[int]] = defaultdict(list)

    def note(self, event: BankEvent) -> BankEvent:
        if isinstance(event, DebitRequest):
            self._requested[event.account_id, event.item_id] = event.item_type
        elif isinstance(event, Posting) and event.outcome == "posted":
            if item_type := self._requested.pop((event.account_id, event.item_id or ""), None):
                self._item_types[event.category][item_type] += 1
            if event.available_minor >= 0:
                self._balances_minor[event.category].append(event.available_minor)
        return event

    def item_types(self) -> dict[str | None, str]:
        return {category: seen.most_common(1)[0][0] for category, seen in self._item_types.items()}

    def lines_minor(self) -> list[int]:
        balances = [one for category in self._item_types for one in self._balances_minor[category]]
        lines = np.quantile(balances, _SHARES_BELOW, method="lower").tolist() if balances else []
        return sorted(set(lines) - {0})


def _raised(
    events: Iterable[BankEvent], line_minor: int, item_types: Mapping[str | None, str]
) -> Iterator[BankEvent]:
    for place, event in enumerate(events):
        if isinstance(event, DebitRequest | Posting) and event.available_minor is not None:
            event = replace(event, available_minor=event.available_minor - line_minor)
        if (
            isinstance(event, Posting)
            and event.available_minor < 0
            and event.outcome == "posted"
            and event.category in item_types
            and not event.item_id
        ):
            event.item_id = f"raised {place}"
            yield _request_for(event, item_types[event.category])
        yield event


def _request_for(posting: Posting, item_type: str) -> DebitRequest:
    return DebitRequest(
        account_id=posting.account_id,
        time=posting.time,
        item_id=posting.item_id or "",
        amount_minor=-posting.amount_minor,
        currency=posting.currency,
        item_type=item_type,
        available_minor=posting.available_minor - posting.amount_minor,
    )

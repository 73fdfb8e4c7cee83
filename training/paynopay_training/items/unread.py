"""The bank's events as a table, before the engine has seen them. Every source is read into it.

Most events are postings. Those are columns, and any other is its JSON in `data`.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from operator import attrgetter, itemgetter

import polars as pl

from paynopay_contracts.events import BankEvent, Posting, encode_event
from paynopay_engine.core import LogRecord, Rejection, read_records
from paynopay_engine.parquet.columns import is_valid_posting, lines_of

OPENING = -1  # in place of a line: `data` is the account as a backup had it

_POSTING = pl.Schema(
    {
        "posting_id": pl.String,
        "amount_minor": pl.Int64,
        "currency": pl.String,
        "available_minor": pl.Int64,
        "presentment": pl.Int64,
        "balance_seq": pl.Int64,
        "category": pl.String,
        "item_id": pl.String,
        "held_minor": pl.Int64,
        "final": pl.Boolean,
    }
)
_EVERY = pl.Schema(
    {"line": pl.Int64, "taken_at": pl.Float64, "account_id": pl.String, "time": pl.Float64}
)
UNREAD = pl.Schema(_EVERY | _POSTING | {"data": pl.Binary})

_REJECTS_SHOWN = 5


@dataclass
class Rejects:
    causes: Counter[str] = field(default_factory=Counter)
    first: list[tuple[int, str]] = field(default_factory=list)  # by line

    def add(self, line: int, rejection: Rejection) -> None:
        self.causes[rejection.cause] += 1
        self.first = sorted([*self.first, (line, rejection.detail)])[:_REJECTS_SHOWN]

    def __add__(self, other: "Rejects") -> "Rejects":
        causes = Counter(dict(sorted((self.causes + other.causes).items())))
        return Rejects(causes, sorted(self.first + other.first)[:_REJECTS_SHOWN])

    def __str__(self) -> str:
        commonest = sorted(sorted(self.causes.items()), key=itemgetter(1), reverse=True)
        causes = ", ".join(f"{count:,} {cause}" for cause, count in commonest)
        first = (f"line {line}: {detail}" for line, detail in self.first)
        return "\n  ".join([f"lines rejected and left out: {causes}", *first])


def of_records(records: Iterable[LogRecord], rejects: Rejects) -> pl.DataFrame:
    plain, others = list[LogRecord](), list[LogRecord]()
    for record in records:
        if type(event := record.event) is Posting:
            plain.append(record)
        elif isinstance(event, BankEvent):
            others.append(record)
        elif rejection := record.rejection:
            rejects.add(record.offset, rejection)
    columns = {name: list(map(attrgetter(f"event.{name}"), plain)) for name in _POSTING}
    data = pl.Series("data", [encode_event(record.event) for record in others], pl.Binary)
    return _joined(
        _every(plain).hstack(pl.DataFrame(columns, _POSTING)), _every(others).with_columns(data)
    )


def of_parquet(table: pl.DataFrame, taken_at: float, rejects: Rejects) -> pl.DataFrame:
    """Take the standardised rows of a Parquet log, with their lines."""
    plain, others = table.filter(is_plain := is_valid_posting(table)), table.filter(~is_plain)
    messages = [
        (line, taken_at, data) for line, data in zip(others["line"], lines_of(others), strict=True)
    ]
    parsed = of_records(read_records(messages), rejects)
    if plain.is_empty():
        return parsed
    # numpy divides as Python does, and polars may be a bit off.
    seconds = pl.Series(plain["time"].dt.epoch("us").to_numpy() / 1e6)
    return _joined(
        plain.select("line", "account_id", *_POSTING, time=seconds, taken_at=taken_at), parsed
    )


def of_openings(accounts: Mapping[str, bytes]) -> pl.DataFrame:
    columns = {"account_id": list(accounts), "data": list(accounts.values())}
    table = pl.DataFrame(columns, {name: UNREAD[name] for name in columns})
    return _joined(table.with_columns(line=pl.lit(OPENING, pl.Int64)))


def _every(records: list[LogRecord]) -> pl.DataFrame:
    lines, taken_at, owners, times = (
        list(map(attrgetter(name), records))
        for name in ("offset", "taken_at", "event.account_id", "event.time")
    )
    return pl.DataFrame(
        [lines, taken_at, owners, [time.timestamp() for time in times]], _EVERY, orient="col"
    )


def _joined(*tables: pl.DataFrame) -> pl.DataFrame:
    return pl.concat([pl.DataFrame(schema=UNREAD), *tables], how="diagonal")

"""The items that the candidates treat differently, in one order however they were sharded."""

import heapq
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from paynopay_engine.core import Choice
from paynopay_engine.policy.calendar import date_of
from paynopay_training.dataset.past_items import PastItem
from paynopay_training.evaluation.backtest.plan import Panel
from paynopay_training.evaluation.backtest.shards import Shard
from paynopay_training.evaluation.backtest.slices import segment_of
from paynopay_training.evaluation.strategies import FIXED_LIMIT
from paynopay_training.evaluation.valuation import overdraft_minor
from paynopay_training.reports.spreadsheet import write_csv

DISAGREEMENTS_FILE = "disagreements.csv"

_TABLE_FILE = "disagreements.sqlite"
_OF_THE_ITEM = (
    *("date", "account_id", "item_id", "presentment", "item_type", "segment", "currency"),
    *("amount_minor", "balance_used_minor", "added_overdraft_minor", "outcome"),
)
_OF_EACH_STRATEGY = ("action", "reviewed", "decided_by", "probability", "net_value_minor")


def compared(panel: Panel) -> list[str]:
    """Name the strategies to compare: the candidates, or a lone one and the fixed limit."""
    keys = [candidate.key for candidate in panel.candidates]
    return keys if len(keys) > 1 else [*keys, FIXED_LIMIT]


class Disagreements:
    """The disagreements of one shard, which SQLite keeps sorted on disk."""

    def __init__(self, shard: Shard) -> None:
        self.count = 0
        self._table = sqlite3.connect(shard.folder / _TABLE_FILE)
        self._table.executescript(
            "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF;"
            " CREATE TABLE items (line BLOB PRIMARY KEY) WITHOUT ROWID"
        )

    def note(self, item: PastItem, choices: Sequence[Choice], net_minor: Sequence[int]) -> None:
        if len({choice.action for choice in choices}) == 1:
            return
        request, debit = item.request, item.request.debit
        line: list[object] = [
            *(date_of(request.day), debit.account_id, debit.item_id, debit.presentment),
            *(debit.item_type, segment_of(request), debit.currency, debit.amount_minor),
            *(request.balance_used_minor, overdraft_minor(request)),
            item.outcome if request.uncovered else "covered",
        ]
        for choice, value_minor in zip(choices, net_minor, strict=True):
            line += choice.action, int(choice.reviewed), choice.decided_by, choice.probability
            line.append(value_minor if item.has_outcome else None)
        self._table.execute("INSERT INTO items VALUES (?)", [msgspec.json.encode(line)])
        self.count += 1

    def close(self) -> None:
        with closing(self._table):
            self._table.commit()


def write_disagreements(path: Path, panel: Panel, shards: Sequence[Shard]) -> None:
    header = [
        *_OF_THE_ITEM,
        *(f"{key}_{name}" for key in compared(panel) for name in _OF_EACH_STRATEGY),
    ]
    write_csv(path, header, map(msgspec.json.decode, heapq.merge(*map(_lines, shards))))


def _lines(shard: Shard) -> Iterator[bytes]:
    with closing(sqlite3.connect(shard.folder / _TABLE_FILE)) as table:
        yield from (line for (line,) in table.execute("SELECT line FROM items ORDER BY line"))

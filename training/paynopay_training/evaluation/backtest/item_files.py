"""The period's items one by one, in one order however they were sharded."""

import heapq
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import msgspec

from paynopay_engine.core import Choice
from paynopay_engine.policy.calendar import date_of
from paynopay_training.dataset.past_items import PastItem
from paynopay_training.dataset.run_off import ending_of
from paynopay_training.evaluation.backtest.plan import Panel
from paynopay_training.evaluation.backtest.shards import Shard, scratch_table
from paynopay_training.evaluation.backtest.slices import segment_of
from paynopay_training.evaluation.strategies import FIXED_LIMIT
from paynopay_training.evaluation.valuation import Valuation
from paynopay_training.reports.spreadsheet import write_csv

ITEMS_FILE, DISAGREEMENTS_FILE = "items.csv", "disagreements.csv"

_TABLE_FILE = "items.sqlite"
_OF_THE_ITEM = (
    *("date", "account_id", "item_id", "presentment", "item_type", "segment", "currency"),
    *("amount_minor", "balance_used_minor", "added_overdraft_minor", "outcome"),
)
_OF_EACH_STRATEGY = ("action", "reviewed", "decided_by", "probability", "net_value_minor")
_OF_THE_RUN_OFF = ("ending", "days_outstanding", "written_off_minor", "open_minor")
_EACH_REALISED = ("fees_minor", "realised_minor")


def compared(panel: Panel) -> list[str]:
    """Name the strategies to compare: the candidates, or a lone one and the fixed limit."""
    keys = [candidate.key for candidate in panel.candidates]
    return keys if len(keys) > 1 else [*keys, FIXED_LIMIT]


def _header(panel: Panel) -> list[str]:
    def of_each(names: Sequence[str]) -> list[str]:
        return [f"{key}_{name}" for key in compared(panel) for name in names]

    return [*_OF_THE_ITEM, *of_each(_OF_EACH_STRATEGY), *_OF_THE_RUN_OFF, *of_each(_EACH_REALISED)]


class ItemTable:
    """The items of one shard, which SQLite keeps sorted on disk."""

    def __init__(self, shard: Shard, panel: Panel, last_day: int) -> None:
        self.disagreements = 0
        self._shown, self._width = len(compared(panel)), len(_header(panel))
        self._last_day = last_day
        self._table = scratch_table(
            shard.folder / _TABLE_FILE, "items (line BLOB PRIMARY KEY, disagree) WITHOUT ROWID"
        )

    def add(
        self,
        items: Sequence[PastItem],
        choices: Sequence[Sequence[Choice]],
        assumed: Valuation,
        realised: Valuation,
    ) -> None:
        values = assumed.net_minor.tolist(), realised.net_minor.tolist()
        for item, row, net_minor, realised_minor in zip(items, choices, *values, strict=True):
            shown, known = list(enumerate(row[: self._shown])), item.has_outcome
            if not item.request.uncovered and all(one.decided_by == "funds" for _, one in shown):
                continue
            line = _of_the_item(item)
            for column, choice in shown:
                line += choice.action, int(choice.reviewed), choice.decided_by, choice.probability
                line.append(net_minor[column] if known else None)
            line += self._of_the_run_off(item)
            for column, choice in shown:
                line += choice.fees_minor, realised_minor[column] if known else None
            self._insert(line, disagree=len({choice.action for _, choice in shown}) > 1)

    def add_left_out(self, items: Iterable[PastItem]) -> None:
        for line in map(_of_the_item, items):
            self._insert(line + [None] * (self._width - len(line)), disagree=False)

    def close(self) -> None:
        with closing(self._table):
            self._table.commit()

    def _of_the_run_off(self, item: PastItem) -> list[object]:
        if not (flows := item.exposure.flows(self._last_day)):
            return [None] * len(_OF_THE_RUN_OFF)
        lost = (
            sum(flow.amount_minor for flow in flows if flow.ending == ending)
            for ending in ("written_off", "open")
        )
        return [ending_of(flows), flows[-1].days, *lost]

    def _insert(self, line: list[object], *, disagree: bool) -> None:
        self._table.execute(
            "INSERT INTO items VALUES (?, ?)", (msgspec.json.encode(line), disagree)
        )
        self.disagreements += disagree


def _of_the_item(item: PastItem) -> list[object]:
    request, debit = item.request, item.request.debit
    return [
        *(date_of(request.day), debit.account_id, debit.item_id, debit.presentment),
        *(debit.item_type, segment_of(request), debit.currency, debit.amount_minor),
        *(request.balance_used_minor, item.exposure.overdraft_minor),
        item.outcome if request.uncovered else "covered",
    ]


def write_item_files(folder: Path, panel: Panel, shards: Sequence[Shard]) -> None:
    for name, where in ((ITEMS_FILE, "1"), (DISAGREEMENTS_FILE, "disagree")):
        lines = heapq.merge(*(_lines(shard, where) for shard in shards))
        write_csv(folder / name, _header(panel), map(msgspec.json.decode, lines))


def _lines(shard: Shard, where: str) -> Iterator[bytes]:
    with closing(sqlite3.connect(shard.folder / _TABLE_FILE)) as table:
        query = f"SELECT line FROM items WHERE {where} ORDER BY line"
        yield from (line for (line,) in table.execute(query))

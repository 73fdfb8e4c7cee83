"""All that happened to one item, in the log's order."""

from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from sqlite3 import Connection
from typing import Literal
from zoneinfo import ZoneInfo

import msgspec

from paynopay_contracts.decisions import Decision, Reject, parse_decision, parse_reject
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Event, ItemClosed, Posting, parse_event
from paynopay_engine.console.index import Index
from paynopay_engine.console.ingest import PartitionIngest
from paynopay_engine.console.projection import ItemKey
from paynopay_engine.logfile import read_lines
from paynopay_engine.stream.log import Log, Patience, partition_of

# How the bank ended a review over the engine's head.
Ending = Literal["posted", "returned", "cancelled"]


@dataclass(frozen=True)
class Rejected:
    event: Event
    reject: Reject


Happening = Decision | Posting | ItemClosed | Rejected


@dataclass(frozen=True)
class ItemHistory:
    key: ItemKey
    happenings: list[Happening]
    waiting: bool = False
    ended: Ending | None = None

    @property
    def decisions(self) -> list[Decision]:
        """The decisions from the last revision 1 on, since an id may in time be used again."""
        every = [h for h in self.happenings if isinstance(h, Decision)]
        return every[max((n for n, d in enumerate(every) if d.revision == 1), default=0) :]


def history_in_index(db: Connection, key: ItemKey) -> ItemHistory:
    item = "account_id = ? AND item_id = ? AND presentment = ?"
    rows = db.execute(f"SELECT kind, message FROM history WHERE {item} ORDER BY id", key)
    happenings = [_happening(kind, message) for kind, message in rows]
    state = db.execute(f"SELECT deadline, ended FROM items WHERE {item}", key).fetchone()
    deadline, ended = state or (None, None)
    return ItemHistory(key, happenings, deadline is not None, ended)


def history_in_log(log: Log, key: ItemKey, zone: ZoneInfo) -> ItemHistory:
    """Find an item's history by reading its account's whole partition."""
    account_id = key[0]
    partition = partition_of(account_id, log.partitions)
    with (
        closing(Index(None, zone)) as index,
        closing(PartitionIngest(log, partition, index, account_id)) as ingest,
    ):
        patience = Patience(f"partition {partition}")
        while not ingest.caught_up:
            patience.check(ingest.step())
        return history_in_index(index.db, key)


def history_in_file(path: Path, key: ItemKey) -> ItemHistory:
    """Find an item's decisions in a file, which does not say what the bank did next."""
    found: list[Decision] = []
    for number, line in read_lines(path, "Reading"):
        try:
            decision = parse_decision(line)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            raise PaynopayError(
                f"{path}, line {number} is not a decision ({error}):"
                " name a file that `paynopay decide` wrote"
            ) from None
        if (decision.account_id, decision.item_id, decision.presentment) == key:
            found.append(decision)
    return ItemHistory(key, [*found], waiting=bool(found and found[-1].review))


def _happening(kind: str, message: bytes) -> Happening:
    if kind == "posted":
        return msgspec.json.decode(message, type=Posting)
    if kind == "closed":
        return msgspec.json.decode(message, type=ItemClosed)
    if kind == "rejected":
        reject = parse_reject(message)
        return Rejected(parse_event((reject.event or "").encode()), reject)
    return parse_decision(message)

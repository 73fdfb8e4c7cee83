"""All that happened to one item, in the log's order."""

from contextlib import closing
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from sqlite3 import Connection
from typing import Self
from zoneinfo import ZoneInfo

import msgspec

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision, Reject, parse_decision, parse_reject
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import (
    DebitRequest,
    Event,
    HoldReleased,
    ItemClosed,
    Override,
    Posting,
    Recommendation,
    is_same_officer,
)
from paynopay_engine.console.answers import Answer, Progress, answers_to
from paynopay_engine.console.index import Index, moment
from paynopay_engine.console.ingest import PartitionIngest, rejected_event
from paynopay_engine.console.items import ITEM, ItemKey, Status, key_of, status_by
from paynopay_engine.logfile import read_lines
from paynopay_engine.servers.log import Log, Patience, partition_of

_KINDS = {
    "charge": Charge,
    "posted": Posting,
    "closed": ItemClosed,
    "released": HoldReleased,
    "recommended": Recommendation,
}


@dataclass(frozen=True)
class Rejected:
    event: Event | None  # None for a request that is no valid event
    reject: Reject
    time: datetime

    @classmethod
    def read(cls, message: bytes, taken_at: float) -> Self:
        reject = parse_reject(message)
        # An event may be rejected for its very time, which then says nothing of when it came.
        return cls(rejected_event(reject), reject, moment(taken_at))

    @property
    def is_request(self) -> bool:
        return self.event is None or isinstance(self.event, DebitRequest)


Happening = Decision | Charge | Posting | ItemClosed | HoldReleased | Recommendation | Rejected


@dataclass(frozen=True)
class ItemHistory:
    key: ItemKey
    happenings: list[Happening]
    status: Status
    answers: list[Answer] = field(default_factory=list)
    # By decision id: what was reserved for other items then, where that is known.
    reserved_minor: dict[str, int] = field(default_factory=dict)

    @property
    def waiting(self) -> bool:
        return self.status == "waiting"

    @property
    def decisions(self) -> list[Decision]:
        """The decisions from the last revision 1 on, since an id may in time be used again.

        A hold's increments are among them only if it has no decision of its own.
        """
        every = [h for h in self.happenings if isinstance(h, Decision)]
        every = [decision for decision in every if not decision.increment] or every[:1]
        return every[max((n for n, d in enumerate(every) if d.revision == 1), default=0) :]

    @property
    def charges(self) -> list[Charge]:
        return [one for one in self.happenings if isinstance(one, Charge)]

    @property
    def rejected_request(self) -> Rejected | None:
        """The last request under this id, if it was rejected."""
        for happening in reversed(self.happenings):
            if isinstance(happening, Rejected) and happening.is_request:
                return happening
            if isinstance(happening, Decision) and happening.revision == 1:
                break
        return None

    @property
    def recommendations(self) -> list[Recommendation]:
        """Each officer's last recommendation in the log, even if no worker has taken it yet."""
        logged = (answer.event for answer in self.answers if answer.counts)
        last = {e.officer.casefold(): e for e in logged if isinstance(e, Recommendation)}
        return list(last.values())

    def recommendation_to(self, action: str) -> Recommendation | None:
        return next((one for one in self.recommendations if one.action == action), None)

    @property
    def override_on_its_way(self) -> Override | None:
        """The override that will end the review when a worker takes it, if nothing comes first."""
        for event, progress, _ in self.answers if self.waiting else ():
            on_its_way = progress == Progress.SENT and event.revision == self.decisions[-1].revision
            if on_its_way and isinstance(event, Override) and not self.is_overdue_at(event.time):
                return event
        return None

    def answers_by(self, officer: str) -> list[Answer]:
        return [answer for answer in self.answers if is_named(officer, answer.event.officer)]

    def is_decided_by(self, officer: str | None, action: str | None) -> bool:
        """Say whether this officer's decision to do this stands, or is the one on its way."""
        ending = self.override_on_its_way or self.decisions[-1]
        return is_named(officer, ending.officer) and ending.action == action

    def is_overdue_at(self, time: datetime) -> bool:
        review = self.decisions[0].review
        return review is not None and time >= review.deadline

    def is_open_at(self, time: datetime) -> bool:
        """Say whether an answer that was sent then could still end the review."""
        return self.waiting and not self.override_on_its_way and not self.is_overdue_at(time)


def is_named(officer: str | None, name: str | None) -> bool:
    """Say whether an event or a decision, which may name nobody, names this officer."""
    return bool(officer and name and is_same_officer(officer, name))


def history_in_index(db: Connection, key: ItemKey) -> ItemHistory:
    happenings, reserved = list[Happening](), {}
    for kind, message, taken_at, reserved_minor in db.execute(
        f"SELECT kind, message, taken_at, reserved_minor FROM history WHERE {ITEM} ORDER BY id", key
    ):
        if kind == "decision":
            happenings.append(decision := parse_decision(message))
            if reserved_minor is not None:
                reserved[decision.decision_id] = reserved_minor
        elif kind == "rejected":
            happenings.append(Rejected.read(message, taken_at))
        else:
            happenings.append(msgspec.json.decode(message, type=_KINDS[kind]))
    found = db.execute(f"SELECT status FROM items WHERE {ITEM} ORDER BY rejected", key).fetchone()
    status: Status = found[0] if found else "unknown"
    return ItemHistory(key, happenings, status, answers_to(db, key), reserved)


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
        if key_of(decision) == key:
            found.append(decision)
    history = ItemHistory(key, [*found], "unknown")
    return replace(history, status=status_by(history.decisions[-1])) if found else history

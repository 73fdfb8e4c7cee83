"""Officers' overrides and recommendations, from when they are sent until a worker has judged them.

Pages read them from the index, so they say the same after a reload and on every console.
"""

from enum import IntEnum
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from paynopay_contracts.events import OfficerEvent, encode_event
from paynopay_engine.console.items import ITEM, ItemKey, key_of

_parse = msgspec.json.Decoder(OfficerEvent).decode


class Progress(IntEnum):
    """How far an answer has got. It only rises, whichever thread tells of it first."""

    UNCONFIRMED = 0  # this console tried to send it
    SENT = 1  # the events topic has it
    REJECTED = 2
    ACCEPTED = 3


class Answer(NamedTuple):
    event: OfficerEvent
    progress: Progress

    @property
    def counts(self) -> bool:
        """Whether the log has it, and no worker has rejected it."""
        return self.progress in (Progress.SENT, Progress.ACCEPTED)


def note_answer(db: Connection, event: OfficerEvent, progress: Progress, at: float) -> None:
    db.execute(
        """INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT DO UPDATE SET progress = max(progress, excluded.progress)""",
        (*key_of(event), encode_event(event), event.officer, progress, at),
    )


def answers_to(db: Connection, key: ItemKey) -> list[Answer]:
    rows = db.execute(f"SELECT event, progress FROM answers WHERE {ITEM} ORDER BY rowid", key)
    answers = [Answer(_parse(event), Progress(progress)) for event, progress in rows]
    return sorted(answers, key=lambda answer: answer.event.time)


def lately_answered(db: Connection, officer: str, since: float) -> list[ItemKey]:
    return db.execute(
        """SELECT account_id, item_id, presentment FROM answers WHERE officer = ? AND taken_at >= ?
        GROUP BY 1, 2, 3 ORDER BY max(taken_at) DESC""",
        (officer, since),
    ).fetchall()

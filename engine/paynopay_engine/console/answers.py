"""Officers' overrides and recommendations, from when they are tried until a worker has judged them.

Pages read them from the index, so they say the same after a reload. Those that reached the log are
also on every other console.
"""

from enum import IntEnum
from sqlite3 import Connection
from typing import NamedTuple

import msgspec

from paynopay_contracts.events import OfficerEvent, Recommendation, encode_event
from paynopay_engine.console.items import ITEM, STATUS_BY_ACTION, ItemKey, Status, key_of

_parse = msgspec.json.Decoder(OfficerEvent).decode


class Progress(IntEnum):
    """How far an answer has got. It only rises, whichever thread tells of it first."""

    NOT_SENT = 0  # this console could not send it, or would not
    UNCONFIRMED = 1  # this console tried to send it
    SENT = 2  # the events topic has it
    REJECTED = 3
    ACCEPTED = 4


class Answer(NamedTuple):
    event: OfficerEvent
    progress: Progress
    why_not_sent: str = ""

    @property
    def counts(self) -> bool:
        """Whether the log has it, and no worker has rejected it."""
        return self.progress in (Progress.SENT, Progress.ACCEPTED)

    @property
    def is_in_the_log(self) -> bool:
        return self.progress >= Progress.SENT


def note_answer(
    db: Connection, event: OfficerEvent, progress: Progress, at: float, why_not_sent: str = ""
) -> None:
    officer = event.officer and event.officer.casefold()
    wish = isinstance(event, Recommendation), STATUS_BY_ACTION[event.action]
    db.execute(
        """INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)
        ON CONFLICT DO UPDATE SET progress = max(progress, excluded.progress)""",
        (*key_of(event), encode_event(event), officer, *wish, progress, why_not_sent, at),
    )


def answers_to(db: Connection, key: ItemKey) -> list[Answer]:
    rows = db.execute(
        f"SELECT event, progress, why_not_sent FROM answers WHERE {ITEM} ORDER BY rowid", key
    )
    answers = [Answer(_parse(event), Progress(progress), why) for event, progress, why in rows]
    return sorted(answers, key=lambda answer: answer.event.time)


def items_in_question(db: Connection, officer: str, since: float) -> list[ItemKey]:
    """List the items on which an officer's answer has not had its way, the latest first.

    One that they have dismissed is left out until its status changes or they answer again.
    """
    return db.execute(
        """SELECT account_id, item_id, presentment
        FROM answers a JOIN decided i USING (account_id, item_id, presentment)
        WHERE officer = ? AND a.taken_at >= ? AND dismissed_status IS NOT status
            AND NOT (progress = ? AND wanted_status = status)
        GROUP BY 1, 2, 3 ORDER BY max(a.taken_at) DESC""",
        (officer.casefold(), since, Progress.ACCEPTED),
    ).fetchall()


def dismiss(db: Connection, officer: str, key: ItemKey, status: Status) -> None:
    db.execute(
        f"UPDATE answers SET dismissed_status = ? WHERE officer = ? AND {ITEM}",
        (status, officer.casefold(), *key),
    )

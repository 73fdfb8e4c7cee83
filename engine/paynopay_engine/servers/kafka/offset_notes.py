"""What each committed offset notes: the number of partitions, and its place among the answers."""

import re
from collections.abc import Iterable

from confluent_kafka import TopicPartition

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.servers.log import ADDED_PARTITIONS, Committed

_NOTE = re.compile(r"(?P<partitions>\d+)( answers=(?P<answers>\d+))?")


def note_for(place: Committed, partitions: int) -> str:
    return f"{partitions}" if place.answers is None else f"{partitions} answers={place.answers}"


def noted_place(found: TopicPartition) -> Committed:
    note = _NOTE.fullmatch(found.metadata or "")
    answers = note["answers"] if note else None
    return Committed(max(0, found.offset), int(answers) if answers else None)


def check_count(partitions: int, notes: Iterable[str | None]) -> None:
    counts = {found["partitions"] for note in notes if (found := _NOTE.fullmatch(note or ""))}
    if others := counts - {str(partitions)}:
        raise PaynopayError(
            f"the state is for {min(others)} partitions and the events topic now has {partitions}."
            f" {ADDED_PARTITIONS}"
        )

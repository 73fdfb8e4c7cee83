"""The bank's own attributes of an account, each holding from its event's time on."""

from bisect import insort
from collections.abc import Mapping
from operator import itemgetter

Value = bool | int | float | str
Attributes = Mapping[str, Value]
# Each attribute's latest values with their times, oldest first. None is a removal.
Timeline = dict[str, list[tuple[float, Value | None]]]

_VALUES_KEPT = 3


def record(timeline: Timeline, time: float, changes: Mapping[str, Value | None]) -> None:
    """A late or repeated event cannot undo a newer one."""
    for name, value in changes.items():
        values = timeline.setdefault(name, [])
        if values and values[-1] == (time, value):
            continue
        insort(values, (time, value), key=itemgetter(0))
        if len(values) > _VALUES_KEPT:
            # A very late request sees the oldest value kept, rather than none.
            values[:2] = [(values[0][0], values[1][1])]


def at(timeline: Timeline, time: float, extra: Mapping[str, Value | None] | None) -> Attributes:
    """The attributes that held at `time`, with a request's own on top."""
    if not (timeline or extra):
        return {}
    held: dict[str, Value | None] = {}
    for name, values in timeline.items():
        for since, value in values:
            if since <= time:
                held[name] = value
    if extra:
        held.update(extra)
    return {name: value for name, value in held.items() if value is not None}

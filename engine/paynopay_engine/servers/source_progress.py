"""How much of what the sources held, at each look at their ends, has since been read."""

from collections.abc import Mapping

from paynopay_engine.servers.source_messages import Place


class Progress:
    """Looks are numbered from 1. A message is older than every look that follows its reading."""

    def __init__(self, positions: Mapping[Place, int]) -> None:
        self.positions = dict(positions)  # of the next offset to be read
        self.ends = dict(positions)
        self.looks = 0
        self._reached = dict.fromkeys(positions, 0)
        # A busy partition is never at its newest end, so each aims at one until it gets there.
        self._aims: dict[Place, tuple[int, int]] = {}

    def look(self, ends: Mapping[Place, int]) -> None:
        self.ends, self.looks = dict(ends), self.looks + 1

    def reached(self, place: Place) -> int:
        """Give the latest look up to which the partition is known to have been read."""
        position, newest = self.positions[place], (self.ends[place], self.looks)
        for end, look in (self._aims.pop(place, newest), newest):
            if position < end:
                self._aims[place] = end, look
                break
            self._reached[place] = look
        return self._reached[place]

"""The order of an account's rows within a day, rebuilt from their balances.

A row leads from the balance before it to the balance after. The order sought has the fewest
breaks from the previous close to the next opening, and then the least money unexplained.
"""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, groupby, pairwise, permutations
from operator import attrgetter

from paynopay_training.data.importing.entry import Entry

_MOST_ROWS_TO_TRY_EVERY_ORDER = 5

# A break outweighs any sum of money, so one integer ranks by breaks and then by money.
_BREAK = 1 << 96


def in_order(entries: Iterable[Entry], tolerance_minor: int) -> Iterator[Entry]:
    """Take one account's entries by time, and settle the order of those that share a time."""
    days = (list(day) for _, day in groupby(entries, attrgetter("time_us")))
    opening = None
    for day, following in pairwise(chain(days, [[]])):
        if len(day) > 1:
            closing = _likely_closing(opening, day, following, tolerance_minor)
            day = _Day(opening, day, closing, tolerance_minor).best_order()
        opening = day[-1].balance_minor
        yield from day


def _likely_closing(
    opening: int | None, day: list[Entry], following: list[Entry], tolerance_minor: int
) -> int | None:
    """Of the balances that the following day may open at, the nearest to one of this day's ends."""
    if not following:
        return None
    starts = _loose(following, None, tolerance_minor)[1] or [e.before_minor for e in following]
    if len(starts) == 1:
        return starts[0]
    ends = _loose(day, opening, tolerance_minor)[0] or sorted(e.balance_minor for e in day)

    def distance(start: int) -> int:
        place = bisect_left(ends, start)
        return min(abs(start - end) for end in ends[max(place - 1, 0) : place + 1])

    return min(sorted(starts), key=distance)


def _loose(
    day: list[Entry], opening: int | None, tolerance_minor: int
) -> tuple[list[int], list[int]]:
    """The balances that no row goes on from, and those that no row leads to, each sorted."""
    ends = sorted([e.balance_minor for e in day] + ([] if opening is None else [opening]))
    starts = sorted(e.before_minor for e in day)
    pairs = dict(_pair_up(ends, starts, tolerance_minor))
    reached = set(pairs.values())
    return (
        [end for place, end in enumerate(ends) if place not in pairs],
        [start for place, start in enumerate(starts) if place not in reached],
    )


def _pair_up(ends: list[int], starts: list[int], tolerance_minor: int) -> Iterator[tuple[int, int]]:
    """The places in two sorted lists of as many pairs as lie within the tolerance."""
    end = start = 0
    while end < len(ends) and start < len(starts):
        step = starts[start] - ends[end]
        if abs(step) <= tolerance_minor:
            yield end, start
        end += step >= -tolerance_minor
        start += step <= tolerance_minor


class _Day:
    """The rows as stops on a round trip. Stop 0 is the night: from the closing to the opening."""

    def __init__(
        self, opening: int | None, rows: list[Entry], closing: int | None, tolerance_minor: int
    ) -> None:
        self._as_filed = rows
        # Ties fall to the rows' content, credits first, and never to their place in the file.
        self._rows = sorted(
            rows,
            key=lambda e: (
                -e.amount_minor,
                e.balance_minor,
                e.posting_id or "",
                e.category or "",
                e.item_type,
            ),
        )
        self._before = [closing, *(row.before_minor for row in self._rows)]
        self._after = [opening, *(row.balance_minor for row in self._rows)]
        self._tolerance_minor = tolerance_minor

    def best_order(self) -> list[Entry]:
        if self._chains_as_filed():
            return self._as_filed
        stops: Sequence[int] = range(1, len(self._rows) + 1)
        if len(stops) <= _MOST_ROWS_TO_TRY_EVERY_ORDER:
            stops = min(permutations(stops), key=self._trip_cost)
        else:
            stops = self._patched_trip()
        return [self._rows[stop - 1] for stop in stops]

    def _chains_as_filed(self) -> bool:
        ends = [self._after[0], *(row.balance_minor for row in self._as_filed)]
        starts = [*(row.before_minor for row in self._as_filed), self._before[0]]
        return not any(map(self._gap_cost, ends, starts))

    def _gap_cost(self, end: int | None, start: int | None) -> int:
        gap = 0 if end is None or start is None else abs(start - end)
        return gap + _BREAK if gap > self._tolerance_minor else gap

    def _cost(self, stop: int, successor: int) -> int:
        return self._gap_cost(self._after[stop], self._before[successor])

    def _trip_cost(self, stops: Sequence[int]) -> int:
        return sum(map(self._cost, (0, *stops), (*stops, 0)))

    def _patched_trip(self) -> list[int]:
        """In n log n, after Gilmore and Gomory: match ends to starts, then join the loops."""
        successor = self._match()
        self._join_loops(successor)
        trip = [successor[0]]
        while successor[trip[-1]]:
            trip.append(successor[trip[-1]])
        return trip

    def _match(self) -> dict[int, int]:
        (ends, end_stops), (starts, start_stops) = _ranked(self._after), _ranked(self._before)
        pairs = _pair_up(ends, starts, self._tolerance_minor)
        successor = {end_stops[end]: start_stops[start] for end, start in pairs}
        # What is left borders a gap. Paired in order of size, it leaves the least unexplained.
        reached = set(successor.values())
        loose_ends = [stop for stop in end_stops if stop not in successor]
        loose_starts = [stop for stop in start_stops if stop not in reached]
        return successor | dict(zip(loose_ends, loose_starts, strict=True))

    def _join_loops(self, successor: dict[int, int]) -> None:
        """Two loops become one when a stop of each trade successors. Make the cheapest trades."""

        def price(one: int, other: int) -> int:
            traded = self._cost(one, successor[other]) + self._cost(other, successor[one])
            return traded - self._cost(one, successor[one]) - self._cost(other, successor[other])

        loop = list(range(len(successor)))

        def loop_of(stop: int) -> int:
            while loop[stop] != stop:
                loop[stop] = loop[loop[stop]]
                stop = loop[stop]
            return stop

        for stop, following in successor.items():
            loop[loop_of(stop)] = loop_of(following)
        trades = sorted((price(*trade), *trade) for trade in self._likely_trades(successor))
        while trades:
            quoted, one, other = heapq.heappop(trades)
            if loop_of(one) == loop_of(other):
                continue
            if price(one, other) > quoted:
                heapq.heappush(trades, (price(one, other), one, other))
                continue
            successor[one], successor[other] = successor[other], successor[one]
            loop[loop_of(one)] = loop_of(other)

    def _likely_trades(self, successor: dict[int, int]) -> set[tuple[int, int]]:
        """Between neighbours in balance, and with the links that have the least to lose."""
        predecessor = {following: stop for stop, following in successor.items()}
        worst = max(successor, key=lambda stop: self._cost(stop, successor[stop]))
        return {
            *pairwise(_ranked(self._after)[1]),
            *pairwise(predecessor[stop] for stop in _ranked(self._before)[1]),
            *((weak, stop) for weak in (0, predecessor[0], worst) for stop in successor),
        }


def _ranked(balances: list[int | None]) -> tuple[list[int], list[int]]:
    """The known balances in order, and their stops, followed by the night's if it is unknown."""
    known = sorted((minor, stop) for stop, minor in enumerate(balances) if minor is not None)
    unknown = [0] if balances[0] is None else []
    return [minor for minor, _ in known], [stop for _, stop in known] + unknown

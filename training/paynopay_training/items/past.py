"""A log that has been read: its parts on disk, and the crew that works on them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import polars as pl

from paynopay_training.items.crew import Crew
from paynopay_training.items.draws import DRAWS
from paynopay_training.items.table import Part
from paynopay_training.items.unread import Rejects

Result = TypeVar("Result")


@dataclass(frozen=True)
class Totals:
    """Of a whole log. Its days are 0 if the engine accepts none of its events."""

    first_day: int
    last_day: int
    events: int  # that were accepted or rejected
    rejects: Rejects
    currencies: list[str]  # of the accepted events
    uncovered_by_currency: dict[str, int]  # requests
    floors_minor: list[int]  # of those

    @property
    def uncovered(self) -> int:
        return sum(self.uncovered_by_currency.values())

    def __add__(self, other: "Totals") -> "Totals":
        uncovered = Counter(self.uncovered_by_currency) + Counter(other.uncovered_by_currency)
        return Totals(
            min(filter(None, (self.first_day, other.first_day)), default=0),
            max(self.last_day, other.last_day),
            self.events + other.events,
            self.rejects + other.rejects,
            sorted({*self.currencies, *other.currencies}),
            dict(sorted(uncovered.items())),
            sorted({*self.floors_minor, *other.floors_minor}),
        )


@dataclass(frozen=True, kw_only=True)
class Past(Totals):
    crew: Crew
    parts: dict[Part, range]  # each with its accounts' draws
    share: float = 1  # of the log's accounts, that the parts hold

    def sample(self, max_uncovered: int) -> "Past":
        """Keep the whole accounts that have about this many uncovered requests."""
        return self.with_share(max_uncovered / max(1, self.uncovered))

    def with_share(self, share: float) -> "Past":
        """Keep at most this share of the log's accounts, by their draws."""
        if share >= self.share:
            return self
        kept = DRAWS[: int(share * len(DRAWS))]
        parts = {
            part if draws.stop <= kept.stop else Part(part.folder, kept): draws
            for number, (part, draws) in enumerate(self.parts.items())
            if draws.start < kept.stop or not number
        }
        return replace(self, parts=parts, share=share)

    def each(self, task: str, step: Callable[[Part], Result]) -> list[Result]:
        """Run a step on every part. With several processes, it must be one that can be pickled."""
        return self.crew.map(task, step, list(self.parts))

    def items(self, kept: pl.Expr) -> pl.DataFrame:
        """Gather some items in memory, each with the name of its `part`."""
        return pl.concat(self.each("Gathering the items", partial(_items_of, kept)))


def _items_of(kept: pl.Expr, part: Part) -> pl.DataFrame:
    return part.items().filter(kept).with_columns(part=pl.lit(str(part.folder)))

"""The parts that results are broken into: each item is in one month, segment and item type."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from paynopay_engine.core import Request
from paynopay_engine.policy.calendar import date_of

Slice = tuple[str, str]  # a breakdown, and a value in it
WHOLE: Slice = ("whole", "")
NO_SEGMENT, OTHERS = "(none)", "(others)"
_MOST_NAMED = 30  # the bank's labels are free text, and every slice costs memory


def segment_of(request: Request) -> str:
    """Return an item's segment as a policy reads it: the number 12.0 is the segment "12"."""
    segment = request.attributes.get("segment", NO_SEGMENT)
    return segment if isinstance(segment, str) else str(segment).removesuffix(".0")


@dataclass(frozen=True)
class Slicer:
    segments: frozenset[str]
    item_types: frozenset[str]

    @classmethod
    def naming_the_commonest(cls, segments: Counter[str], item_types: Counter[str]) -> Self:
        return cls(_commonest(segments), _commonest(item_types))

    def slices(self, request: Request) -> tuple[Slice, ...]:
        segment, item_type = segment_of(request), request.debit.item_type
        return (
            WHOLE,
            ("month", date_of(request.day).isoformat()[:7]),
            ("segment", segment if segment in self.segments else OTHERS),
            ("item_type", item_type if item_type in self.item_types else OTHERS),
        )


def _commonest(counts: Counter[str]) -> frozenset[str]:
    return frozenset(sorted(counts, key=lambda name: (-counts[name], name))[:_MOST_NAMED])

"""Follows a paid overdraft to its end: repaid, written off, or still open.

An account has one balance for all its items. So a credit repays, and a write-off loses, the same
share of each item that is outstanding, and no loss is counted twice.
"""

from dataclasses import dataclass, field
from functools import cmp_to_key
from typing import Literal, NamedTuple, Self

from msgspec import Struct

from paynopay_contracts.events import Posting
from paynopay_engine.core import Balance

Ending = Literal["repaid", "written_off", "open"]

# On an account that never leaves overdraft, an item's share shrinks for ever.
_NOTHING = 1e-6


@dataclass(slots=True)
class Entry:
    """A posting's balance, and its place in the log."""

    place: int
    balance: Balance

    def follows(self, other: "Entry") -> bool:
        if self.place > other.place:
            return self.balance.is_newer_than(other.balance)
        return not other.balance.is_newer_than(self.balance)


class Step(NamedTuple):
    day: int
    left: float  # the share of the item's overdraft that is outstanding after it
    written_off: bool


class Flow(NamedTuple):
    """A part of an item's overdraft, and how it ended."""

    ending: Ending
    days: int  # for which it was outstanding
    amount_minor: int


class RunOff(Struct, array_like=True):
    """How one item's overdraft fell, from the day of its posting."""

    day: int
    steps: list[Step] = []

    @classmethod
    def after(cls, posting: Posting, day: int) -> Self:
        """Begin at an item's own posting. Money may have come in since its request."""
        return cls(day, [Step(day, 0, False)] if posting.available_minor >= 0 else [])

    @property
    def has_ended(self) -> bool:
        return bool(self.steps) and not self.steps[-1].left

    def flows(self, overdraft_minor: int, last_day: int, *, cured: bool) -> list[Flow]:
        """Split the overdraft by what had become of it at the end of this day.

        A customer who was cured has made good any write-off.
        """
        flows, left_minor = [], overdraft_minor
        for day, left, written_off in self.steps:
            if day <= last_day and (fall_minor := left_minor - round(left * overdraft_minor)):
                ending: Ending = "written_off" if written_off and not cured else "repaid"
                flows.append(Flow(ending, max(0, day - self.day), fall_minor))
                left_minor -= fall_minor
        if left_minor:
            flows.append(Flow("open", max(0, last_day - self.day), left_minor))
        return flows

    def fall(self, day: int, kept: float, written_off: bool) -> None:
        left = kept * (self.steps[-1].left if self.steps else 1)
        if self.steps and (self.steps[-1].day, self.steps[-1].written_off) == (day, written_off):
            self.steps.pop()
        self.steps.append(Step(day, left if left > _NOTHING else 0, written_off))


def ending_of(flows: list[Flow]) -> Ending:
    endings = {flow.ending for flow in flows}
    return "open" if "open" in endings else "written_off" if "written_off" in endings else "repaid"


class _Fall(NamedTuple):
    day: int
    entry: Entry
    kept: float  # the share of the account's overdraft that is left after it
    written_off: bool
    credit_minor: int  # 0 if all that is known is that the account was in credit

    def order(self, other: "_Fall") -> int:
        return 1 if self.entry.follows(other.entry) else -1


@dataclass(slots=True)
class Falls:
    """The postings that lowered one account's overdraft, until their days are final."""

    _waiting: list[_Fall] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def note(self, posting: Posting, entry: Entry, day: int, *, any_open: bool) -> None:
        after, before = posting.available_minor, posting.available_minor - posting.amount_minor
        reversal = posting.category == "reversal"
        if reversal and after < before:
            self._take_back(before - after)
        elif before < min(0, after) and not (reversal and after < 0):  # that undoes another debt
            kept, written_off = min(0, after) / before, posting.category == "write_off"
            self._waiting.append(_Fall(day, entry, kept, written_off, after - before))
        elif after >= 0 and any_open:  # the log may lack the credit, or a limit was raised
            self._waiting.append(_Fall(day, entry, 0, False, 0))

    def _take_back(self, credit_minor: int) -> None:
        """Forget the newest credit of this amount, and the days in credit that rested on it."""
        for place, fall in reversed(list(enumerate(self._waiting))):
            if fall.credit_minor == credit_minor:
                self._waiting[place:] = [
                    one for one in self._waiting[place + 1 :] if one.credit_minor
                ]
                return

    def apply(self, items: list[tuple[Entry, RunOff]], final_before: int) -> None:
        """Run these items off by the final days. Each comes with its own posting's entry."""
        final = [fall for fall in self._waiting if items and fall.day < final_before]
        self._waiting = [fall for fall in self._waiting if fall.day >= final_before]
        final.sort(key=cmp_to_key(_Fall.order))
        for own, run_off in items:
            for day, entry, kept, written_off, _ in final:
                if run_off.has_ended:
                    break
                if entry.follows(own):
                    run_off.fall(day, kept, written_off)

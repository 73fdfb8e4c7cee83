"""Finds the days on which each trial ran, from the decisions that name it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import groupby
from operator import itemgetter

from paynopay_contracts.decisions import Decision, Trial
from paynopay_engine.policy.calendar import BusinessCalendar

_MAX_QUIET_DAYS = 7  # with no decision for longer, the engine is taken to have been stopped
_NO_TIME = datetime.min.replace(tzinfo=UTC)


@dataclass(frozen=True)
class Period:
    """One champion against one challenger, on a share that stayed or was widened."""

    stages: dict[int, Trial]  # by first day, each wider than the last
    last_day: int
    ended: bool
    # An earlier trial gave this challenger some of the same accounts, with debts that they keep.
    repeated: bool = False

    @property
    def trial(self) -> Trial:
        return self.stages[max(self.stages)]

    def joining_day(self, account_id: str) -> int | None:
        """Give the day on which the challenger took an account, or None if it never did."""
        taken = (day for day, one in self.stages.items() if one.arm_of(account_id) == "challenger")
        return next(taken, None)


class Timeline:
    """Notes when each partition's decisions began to name another trial, or none."""

    def __init__(self) -> None:
        self._changes: list[tuple[datetime, Trial | None]] = []
        self._trials: dict[int, Trial | None] = {}  # by partition
        self._clocks: dict[int, datetime] = {}

    def watching(self, decisions: Iterable[Decision]) -> Iterator[Decision]:
        for decision in decisions:
            if decision.revision == 1:
                self._note(decision.source_partition, decision.time, decision.trial or None)
            yield decision

    def _note(self, partition: int, time: datetime, trial: Trial | None) -> None:
        # A backdated request must not move a trial's start into the past.
        clock = self._clocks[partition] = max(time, self._clocks.get(partition, _NO_TIME))
        if partition not in self._trials or self._trials[partition] != trial:
            self._trials[partition] = trial
            self._changes.append((clock, trial))

    def periods(self, calendar: BusinessCalendar, last_day: int) -> list[Period]:
        """Give the trials in order, up to the last day of the events.

        A day belongs to the last release that began on it.
        """
        times, trials = zip(*sorted(self._changes, key=itemgetter(0)), strict=True)
        *days, newest = calendar.days([t.timestamp() for t in (*times, max(self._clocks.values()))])
        by_day = {day: trial for day, trial in zip(days, trials, strict=True) if day <= last_day}
        if newest + _MAX_QUIET_DAYS < last_day:
            by_day[newest + 1] = None
        periods: list[Period] = []
        for trial, same in groupby(by_day.items(), itemgetter(1)):
            (day, _), *_ = same
            if periods and not (running := periods[-1]).ended:
                if trial and _widens(trial, running.trial):
                    periods[-1] = replace(running, stages=running.stages | {day: trial})
                    continue
                periods[-1] = replace(running, last_day=day - 1, ended=True)
            if trial:
                repeated = any(one.trial.challenger_id == trial.challenger_id for one in periods)
                periods.append(Period({day: trial}, last_day, ended=False, repeated=repeated))
        return periods


def _widens(new: Trial, old: Trial) -> bool:
    return new.share > old.share and new == Trial(old.champion_id, old.challenger_id, new.share)

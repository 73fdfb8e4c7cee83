"""Take a shard's events through the engine's intake, and write its requests to the spool."""

from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field

from paynopay_contracts.events import AccountUpdate, ItemClosed, Posting
from paynopay_engine.core.cases import Case
from paynopay_engine.core.run import Intake
from paynopay_engine.core.steps import Refusal
from paynopay_engine.replay import observe
from paynopay_training.backtest.plan import Plan
from paynopay_training.backtest.shards import Shard
from paynopay_training.backtest.slices import segment_of
from paynopay_training.backtest.sources import Source
from paynopay_training.backtest.spool import Spool
from paynopay_training.labels import Labeller


@dataclass
class Reading:
    """What the events held. The counts of requests are the period's."""

    days: set[int] = field(default_factory=set)
    synthetic: bool = False
    floors_minor: set[int] = field(default_factory=set)
    rejects: Counter[str] = field(default_factory=Counter)
    requests: Counter[str] = field(default_factory=Counter)
    segments: Counter[str] = field(default_factory=Counter)
    item_types: Counter[str] = field(default_factory=Counter)

    @property
    def last_day(self) -> int:
        return max(self.days)

    @classmethod
    def merged(cls, parts: Sequence["Reading"]) -> "Reading":
        whole = cls()
        for part in parts:
            whole.days |= part.days
            whole.synthetic |= part.synthetic
            whole.floors_minor |= part.floors_minor
            whole.rejects += part.rejects
            whole.requests += part.requests
            whole.segments += part.segments
            whole.item_types += part.item_types
        return whole

    def note_request(self, case: Case, currency: str) -> None:
        if case.request.currency != currency:
            self.requests["other_currency"] += 1
        elif case.settled:
            self.requests["settled"] += 1
        else:
            self.requests["uncovered" if case.uncovered else "covered"] += 1
            self.segments[segment_of(case)] += 1
            self.item_types[case.request.item_type] += 1


def read_shard(source: Source, plan: Plan, shard: Shard) -> Reading:
    panel, reading, period = plan.load(), Reading(), plan.days
    tariff, currency = panel.first.tariff, panel.currency
    calendar, keep_covered = tariff.calendar, panel.may_return_covered_items
    intake = Intake(source.book(shard), calendar, tariff.currencies)
    with closing(Spool(shard.folder)) as spool:
        labeller = Labeller(calendar, panel.horizon, spool.settle)

        def take(case: Case) -> None:
            request, window_end = case.request, labeller.window_end(case.day)
            reading.synthetic |= request.synthetic
            if case.day in period:
                reading.note_request(case, currency)
                wanted = case.uncovered or (keep_covered and not case.settled)
            else:  # the baselines' limits are chosen on these
                wanted = case.uncovered and window_end < period.start
            if wanted and request.currency == currency:
                reading.floors_minor.add(request.floor_minor)
                labeller.request(case)
                spool.add(case, window_end)

        for _, seen in observe(source.entries(shard), intake):
            if isinstance(seen, Refusal):
                reading.rejects[seen.cause] += 1
            elif not isinstance(seen, AccountUpdate):
                day = seen.day if isinstance(seen, Case) else calendar.day(seen.time)
                reading.days.add(day)
                if isinstance(seen, Posting):
                    labeller.posting(seen, day)
                elif isinstance(seen, ItemClosed):
                    labeller.closure(seen, day)
                elif isinstance(seen, Case):
                    take(seen)
        labeller.finish()
    return reading

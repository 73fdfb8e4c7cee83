"""What every step of a replay is given: the policy that frames it, and a part's two tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from paynopay_contracts.manifest import HORIZON
from paynopay_engine.core import Bundle
from paynopay_engine.layouts import Integers
from paynopay_engine.policy.calendar import date_of
from paynopay_training.items.labels import Window
from paynopay_training.items.table import Items, Part

_ENDING = "posted", "closed", "ended"


@dataclass(frozen=True)
class Setting:
    """One bundle sets the currency, the window, the baselines' tariff and the assumptions."""

    bundle: Bundle
    currency: str
    horizon: int
    last_day: int  # nothing after it is seen

    @classmethod
    def of(cls, bundle: Bundle, last_day: int) -> "Setting":
        if model := bundle.model:
            manifest = model.manifest
            return cls(bundle, manifest.currency, manifest.horizon_business_days, last_day)
        return cls(bundle, bundle.policy.definition.currency, HORIZON, last_day)

    @property
    def window(self) -> Window:
        return Window(self.bundle.policy.calendar, self.horizon)

    @cached_property
    def business_days(self) -> Integers:
        """For each day up to the one after the last, how many business days there have been."""
        days = map(date_of, range(self.last_day + 2))
        return np.fromiter(map(self.bundle.policy.calendar.is_business_day, days), bool).cumsum()

    def tables(self, part: Part) -> tuple[pl.DataFrame, Items]:
        """Give the entries and the labelled items of the part's accounts in this currency."""
        own, seen = pl.col("currency") == self.currency, pl.col("day") <= self.last_day
        entries = part.entries().filter(own.any().over("account") & seen)
        has_ended = pl.col("ended").is_in(entries["entry"].implode())
        items = part.items().filter(own & seen)
        items = items.with_columns(pl.when(has_ended).then(pl.col(name)) for name in _ENDING)
        items = self.window.label(items, self.last_day)
        ages = self.bundle.policy.definition.attribute_max_age_days
        return entries, Items(items.with_columns(weight=1.0), ages)

"""Which bundle decides at the synthetic bank, and on which days."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING

from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision, Trial
from paynopay_contracts.errors import PaynopayError
from paynopay_training.simulator.accounts import CURRENCY
from paynopay_training.simulator.days import Day

if TYPE_CHECKING:
    from paynopay_engine.core import Bundle

OnObeyed = Callable[[Decision | Charge], object]


@dataclass(frozen=True)
class EngineInCharge:
    """The bundle that decides in place of the officers, and its days. Both dates are included."""

    bundle: "Bundle"
    first_date: date
    last_date: date | None = None
    challenger: "Bundle | None" = None  # in a trial, it decides for a share of the accounts
    share: float = 0

    def __post_init__(self) -> None:
        if self.last_date and self.last_date < self.first_date:
            raise PaynopayError(f"--to {self.last_date} is before --from {self.first_date}")
        for bundle in self.bundles:
            if CURRENCY not in bundle.policy.currencies:
                raise PaynopayError(
                    f"the policy is in {bundle.policy.definition.currency}, and the synthetic bank"
                    f" in {CURRENCY}: give a bundle or a policy in {CURRENCY}"
                )
        if bool(self.challenger) != (0 < self.share < 1):
            raise PaynopayError("a trial needs both --challenger and --share, like 10%")
        if self.challenger and self.challenger.id == self.bundle.id:
            raise PaynopayError("the challenger is the same bundle as the champion: give another")

    @property
    def bundles(self) -> list["Bundle"]:
        return [self.bundle, self.challenger] if self.challenger else [self.bundle]

    @property
    def trial(self) -> Trial | None:
        return Trial(self.bundle.id, self.challenger.id, self.share) if self.challenger else None

    def decides_on(self, day: Day) -> bool:
        return self.first_date <= day.midnight.date() <= (self.last_date or date.max)

    def check_within(self, first_day: date, last_day: date) -> None:
        for option, day in ("--from", self.first_date), ("--to", self.last_date):
            if day and not first_day <= day <= last_day:
                raise PaynopayError(
                    f"{option} {day} is outside the simulated days, {first_day} to {last_day}:"
                    " choose one of those, or change --start or --days"
                )

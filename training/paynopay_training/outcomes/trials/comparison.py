"""The difference between a trial's arms, and whether it is clear."""

from dataclasses import dataclass, replace
from datetime import date
from math import ceil
from typing import Literal

import polars as pl

from paynopay_engine.policy.calendar import date_of
from paynopay_training.models.bootstrap import FEWEST_ACCOUNTS, difference_intervals
from paynopay_training.outcomes.trials.arms import Arms
from paynopay_training.outcomes.trials.forecast import days_to_tell

MEASURES = (
    "earned_minor",
    "fees_minor",
    "interest_minor",
    "written_off_minor",
    "provided_minor",
    "open_minor",
    "returned",
    "return_fees_minor",
    "borne_minor",
)
MAX_WAIT_DAYS = 730
BEST_SHARE = 0.5

Standing = Literal["ahead", "behind", "unclear", "rests_on_open_debt", "too_few"]


@dataclass(frozen=True)
class Measure:
    """The mean of an account in each arm, and the challenger's less the champion's."""

    champion: float
    challenger: float
    difference: float
    interval: tuple[float, float] | None  # 95%; null with too few accounts


@dataclass(frozen=True)
class ArmSize:
    bundle_id: str
    accounts: int
    accounts_short: int  # with an item that was uncovered, returned or charged for


@dataclass(frozen=True)
class Comparison:
    champion: ArmSize
    challenger: ArmSize
    shares: dict[date, float]  # by the day from which each held
    last_day: date
    days: int  # for which the challenger had its accounts, on average
    ended: bool
    repeated: bool
    halted: bool  # some of its items were decided during a halt
    interest_rate: float
    funding_rate: float
    write_off_days: int
    write_offs_measured: int  # accounts, in the whole log. With none, those days are assumed
    per_account: dict[str, Measure]
    bank_gain_minor: int  # over those days, had the challenger had every account
    bank_gain_interval: tuple[int, int] | None
    gain_if_repaid_minor: float  # for each account, if no open debt is lost
    gain_if_lost_minor: float  # and if all of it is
    young: bool  # so the gain's interval also allows for that loss
    standing: Standing  # the challenger's
    # Until the interval clears zero, if the gain keeps its pace. Null if that is over two years,
    # if there is a winner, or if the trial has ended.
    more_days: int | None
    more_days_at_half: int | None  # the same, if it is widened to half of the accounts now
    forecast_in_days: int | None  # only while it is too early to say that time will not tell

    @property
    def gain(self) -> Measure:
        return self.per_account["earned_minor"]

    @property
    def share(self) -> float:
        return self.shares[max(self.shares)]


def compare(arms: Arms) -> Comparison:
    period, trial = arms.period, arms.period.trial
    sizes = _size(trial.champion_id, arms.champion), _size(trial.challenger_id, arms.challenger)
    fewest = min(size.accounts_short for size in sizes)
    measures = _measures(arms, has_intervals=fewest >= FEWEST_ACCOUNTS)
    by_chance, accounts = measures["earned_minor"], sum(size.accounts for size in sizes)
    provisions = _mean(arms.challenger, "provision_minor") - _mean(arms.champion, "provision_minor")
    if_repaid = by_chance.difference + provisions
    if_lost = if_repaid - measures["open_minor"].difference

    # Fees come at once and losses months later, and a lenient arm's debts are worse than history's
    # of the same age. So a trial is young until half of its days are older than a write-off.
    write_off_days, gain = arms.habits.write_offs.days, by_chance
    age = arms.days + arms.setting.last_day - period.last_day
    if is_young := age < 2 * write_off_days:
        gain = measures["earned_minor"] = _stretched(by_chance, if_lost)
    standing = _standing(by_chance)
    is_fragile = is_young and (_standing(gain) != standing or if_repaid * gain.difference < 0)
    if is_fragile and standing in ("ahead", "behind"):
        standing = "rests_on_open_debt"

    def more_days(share: float) -> int | None:
        if period.ended or standing in ("ahead", "behind"):
            return None
        days = days_to_tell(arms, by_chance.difference, by_chance.interval, fewest, share)
        days = max(1, days, (2 * write_off_days - age) * is_fragile)
        return ceil(days) if days <= MAX_WAIT_DAYS else None

    # Until the first of its own write-offs can have come, a small gain says little of the pace.
    is_early = standing == "unclear" and not period.ended and age < write_off_days
    is_early = is_early and more_days(trial.share) is None
    economics = arms.setting.bundle.policy.definition.economics
    return Comparison(
        *sizes,
        shares={date_of(day): one.share for day, one in period.stages.items()},
        last_day=date_of(period.last_day),
        days=round(arms.days),
        ended=period.ended,
        repeated=period.repeated,
        halted=any(arm["halted"].sum() for arm in (arms.champion, arms.challenger)),
        interest_rate=economics.interest_rate,
        funding_rate=economics.funding_rate,
        write_off_days=write_off_days,
        write_offs_measured=arms.habits.write_offs.accounts,
        per_account=measures,
        bank_gain_minor=round(gain.difference * accounts),
        bank_gain_interval=gain.interval
        and (round(gain.interval[0] * accounts), round(gain.interval[1] * accounts)),
        gain_if_repaid_minor=round(if_repaid, 4),
        gain_if_lost_minor=round(if_lost, 4),
        young=is_young,
        standing=standing,
        more_days=more_days(trial.share),
        more_days_at_half=more_days(BEST_SHARE) if trial.share < BEST_SHARE else None,
        forecast_in_days=ceil(write_off_days - age) if is_early else None,
    )


def _size(bundle_id: str, books: pl.DataFrame) -> ArmSize:
    return ArmSize(bundle_id, len(books), int((books["items"] > 0).sum()))


def _mean(books: pl.DataFrame, name: str) -> float:
    return float(books[name].to_numpy().sum()) / max(1, len(books))


def _measures(arms: Arms, has_intervals: bool) -> dict[str, Measure]:
    tables = (arm.select(MEASURES).to_numpy() for arm in (arms.challenger, arms.champion))
    intervals = difference_intervals(*tables) if has_intervals else [None] * len(MEASURES)
    measures = {}
    for name, ends in zip(MEASURES, intervals, strict=True):
        champion, challenger = _mean(arms.champion, name), _mean(arms.challenger, name)
        measures[name] = Measure(
            round(champion, 4),
            round(challenger, 4),
            round(challenger - champion, 4),
            ends and (round(ends[0], 4), round(ends[1], 4)),
        )
    return measures


def _stretched(gain: Measure, if_lost: float) -> Measure:
    """Move one end of the interval by as much as the loss of all open debt would move the gain."""
    if not gain.interval:
        return gain
    (low, high), shift = gain.interval, if_lost - gain.difference
    return replace(gain, interval=(round(low + min(0, shift), 4), round(high + max(0, shift), 4)))


def _standing(gain: Measure) -> Standing:
    if not gain.interval:
        return "too_few"
    low, high = gain.interval
    return "ahead" if low > 0 else "behind" if high < 0 else "unclear"

"""The difference between a trial's arms, whether it is clear, and how much longer it needs."""

from dataclasses import dataclass
from datetime import date
from math import ceil
from typing import Literal

import numpy as np
import polars as pl

from paynopay_engine.policy.calendar import date_of
from paynopay_training.models.bootstrap import FEWEST_ACCOUNTS, difference_intervals
from paynopay_training.outcomes.trials.arms import Arms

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
    standing: Standing  # the challenger's
    # Until the interval clears zero, if the gain keeps its pace. Null if that is over two years,
    # if there is a winner, or if the trial has ended.
    more_days: int | None
    more_days_at_half: int | None  # the same, if it is widened to half of the accounts now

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
    gain, accounts = measures["earned_minor"], sum(size.accounts for size in sizes)
    if_repaid = gain.difference + _mean(arms.challenger, "provision_minor")
    if_repaid -= _mean(arms.champion, "provision_minor")
    if_lost = if_repaid - measures["open_minor"].difference

    # Fees come at once and losses months later, and an arm's debts may be worse than history's of
    # the same age. So until half of the trial's days are older than a write-off, a lead must not
    # depend on what open debt is worth.
    age = arms.days + arms.setting.last_day - period.last_day
    days_to_mature = 2 * arms.habits.write_offs.days - age
    is_fragile = min(if_repaid * gain.difference, if_lost * gain.difference) < 0 < days_to_mature
    standing = _standing(gain, is_fragile)

    def more_days(share: float) -> int | None:
        if period.ended or standing in ("ahead", "behind") or share < trial.share:
            return None
        if gain.interval:
            times = _times_as_long(arms, gain, share)
        else:  # accounts run short more slowly as time goes on, so this is the least
            can_be_enough = accounts * min(share, 1 - share) >= FEWEST_ACCOUNTS
            times = FEWEST_ACCOUNTS / max(fewest, 1) * trial.share / share
            times = times if can_be_enough else np.inf
        kept = trial.share / share  # the accounts that a wider share adds start from nothing
        days = max(1, arms.days * (times - kept), days_to_mature * is_fragile)
        return ceil(days) if days <= MAX_WAIT_DAYS else None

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
        write_off_days=arms.habits.write_offs.days,
        write_offs_measured=arms.habits.write_offs.accounts,
        per_account=measures,
        bank_gain_minor=round(gain.difference * accounts),
        bank_gain_interval=gain.interval
        and (round(gain.interval[0] * accounts), round(gain.interval[1] * accounts)),
        gain_if_repaid_minor=round(if_repaid, 4),
        gain_if_lost_minor=round(if_lost, 4),
        standing=standing,
        more_days=more_days(trial.share),
        more_days_at_half=more_days(BEST_SHARE) if trial.share < BEST_SHARE else None,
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


def _standing(gain: Measure, is_fragile: bool) -> Standing:
    if not gain.interval:
        return "too_few"
    low, high = gain.interval
    if low <= 0 <= high:
        return "unclear"
    return "rests_on_open_debt" if is_fragile else "ahead" if low > 0 else "behind"


def _times_as_long(arms: Arms, gain: Measure, share: float) -> float:
    """Give how many times its present length a trial needs, for the interval to clear zero.

    The gain grows in step with time. So does the part of the margin that comes from lasting
    differences between accounts, which only more accounts can shrink. The rest grows as its root.
    """
    assert gain.interval
    now, difference = arms.period.trial.share, gain.difference
    margin = difference - gain.interval[0 if difference > 0 else 1]
    variance = margin**2 * now * (1 - now) / (share * (1 - share))
    lasting = _lasting_share(arms)
    room = difference**2 - lasting * variance
    return (1 - lasting) * variance / room if room > 0 else np.inf


def _lasting_share(arms: Arms) -> float:
    """Give the share of the variance that an account's two halves of the trial have in common."""
    shared = whole = 0.0
    for arm in (arms.champion, arms.challenger):
        total, first = arm["earned_minor"].to_numpy(), arm["halfway_minor"].to_numpy()
        shared += 4 * np.cov(first, total - first)[0, 1] * len(arm)
        whole += total.var(ddof=1) * len(arm)
    return float(np.clip(shared / whole, 0, 1)) if whole else 0.0

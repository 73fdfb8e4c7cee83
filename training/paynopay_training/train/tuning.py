"""Replays the time before the test, to set what a policy leaves open and to find its rivals.

The loss that one more paid item brings is not the average that the run-off measures. It is small
on a new overdraft, and the whole item on one that is near its write-off. So it is made to grow
with the days overdrawn, from the figure with which the model's decisions earned most.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import polars as pl
from scipy.ndimage import convolve1d

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.manifest import POLICY_FILE, MeasuredEconomics
from paynopay_engine.bundle.measured import with_measured
from paynopay_engine.core import Bundle, loss_rate
from paynopay_engine.model.scoring import Model
from paynopay_engine.policy.calendar import day_number
from paynopay_engine.policy.compiled import CompiledPolicy
from paynopay_engine.policy.effective import EffectivePolicy
from paynopay_training.items.replay.habits import Habits
from paynopay_training.items.replay.limits import Earlier, best_limits, time_before
from paynopay_training.items.replay.setting import Setting
from paynopay_training.items.strategies import Limit, Limits, Strategy
from paynopay_training.models.arrays import IntArray
from paynopay_training.train.preparation import Prepared
from paynopay_training.train.replays import realised_by_account

_LOSS_RATES = (0.005, 0.01, 0.02, 0.035, 0.06, 0.1, 0.15, 0.25, 0.4, 0.6, 0.8)
_LOOSER = 1.5

_Change = dict[str, Any]  # to the fields of a policy, or of its economics


@dataclass(frozen=True)
class Tuning:
    economics: MeasuredEconomics
    limit: Limit | None  # that goes with them, where the policy states none
    with_no_limit: MeasuredEconomics  # which are safe to hand on to another policy
    by_loss_rate_minor: dict[float, int]  # what each rate realised under that limit
    as_stated_minor: int | None  # and what the policy's own rate did, if it states one
    rivals: Limits


def tune(
    prepared: Prepared,
    bundle: Bundle,
    by_fold: Sequence[Model],
    *,
    is_starter: bool,
    states_loss: bool,
) -> Tuning:
    """Try each loss rate under each limit.

    Each account is scored by a fit that never saw it, or the model would seem to know which
    accounts fail. With no such fits, the bundle's own model scores them all.
    """
    past = prepared.history.past
    setting = Setting.of(bundle, past.last_day)
    earlier = time_before(past, setting, day_number(prepared.test_from))
    rivals = best_limits(setting, earlier)
    limits = _limits_to_try(bundle, rivals.matrix, earlier.habits, is_starter)
    total_loss_days = _total_loss_days(prepared, bundle, earlier.habits)

    # A column for each rate, and a row for each limit. The last has none, or none that matters.
    rows: list[_Change] = [{"limit": limit.compiled()} if limit else {} for limit in limits]
    if bundle.policy.definition.limits.setting is not None:
        rows.append({"limit": None})
    losses: list[_Change] = [
        {"loss_given_default": rate, "total_loss_days": total_loss_days} for rate in _LOSS_RATES
    ]
    earned = _earned(bundle, by_fold, earlier, rows, losses + [{}] * states_loss)

    # One write-off more or less makes a false peak, so each rate counts with its neighbours.
    smoothed = convolve1d(earned[:, : len(losses)], (1, 2, 1), mode="nearest")
    measured, least = prepared.measured.figures, _least_loss_rate(prepared, total_loss_days)
    allowed = [n for n, rate in enumerate(_LOSS_RATES) if rate >= min(least, _LOSS_RATES[-1])]

    def best_economics(row: int) -> MeasuredEconomics:
        best = _LOSS_RATES[max(reversed(allowed), key=smoothed[row].__getitem__)]
        rate = max(least, best) if np.ptp(smoothed[row]) else measured.loss_given_default
        return MeasuredEconomics(
            loss_given_default=rate,
            total_loss_days=total_loss_days,
            expected_days=measured.expected_days,
        )

    by_limit = earned[:, -1] if states_loss else smoothed[:, allowed].max(axis=1)
    row = int(by_limit[: len(limits)].argmax())
    return Tuning(
        economics=best_economics(row),
        limit=limits[row],
        with_no_limit=best_economics(-1),
        by_loss_rate_minor=dict(zip(_LOSS_RATES, earned[row].tolist(), strict=False)),
        as_stated_minor=int(earned[row, -1]) if states_loss else None,
        rivals=rivals,
    )


def _total_loss_days(prepared: Prepared, bundle: Bundle, habits: Habits) -> int:
    """Give the age of an overdraft from which its write-off comes within an item's window."""
    window_days = round(prepared.history.window.horizon * 7 / 5)
    stated = bundle.policy.definition.economics.total_loss_days
    return stated or min(max(1, habits.write_offs.days - window_days), 3650)


def _least_loss_rate(prepared: Prepared, total_loss_days: int) -> float:
    """Give the lowest rate that the run-off leaves open, whatever a lucky replay shows.

    Grown with the days overdrawn, it must reach the low end of the run-off's interval. Where the
    log cannot measure losses, it is their cautious stand-in.
    """
    measured, rows = prepared.measured.figures, prepared.split.final
    if measured.caution:
        return measured.loss_given_default
    not_cured = rows[~rows.cured]
    rates = np.array(_LOSS_RATES)
    grown = loss_rate(rates[:, None], np.array(total_loss_days), not_cured.days_overdrawn)
    averages = np.average(grown, axis=1, weights=not_cured.overdraft_minor * not_cured.weight)
    least_average, _ = measured.loss_interval
    return float(min([*rates[averages >= least_average], measured.loss_given_default]))


def _earned(
    bundle: Bundle,
    by_fold: Sequence[Model],
    earlier: Earlier,
    limits: Sequence[_Change],
    losses: Sequence[_Change],
) -> IntArray:
    """Replay the earlier period with each pair of changes: [limit, loss]."""
    changes = [partial(_changed, bundle.policy, *pair) for pair in product(limits, losses)]
    folds = [
        {str(number): Strategy(scorer, change) for number, change in enumerate(changes)}
        for scorer in [replace(bundle, model=model) for model in by_fold] or [bundle]
    ]
    setting = Setting.of(bundle, earlier.period[-1])
    lines = realised_by_account(earlier.past, setting, earlier.habits, earlier.period, *folds)
    sums = dict(lines.group_by("strategy").agg(pl.sum("realised_minor")).iter_rows())
    return np.array([sums.get(name, 0) for name in folds[0]]).reshape(len(limits), -1)


def _limits_to_try(
    bundle: Bundle, matrix: Limit, habits: Habits, is_starter: bool
) -> list[Limit | None]:
    """List a looser matrix than the best, and None, which leaves the policy as it is.

    The best matrix itself was picked on this same time, so it would win by that luck and then hold
    the model back. A starter policy never goes beyond the log's largest shortfall.
    """
    if bundle.policy.definition.limits.setting is not None:
        return [None]
    minor, percent = (
        size and round(_LOOSER * size) for size in (matrix.minor, matrix.income_percent)
    )
    looser = replace(matrix, minor=minor, income_percent=percent)
    allowed = [looser] if _may_have(bundle, looser) else []
    return [*allowed, Limit(max(habits.shortfalls)) if is_starter else None]


def _may_have(bundle: Bundle, limit: Limit) -> bool:
    """A policy's examples may forbid a limit, and so may another currency that has none."""
    assert bundle.model
    text, economics = bundle.files[POLICY_FILE].decode(), bundle.model.manifest.economics
    assert economics
    try:
        with_measured(text, bundle.policy.definition, economics, limit.setting)
    except PaynopayError:
        return False
    return True


def _changed(
    whole: CompiledPolicy, limit: _Change, loss: _Change, policy: EffectivePolicy
) -> EffectivePolicy:
    """Make both changes, but leave what a scope states for itself."""
    usual = whole.definition
    unscoped = {
        name: value
        for name, value in loss.items()
        if getattr(policy.economics, name) == getattr(usual.economics, name)
    }
    policy = replace(policy, economics=policy.economics.model_copy(update=unscoped))
    is_scoped = policy.limit is not None and usual.limits.setting is None
    return policy if is_scoped else replace(policy, **limit)

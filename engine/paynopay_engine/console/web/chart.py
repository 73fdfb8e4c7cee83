"""The geometry of an account's balance chart. A template draws it."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from itertools import cycle

from paynopay_contracts.decisions import Decision
from paynopay_contracts.money import exponent

DAYS_BEFORE, DAYS_AFTER = 60, 31
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 690, 12, 196


@dataclass(frozen=True)
class Chart:
    line: str
    area: str
    zero: float
    levels: list[tuple[float, str]]
    dates: list[tuple[float, str]]
    item_x: float
    before_y: float
    after_y: float
    low_minor: int
    high_minor: int
    left: int = _LEFT
    right: int = _RIGHT
    top: int = _TOP
    bottom: int = _BOTTOM


def balance_chart(closes: Mapping[int, int], item_day: int, decision: Decision) -> Chart | None:
    """Lay out a chart of `closes`, which are in order of day. A balance holds until the next."""
    if not closes or decision.balance_unknown:
        return None
    before, after = decision.balance_used_minor, decision.balance_used_minor - decision.amount_minor
    first, last = min(*closes, item_day - 7), max(*closes, item_day) + 1
    amounts = [*closes.values(), before, after, 0]
    unit = 10 ** exponent(decision.currency)
    step = _round_step(max(amounts) - min(amounts), unit)
    low, high = min(amounts) // step * step, -(-max(amounts) // step) * step

    def x(day: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * (day - first) / (last - first), 1)

    def y(minor: int) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * (minor - low) / (high - low), 1)

    start = min(closes)
    steps = "".join(f"H{x(day)}V{y(minor)}" for day, minor in closes.items()) + f"H{x(last)}"
    days = range(item_day, first - 1, -max(2, (last - first) // 5))
    later = range(item_day - days.step, last, -days.step)
    return Chart(
        line=f"M{x(start)} {y(closes[start])}{steps}",
        area=f"M{x(start)} {y(0)}{steps}V{y(0)}Z",
        zero=y(0),
        levels=[(y(minor), _short(minor // unit)) for minor in range(low, high + 1, step)],
        dates=[(x(day + 0.5), _date(day)) for day in (*days, *later)],
        item_x=x(item_day + 0.5),
        before_y=y(before),
        after_y=y(after),
        low_minor=min(closes.values()),
        high_minor=max(closes.values()),
    )


def _round_step(span_minor: int, unit: int) -> int:
    """Choose a step of one, two or five times a power of ten, so that about four fit."""
    step = unit
    for factor in cycle((4, 5, 4)):  # in halves: ×2, ×2.5, ×2
        if 5 * step >= span_minor:
            break
        step = step * factor // 2
    return step


def _short(major: int) -> str:
    for size, letter in ((10**12, "tn"), (10**9, "bn"), (10**6, "m")):
        if abs(major) >= size:
            return f"{major / size:g}{letter}"
    return f"{major:,}"


def _date(day: int) -> str:
    on = date.fromordinal(day)
    return f"{on.day} {on:%b}"

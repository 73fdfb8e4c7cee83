"""The synthetic bank's calendar: UTC, Monday to Friday, no holidays."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from typing import Self

_CURE_BUSINESS_DAYS = 22
_SATURDAY = 5


@dataclass(frozen=True, slots=True)
class Day:
    number: int
    midnight: datetime
    is_business_day: bool
    # The days of the month whose payments move today: a weekend's wait for Monday.
    due: tuple[int, ...]
    # The number of the last day on which an item requested today can be cured.
    last_cure_day: int

    @classmethod
    def after(cls, start: date, number: int) -> Self:
        today = start + timedelta(number)
        weekday = today.weekday()
        days_back = () if weekday >= _SATURDAY else (0,) if weekday else (2, 1, 0)
        business_days_ahead = [n for n in range(1, 40) if (weekday + n) % 7 < _SATURDAY]
        return cls(
            number=number,
            midnight=datetime.combine(today, time(), UTC),
            is_business_day=weekday < _SATURDAY,
            due=tuple((today - timedelta(back)).day for back in days_back),
            last_cure_day=number + business_days_ahead[_CURE_BUSINESS_DAYS - 1],
        )

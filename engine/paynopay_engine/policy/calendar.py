"""Days in the policy's time zone, and which of them are business days."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import repeat
from operator import floordiv
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

import holidays
import numpy as np

from paynopay_contracts.errors import PaynopayError, did_you_mean
from paynopay_contracts.policy import Calendar
from paynopay_engine.layouts import Floats, Integers

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()
_DAY_SECONDS = 86_400
_TICK_SECONDS = 30  # since 1972, every zone's midnight has fallen on one
# Where the library has them under another name. Its `bank` days for Sweden include afternoons.
_BANK_HOLIDAYS = {"CA": "government", "SE": "de_facto"}
LAST_TIME = 7e9  # the year 2191, short of where the core's calendar ends


def date_of(day: int) -> date:
    """The core counts days from 1970-01-01."""
    return date.fromordinal(day + _EPOCH_ORDINAL)


def day_number(day: date) -> int:
    return day.toordinal() - _EPOCH_ORDINAL


def first_of_year(day: int) -> int:
    return day_number(date_of(day).replace(month=1, day=1))


def days_of_month(day: date) -> range:
    first = day.replace(day=1)
    return range(day_number(first), day_number((first + timedelta(31)).replace(day=1)))


class CalendarError(PaynopayError):
    def __init__(self, setting: str, message: str) -> None:
        super().__init__(message)
        self.setting = setting


def _holidays_of(name: str) -> holidays.HolidayBase:
    """The days on which payments are not cleared, which need not be the public's holidays."""
    if name == "TARGET":
        return holidays.financial_holidays("XECB")
    code, _, region = name.partition("-")
    try:
        country = holidays.country_holidays(code, subdiv=region or None)
    except NotImplementedError:
        raise CalendarError(
            "holidays", f"{name!r} is not a calendar: use TARGET, or a code such as PT or GB-SCT"
        ) from None
    if country.country == "US":
        return holidays.financial_holidays("XFED")
    if country.country == "GB" and not region:  # Bacs and cheque clearing keep England's
        region = "ENG"
    more = {_BANK_HOLIDAYS.get(str(country.country), "bank")} & {*country.supported_categories}
    return holidays.country_holidays(code, region or None, categories=[*country.categories, *more])


def zone_named(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        hint = did_you_mean(name, available_timezones())
        raise PaynopayError(f"{name!r} is not a time zone, such as Europe/Lisbon.{hint}") from None


class BusinessCalendar:
    def __init__(self, settings: Calendar) -> None:
        try:
            self.zone = zone_named(settings.time_zone)
        except PaynopayError as error:
            raise CalendarError("time_zone", str(error)) from None
        self._settings = settings
        self._closed = [set(settings.extra_days), *map(_holidays_of, sorted({*settings.holidays}))]
        self._day_of_tick = lru_cache(4096)(self._look_up)

    def __reduce__(self) -> tuple[object, ...]:
        return BusinessCalendar, (self._settings,)

    def day(self, moment: datetime) -> int:
        return moment.astimezone(self.zone).toordinal() - _EPOCH_ORDINAL

    def days(self, times: Iterable[float]) -> list[int]:
        """The same for many, in seconds since 1970. Any far out of range gets the nearest day."""
        return list(map(self._day_of_tick, map(floordiv, times, repeat(_TICK_SECONDS))))

    def days_of(self, times: Floats) -> Integers:
        """Do what `days` does for a great many, by each UTC day's offset if that is constant."""
        times = times.clip(0, LAST_TIME)
        utc_days = (times // _DAY_SECONDS).astype(np.int64)
        offsets = np.zeros((utc_days.max(initial=0) + 1, 2))
        for day in np.bincount(utc_days).nonzero()[0].tolist():
            ends = (datetime.fromtimestamp(one * _DAY_SECONDS, self.zone) for one in (day, day + 1))
            offsets[day] = [(end.utcoffset() or timedelta()).total_seconds() for end in ends]
        before, after = offsets[utc_days].T
        days: Integers = ((times + before) // _DAY_SECONDS).astype(np.int64)
        days[before != after] = self.days(times[before != after].tolist())
        return days

    def day_at(self, time: float) -> int:
        return self._day_of_tick(time // _TICK_SECONDS)

    def _look_up(self, tick: float) -> int:
        return self.day(datetime.fromtimestamp(min(max(tick * _TICK_SECONDS, 0), LAST_TIME), UTC))

    def is_business_day(self, day: date) -> bool:
        return day.weekday() < 5 and not any(day in closed for closed in self._closed)

    def add_business_days(self, day: date, count: int) -> date:
        """The `count`th business day after `day`."""
        while count:
            day += timedelta(days=1)
            count -= self.is_business_day(day)
        return day

    def end_of_day(self, moment: datetime, *, days: int = 0, business_days: int = 0) -> datetime:
        """The midnight that ends the day which is so many on from this moment's, in UTC."""
        day = moment.astimezone(self.zone).date() + timedelta(days)
        following = self.add_business_days(day, business_days) + timedelta(1)
        return datetime.combine(following, time(), self.zone).astimezone(UTC)

    def next_cut_off(self, after: datetime, cut_off: time, extra_business_days: int) -> datetime:
        """The first cut-off on a business day after this moment, moved on by more such days."""
        local = after.astimezone(self.zone)
        in_time = self.is_business_day(local.date()) and local.time() < cut_off
        day = self.add_business_days(local.date(), extra_business_days + (0 if in_time else 1))
        return datetime.combine(day, cut_off, self.zone)

"""Days in the policy's time zone, and which of them are business days."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import holidays

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.policy import Calendar

_EPOCH_ORDINAL = date(1970, 1, 1).toordinal()


def date_of(day: int) -> date:
    """The core counts days from 1970-01-01."""
    return date.fromordinal(day + _EPOCH_ORDINAL)


def day_number(day: date) -> int:
    return day.toordinal() - _EPOCH_ORDINAL


def _holidays_of(name: str) -> holidays.HolidayBase:
    if name == "TARGET":
        return holidays.financial_holidays("XECB")
    country, _, region = name.partition("-")
    try:
        return holidays.country_holidays(country, subdiv=region or None)
    except NotImplementedError:
        raise PaynopayError(
            f"{name!r} is not a known calendar: use TARGET, or a code such as PT or GB-SCT"
        ) from None


class BusinessCalendar:
    def __init__(self, settings: Calendar) -> None:
        try:
            self.zone = ZoneInfo(settings.time_zone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise PaynopayError(
                f"{settings.time_zone!r} is not a time zone: use a name such as Europe/Lisbon"
            ) from None
        self._closed = [set(settings.extra_days), *map(_holidays_of, settings.holidays)]

    def day(self, time: datetime) -> int:
        return time.astimezone(self.zone).toordinal() - _EPOCH_ORDINAL

    def is_business_day(self, day: date) -> bool:
        return day.weekday() < 5 and not any(day in closed for closed in self._closed)

    def add_business_days(self, day: date, count: int) -> date:
        """The `count`th business day after `day`."""
        while count:
            day += timedelta(days=1)
            count -= self.is_business_day(day)
        return day

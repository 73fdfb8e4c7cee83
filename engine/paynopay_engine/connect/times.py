"""An event's time, from an epoch or from text, with its offset or local to a zone."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from paynopay_contracts.spellings import end_of_day, on_bare_date
from paynopay_engine.connect.values import as_decimal, shown

EPOCH_FORMATS = ("epoch", "local_epoch")
LOCAL_EPOCH = datetime(1970, 1, 1, tzinfo=UTC).replace(tzinfo=None)

# From 1990 to 2100, no count of one unit is a count of another.
_EPOCH_SECONDS = range(631_152_000, 4_102_444_800)
_UNITS_A_SECOND = (1, 10**3, 10**6, 10**9)
_EPOCH_TEXT = re.compile(r"\d{9,}(\.\d+)?", re.ASCII)
_JAVA_ZONE = re.compile(r"(?<=[\dZ])\[[\w/+-]+\]$")
# As in ISO 20022. Python would take the offset for the time of day.
_DATE_BEFORE_OFFSET = re.compile(r"^(\d{4}-?\d\d-?\d\d)(?=[Z+-])")
_BARE_DATE = re.compile(r"\s*\d{4}-?\d\d-?\d\d(Z|[+-][\d:]+)?\s*")
_CLOCK_DIRECTIVE = re.compile("%[HIXc]")
_HOUR_SECONDS = 3_600


@dataclass(frozen=True)
class TimeReader:
    zone: ZoneInfo | None = None
    pattern: str | None = None  # for `strptime`, or one of the EPOCH_FORMATS
    of_attributes: bool = False

    def read(self, value: object, written_at: float) -> datetime:
        """In a local hour that comes twice, the message's timestamp `written_at` says which."""
        time = self.as_given(value)
        if not (zone := time.tzinfo or self.zone):
            raise ValueError(f"{time} has no offset: give the source a `time_zone`")
        if self._is_bare_date(value):
            return self._on_day(time.replace(tzinfo=zone), written_at)
        if time.tzinfo:
            return time
        first, second = (time.replace(tzinfo=self.zone, fold=fold) for fold in (0, 1))
        later = first.timestamp() < second.timestamp() <= written_at + 60
        return second if later and written_at < second.timestamp() + _HOUR_SECONDS else first

    def as_given(self, value: object) -> datetime:
        """Give the time, with no zone if it has no offset."""
        if isinstance(value, datetime):
            return value
        if self.pattern and self.pattern not in EPOCH_FORMATS:
            return datetime.strptime(str(value).strip(), self.pattern)  # noqa: DTZ007
        if isinstance(value, str) and value[10:11] == "T" and value[-1].isalnum():
            text = value  # the usual form, which needs none of the work below
        elif not isinstance(value, str) or _EPOCH_TEXT.fullmatch(value):
            time = _from_epoch(value)
            return time if self.pattern == "local_epoch" else time.replace(tzinfo=UTC)
        else:
            text = _DATE_BEFORE_OFFSET.sub(r"\1T00:00", _JAVA_ZONE.sub("", value.strip()))
        try:
            return datetime.fromisoformat(text)
        except ValueError:
            raise ValueError(
                f"{shown(value)} is not a time like 2026-01-31T09:00:00Z: give the source a"
                " `time_format`"
            ) from None

    def _on_day(self, start: datetime, written_at: float) -> datetime:
        assert start.tzinfo
        if 0 < written_at < start.timestamp():  # tomorrow's noon may be too far ahead to be taken
            return start
        if not self.of_attributes:
            return on_bare_date(start.date(), start.tzinfo)
        # What has reached Kafka is known to hold, so today's block does not wait for tonight.
        end = end_of_day(start.date(), start.tzinfo)
        return min(datetime.fromtimestamp(written_at, start.tzinfo), end) if written_at > 0 else end

    def _is_bare_date(self, value: object) -> bool:
        if self.pattern and self.pattern not in EPOCH_FORMATS:
            return not _CLOCK_DIRECTIVE.search(self.pattern)
        return isinstance(value, str) and len(value) < 20 and bool(_BARE_DATE.fullmatch(value))


def _from_epoch(value: object) -> datetime:
    if type(value) in (int, float, str):
        count = value if isinstance(value, int) else as_decimal(value)
        for units in _UNITS_A_SECOND:
            if _EPOCH_SECONDS.start * units <= count < _EPOCH_SECONDS.stop * units:
                return LOCAL_EPOCH + timedelta(microseconds=int(count * 10**6 // units))
    raise ValueError(
        f"{shown(value)} is not an epoch from 1990 to 2099, in seconds or their thousandths,"
        " millionths or billionths. For digits like 20260131, give the source a `time_format`"
    )

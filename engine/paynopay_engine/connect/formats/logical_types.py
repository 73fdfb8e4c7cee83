"""Times and decimals that a schema names: those of Kafka Connect and Debezium, and of Avro."""

from collections.abc import Callable, Iterable, Mapping
from datetime import date, datetime, timedelta
from functools import partial
from typing import Any

from paynopay_engine.connect.times import LOCAL_EPOCH
from paynopay_engine.connect.values import as_decimal, as_number, unscaled

Conversion = Callable[[Any], object]

CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
_CONNECT_TIMESTAMP = "org.apache.kafka.connect.data.Timestamp"


def _local(units_a_second: int, count: int | datetime) -> str:
    """A database's time with no zone is sent as if it were in UTC, which it seldom is."""
    if isinstance(count, datetime):
        return count.replace(tzinfo=None).isoformat()
    return (LOCAL_EPOCH + timedelta(microseconds=count * 10**6 // units_a_second)).isoformat()


def _day(days: int | date) -> str:
    return (days if isinstance(days, date) else LOCAL_EPOCH.date() + timedelta(days)).isoformat()


NAMED: dict[str, Conversion] = {
    "io.debezium.data.VariableScaleDecimal": lambda parts: as_number(as_decimal(parts)),
    "io.debezium.time.Date": _day,
    "io.debezium.time.Timestamp": partial(_local, 10**3),
    "io.debezium.time.MicroTimestamp": partial(_local, 10**6),
    "io.debezium.time.NanoTimestamp": partial(_local, 10**9),
    "org.apache.kafka.connect.data.Date": _day,
    _CONNECT_TIMESTAMP: lambda count: f"{_local(10**3, count)}Z",
    "local-timestamp-nanos": partial(_local, 10**9),
}


def named_types(members: Iterable[str]) -> Mapping[str, Conversion]:
    """Give those of a record with these members. Debezium uses Connect's instant for local time."""
    if {"op", "source", "after"} <= {*members}:
        return NAMED | {_CONNECT_TIMESTAMP: partial(_local, 10**3)}
    return NAMED


def scaled(scale: int, value: object) -> object:
    """Connect writes a decimal in Base64, unless it is told to write a number."""
    return as_number(unscaled(value, scale)) if isinstance(value, str) else value


def of_record(members: Mapping[str, Conversion | None]) -> Conversion | None:
    """Give what converts these members of a record in place, or None if none needs it."""
    needed = {name: convert for name, convert in members.items() if convert}
    return partial(_convert_members, needed) if needed else None


def of_list(convert: Conversion | None) -> Conversion | None:
    if not convert:
        return None
    return lambda items: [None if item is None else convert(item) for item in items]


def _convert_members(members: Mapping[str, Conversion], record: dict[str, Any]) -> object:
    for name, convert in members.items():
        if (value := record.get(name)) is not None:
            try:
                record[name] = convert(value)
            except OverflowError:  # PostgreSQL's `infinity`, in a column that may never be read
                record[name] = "infinity"
    return record

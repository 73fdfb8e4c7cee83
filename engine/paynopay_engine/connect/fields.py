"""An event's fields: which a source may give, and how each is read from an expression's value."""

from collections.abc import Callable, Mapping
from typing import Any, get_args

from msgspec.structs import fields

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import BankEvent, encode_event, parse_event
from paynopay_contracts.money import to_minor
from paynopay_engine.connect.expressions import Expression
from paynopay_engine.connect.shortcuts import Evaluate, Scope
from paynopay_engine.connect.times import TimeReader
from paynopay_engine.connect.values import as_decimal, as_whole, shown
from paynopay_engine.features.attributes import as_flag

IN_MAJOR_UNITS = {
    "amount": "amount_minor",
    "available": "available_minor",
    "held": "held_minor",
    "linked": "linked_minor",
    "incoming": "incoming_minor",
}
MONEY = {*IN_MAJOR_UNITS, *IN_MAJOR_UNITS.values()}
TIMES = ("time", "decide_by")

_NOT_THE_BANKS = ("format_version", "synthetic", "floor_minor", "time_zone")
# For each type of event: its fields, and whether each is required.
FIELDS: dict[str, dict[str, bool]] = {
    kind.__struct_config__.tag: {
        field.name: field.required for field in fields(kind) if field.name not in _NOT_THE_BANKS
    }
    for kind in get_args(BankEvent)
}

Attributes = Mapping[str, Expression]


def _text(value: object) -> str:
    if type(value) not in (str, int):
        raise ValueError(f"{shown(value)} is neither text nor a whole number")
    return str(value)


def _flag(value: Any) -> bool:
    if (flag := as_flag(value) if isinstance(value, int | float | str) else None) is None:
        raise ValueError(f"{shown(value)} is neither true nor false")
    return flag


_READERS: dict[str, Callable[[Any], object] | None] = {
    **dict.fromkeys(TIMES),  # each source has a reader of its own for these
    **dict.fromkeys(IN_MAJOR_UNITS, as_decimal),
    **dict.fromkeys(
        (*IN_MAJOR_UNITS.values(), "presentment", "increment", "balance_seq"), as_whole
    ),
    **dict.fromkeys(("force_pay", "no_review", "dry_run", "hold", "final"), _flag),
    "attributes": lambda changes: changes,
    "currency": lambda value: _text(value).strip().upper(),
}


class EventBuilder:
    def __init__(
        self, kind: str, given: Mapping[str, Expression | Attributes], times: TimeReader
    ) -> None:
        self._kind, self._times = kind, times
        self._fields = [
            (name, _evaluator(how), _READERS.get(name, _text)) for name, how in given.items()
        ]
        self._in_major_units = [pair for pair in IN_MAJOR_UNITS.items() if pair[0] in given]

    def build(self, scope: Scope, written_at: float) -> tuple[BankEvent, bytes]:
        """Make the event, and judge its bytes as a worker will. A null leaves its field out."""
        values: dict[str, Any] = {"type": self._kind}
        try:
            for name, evaluate, read in self._fields:
                if (value := evaluate(scope)) is None:
                    if _is_required(self._kind, name):
                        raise ValueError("it is null")
                elif read is _text and type(value) is str:  # as most are
                    values[name] = value
                else:
                    values[name] = read(value) if read else self._times.read(value, written_at)
        except (ValueError, ArithmeticError) as error:
            raise ValueError(f"{name}: {error}") from None
        for major, minor in self._in_major_units:
            try:
                if major in values:
                    values[minor] = to_minor(values.pop(major), values["currency"])
            except PaynopayError as error:
                raise ValueError(f"{major}: {error}") from None
        if self._kind == "debit_request" and values["amount_minor"] < 0:
            raise ValueError("amount: a request's is above 0. Write -value.amount to turn its sign")
        data = encode_event(values)
        event: Any = parse_event(data)
        return event, data


def _is_required(kind: str, name: str) -> bool:
    return FIELDS[kind][IN_MAJOR_UNITS.get(name, name)]


def _evaluator(how: Expression | Attributes) -> Evaluate:
    if isinstance(how, Expression):
        return how.evaluate
    return lambda scope: {name: one.evaluate(scope) for name, one in how.items()}

"""The sources file: which of the bank's topics to read, and how their messages become events."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, AwareDatetime, Field, PlainValidator

from paynopay_contracts.errors import PaynopayError, did_you_mean
from paynopay_contracts.policy_types import Table
from paynopay_engine.connect.expressions import Expression
from paynopay_engine.connect.fields import FIELDS, IN_MAJOR_UNITS, MONEY
from paynopay_engine.connect.times import EPOCH_FORMATS
from paynopay_engine.diagnostics.mistakes import Mistake, Place
from paynopay_engine.diagnostics.toml import DocumentError, parsed, read_text, validated
from paynopay_engine.policy.calendar import zone_named

Format = Literal["json", "avro", "protobuf", "json-schema"]
KeyFormat = Literal["text", Format]
Change = Literal["snapshot", "insert", "update", "rekey", "delete"]

MOVING_TIME = r"(?i)(?<![.\w])change\b|updat|modif|changed|__(source_)?ts_[mun]s"

_OF_THE_TOPIC = ("format", "keys_as", "debezium")


def _expression(source: object, *, money: bool = False) -> Expression:
    if not isinstance(source, str):
        raise ValueError('it must be CEL in quotes, like "value.id" or "1"')
    try:
        return Expression(source, money=money)
    except PaynopayError as error:
        raise ValueError(str(error)) from None


def _condition(source: object) -> Expression:
    if not (expression := _expression(source)).may_be_flag:
        raise ValueError("it must give true or false, like `value.kind == 'DD'`")
    return expression


def _topic(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name):
        raise ValueError(
            "use one topic's name, of plain letters, digits, dots, dashes and underscores"
        )
    return name


def _zone(name: object) -> ZoneInfo:
    try:
        return zone_named(str(name))
    except PaynopayError as error:
        raise ValueError(str(error)) from None


def _time_format(pattern: str) -> str:
    if pattern not in EPOCH_FORMATS and "%" not in pattern:
        raise ValueError('use "epoch", "local_epoch", or a pattern like "%d/%m/%Y %H:%M"')
    if "%Z" in pattern:
        raise ValueError("%Z sets no zone: write %z, or the zone's letters with a `time_zone`")
    return pattern


def _compiled(kind: str, given: dict[str, Any]) -> tuple[dict[str, Any], list[Mistake]]:
    """Give the fields as expressions, and every mistake among them."""
    mistakes: list[Mistake] = list(_misnamed(kind, given))

    def compiled(place: Place, source: object) -> Expression | None:
        try:
            return _expression(source, money=place[0] in MONEY)
        except ValueError as error:
            mistakes.append((place, str(error)))
            return None

    fields = {
        name: {key: compiled((name, key), one) for key, one in source.items()}
        if name == "attributes" and isinstance(source, dict)
        else compiled((name,), source)
        for name, source in given.items()
    }
    return fields, mistakes


def _misnamed(kind: str, given: dict[str, Any]) -> Iterator[Mistake]:
    known = FIELDS[kind]
    names = [*known, *(major for major, minor in IN_MAJOR_UNITS.items() if minor in known)]
    for name in given.keys() - names:
        hint = did_you_mean(name, names) or f" It has: {', '.join(names)}."
        if name in Source.model_fields:
            hint = " Move it above [source.fields]."
        yield (name,), f"an event of type {kind} has no such field.{hint}"
    for major, minor in IN_MAJOR_UNITS.items():
        if major in given and minor in given:
            yield (minor,), f"give {major} or {minor}, and not both"
    have = {IN_MAJOR_UNITS.get(name, name) for name in given}
    if missing := [name for name, required in known.items() if required and name not in have]:
        either = {minor: f"{major} (or {minor})" for major, minor in IN_MAJOR_UNITS.items()}
        yield (), f"an event of type {kind} needs {', '.join(either.get(n, n) for n in missing)}"


class Source(Table):
    topic: Annotated[str, AfterValidator(_topic)]
    format: Format = "json"
    key_format: KeyFormat | None = None
    debezium: bool = False
    changes: list[Change] = Field(["snapshot", "insert", "update"], min_length=1)
    type: Literal["debit_request", "posting", "item_closed", "hold_released", "account"]
    when: Annotated[Expression | None, PlainValidator(_condition)] = None
    time_zone: Annotated[ZoneInfo | None, PlainValidator(_zone)] = None
    time_format: Annotated[str, AfterValidator(_time_format)] | None = None
    not_null: list[str] = Field([])
    fields: dict[str, Any]  # `parse_sources` makes each an Expression, or Attributes

    @property
    def keys_as(self) -> KeyFormat:
        return self.key_format or (self.format if self.debezium else "text")

    @property
    def expressions(self) -> dict[str, Expression]:
        """Each by its name in the file, like `when`, `amount` or `attributes.segment`."""
        named = {"when": self.when}
        for name, how in self.fields.items():
            lines = (
                {f".{key}": line for key, line in how.items()} if type(how) is dict else {"": how}
            )
            named |= {name + key: line for key, line in lines.items()}
        return {name: expression for name, expression in named.items() if expression}

    @property
    def variables(self) -> set[str]:
        """Those that its expressions read."""
        return {name for one in self.expressions.values() for name in one.variables}

    @property
    def may_apply_twice(self) -> bool:
        """Say whether an update to an old row would give an event with a new time."""
        code = time.source if (time := self.fields.get("time")) else ""
        by_default = "changes" not in self.model_fields_set
        return by_default and self.type != "account" and bool(re.search(MOVING_TIME, code))


class Sources(Table):
    format_version: Literal[1] = 1
    idle_seconds: Annotated[float, Field(ge=0, le=3_600)] = 2
    max_wait_seconds: Annotated[float, Field(ge=0, le=3_600)] = 10
    co_partitioned: bool = False
    decide_from: AwareDatetime | None = None
    source: Annotated[list[Source], Field(min_length=1)]

    @property
    def topics(self) -> list[str]:
        return sorted({source.topic for source in self.source})


def load_sources(path: Path) -> Sources:
    return parse_sources(read_text(path), path)


def parse_sources(text: str, path: str | Path) -> Sources:
    with parsed(text, path) as document:
        sources, mistakes = validated(Sources, document), list[Mistake]()
        for number, source in enumerate(sources.source):
            fields, found = _compiled(source.type, source.fields)
            source.fields.update(fields)
            mistakes += ((("source", number, "fields", *place), words) for place, words in found)
        if mistakes := [*mistakes, *_inconsistent(sources.source)]:
            raise DocumentError(*mistakes)
        return sources


def _inconsistent(sources: list[Source]) -> Iterator[Mistake]:
    firsts: dict[str, Source] = {}
    for number, source in enumerate(sources):
        first, place = firsts.setdefault(source.topic, source), ("source", number)
        if any(getattr(first, key) != getattr(source, key) for key in _OF_THE_TOPIC):
            yield place, f"the sources of {source.topic} differ in format, key_format or debezium"
        if not source.debezium and "changes" in source.model_fields_set:
            yield (*place, "changes"), "it needs debezium = true"
        if source.debezium and source.may_apply_twice:
            yield (
                (*place, "fields", "time"),
                "it moves when the row is updated, so an old row would be applied again as new."
                " Use the time of booking, or name the source's `changes`",
            )
        if not source.debezium and "change" in source.variables:
            yield place, "`change` is a name only with debezium = true"

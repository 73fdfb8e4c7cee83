"""Drafts a source from a topic's messages. Whatever they leave open is left for a person to say."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.connect.debezium import Change, read_change
from paynopay_engine.connect.fields import FIELDS
from paynopay_engine.connect.formats import Formats
from paynopay_engine.connect.formats.decoded import FLATTENING_MARKS, NO_SCHEMA, Described
from paynopay_engine.connect.formats.json import FRAME_BYTES, frame_of
from paynopay_engine.connect.guesses import AMOUNT, Guesses, Member, setting
from paynopay_engine.connect.sources import Format
from paynopay_engine.connect.unavailable import unavailable_columns
from paynopay_engine.servers.source_messages import SourceMessage

_KINDS = {
    "debit_request": r"clearing|request|debit|present|payment|cheque|item",
    "posting": r"posting|ledger|entr(y|ies)|booking|journal|transaction|movement",
    "item_closed": r"return|clos|cancel",
    "account": r"account|customer",
}
_REGISTRY_FORMATS: dict[str | None, Format] = {"PROTOBUF": "protobuf", "JSON": "json-schema"}


class _Sample(NamedTuple):
    format: Format
    rows: list[dict[str, object]]
    debezium: bool
    described: Described


def suggest(topic: str, messages: Sequence[SourceMessage], formats: Formats) -> str:
    """Give a sources file. The only value that it quotes is a mark of debit."""
    if not (messages := [message for message in messages if message.value is not None]):
        raise PaynopayError(f"{topic} has no messages to draft a source from")
    name, rows, debezium, described = _read(topic, messages, formats)
    members = _members(rows)
    kind = _kind(topic, members)
    fields = Guesses(kind, members, described._replace(by_debezium=debezium))
    head = {"topic": topic, "format": name, **({"debezium": True} if debezium else {})}
    lines = [
        f"# Drafted from {len(rows):,} messages, by the names of their fields. Read every line,",
        "# settle any that begins with a #, and try it with `paynopay connect FILE --check`.",
        "[[source]]",
        *(setting(key, value) for key, value in head.items()),
        f"{setting('type', kind)}  # of {', '.join(FIELDS)}",
        *fields.settings,
        "",
        "[source.fields]",
        *fields.lines,
    ]
    text = "\n".join(lines)
    rest = [
        f"#   {one.path()}" for one in members if one not in fields.used and one.path() not in text
    ]
    return "\n".join([*lines, *(["", "# The messages also have:", *rest] if rest else []), ""])


def _read(topic: str, messages: Sequence[SourceMessage], formats: Formats) -> _Sample:
    subject = f"{topic}-value"
    framed = [data for one in messages if (data := one.framed("value"))[:1] in FRAME_BYTES]
    name: Format = "json"
    if 2 * len(framed) > len(messages):
        try:
            schema = formats.registry().schema_of(frame_of(framed[-1]), subject)
        except ValueError as error:
            raise PaynopayError(f"the last message of {topic} cannot be read: {error}") from None
        name = _REGISTRY_FORMATS.get(schema.kind, "avro")
    read, described, cause = formats.reader(name, subject), NO_SCHEMA, "they are not records"
    values, changes = list[object](), list[Change]()
    for message in messages:
        try:
            value, change, described = read_change(message, read, False)
        except ValueError as error:
            cause = str(error)
            continue
        values.append(value)
        changes += [change] if change else []
    debezium = 2 * len(changes) > len(values)
    if debezium:  # a deleted row may have only its key
        values = [change.row for change in changes if change.kind != "delete"]
    if not (rows := [_available(row) for row in values if isinstance(row, dict)]):
        raise PaynopayError(f"the last messages of {topic} cannot be read as {name}: {cause}")
    return _Sample(name, rows, debezium, described)


def _available(row: dict[str, object]) -> dict[str, object]:
    """Give a row without the marks of flattening, and with nulls for Debezium's placeholders."""
    known = row | dict.fromkeys(unavailable_columns(row))
    return {column: value for column, value in known.items() if column not in FLATTENING_MARKS}


def _members(rows: list[dict[str, object]]) -> list[Member]:
    found = defaultdict[tuple[str, ...], list[object]](list)
    for row in rows:
        for steps, value in _leaves((), row):
            found[steps].append(value)
    return [
        Member(steps, [one for one in values if one is not None], len(values) == len(rows))
        for steps, values in found.items()
    ]


def _leaves(steps: tuple[str, ...], value: object) -> Iterator[tuple[tuple[str, ...], object]]:
    if not isinstance(value, dict) or value.keys() == {"scale", "value"} or len(steps) > 8:
        yield steps, value
        return
    for name, member in value.items():
        yield from _leaves((*steps, str(name)), member)


def _kind(topic: str, members: list[Member]) -> str:
    has_amount = any(re.search(AMOUNT, one.words) for one in members)
    fitting = [kind for kind in _KINDS if has_amount == ("amount_minor" in FIELDS[kind])]
    names = topic.lower(), topic.lower().rpartition(".")[2]
    votes = Counter(kind for kind in fitting for name in names if re.search(_KINDS[kind], name))
    return votes.most_common(1)[0][0] if votes else ("debit_request" if has_amount else "account")

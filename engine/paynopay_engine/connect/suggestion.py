"""Drafts a source from a topic's messages. Whatever they leave open is left for a person to say."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import tomlkit

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import EXPONENTS
from paynopay_engine.connect.debezium import change_of
from paynopay_engine.connect.fields import FIELDS, IN_MAJOR_UNITS
from paynopay_engine.connect.formats import Formats
from paynopay_engine.connect.formats.json import FRAME_BYTES
from paynopay_engine.connect.sources import Format
from paynopay_engine.connect.times import TimeReader
from paynopay_engine.connect.values import as_decimal
from paynopay_engine.stream.source_messages import SourceMessage

# For each field, the words of a path that suggest it. The earlier a pattern, the better.
_ACCOUNT = r"\b(account|acct|acc|iban)( (id|no|number|nr|ref))?$"
_NAMES = {
    "account_id": (rf"\b(debtor|dbtr|payer)\b.*({_ACCOUNT})", _ACCOUNT),
    "time": (r"\b(received|booked|booking|posted|posting|event)\b", r"\b(time|timestamp|ts)\b", ""),
    "item_id": (r"\b(item|payment|instruction|end to end)( (id|ref))?$",),
    "posting_id": (r"\b(posting|entry|transaction|txn|tx) (id|ref|no)$", r"^id$"),
    "amount": (r"\b(amount|amt)\b",),
    "available": (r"\bavail(able)?\b", r"\b(balance|bal)\b(?! seq)"),
    "currency": (r"\b(currency|ccy|cur)\b", ""),
    "item_type": (r"\bitem type$", r"\b(scheme|kind|type)$"),
    "presentment": (r"\bpresentment$",),
    "balance_seq": (r"\bbalance seq$",),
    "category": (r"\bcategory$",),
    "outcome": (r"\boutcome$",),
}
_OWN_ID = (r"^(id|ref|reference)$", r"\b(transaction|txn|tx) id$")
_OTHER_PARTY = r"\b(creditor|cdtr|payee|counterparty|beneficiary)\b"
_KINDS = {
    "debit_request": r"clearing|request|debit|present|payment|cheque|item",
    "posting": r"posting|ledger|entr(y|ies)|booking|journal|transaction|movement",
    "item_closed": r"return|clos|cancel",
    "account": r"account|customer",
}
_DEBIT_MARKS = ({"D", "C"}, {"DR", "CR"}, {"DBIT", "CRDT"}, {"DEBIT", "CREDIT"})
_RESERVED = {"in", "as", "if", "for", "true", "false", "null", "var", "let", "loop", "return"}
_REGISTRY_FORMATS: dict[str | None, Format] = {"PROTOBUF": "protobuf", "JSON": "json-schema"}


@dataclass
class _Member:
    """One path into the messages, with the values found there."""

    steps: tuple[str, ...]
    values: list[object] = field(default_factory=list)
    always: bool = True

    @property
    def words(self) -> str:
        spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", " ".join(self.steps))
        return " ".join(re.findall(r"[a-z0-9]+", spaced.lower()))

    def path(self, *, optional: bool = False) -> str:
        mark = "?" if optional and not self.always else ""
        return "value" + "".join(
            f".{mark}{step}"
            if step.isascii() and step.isidentifier() and step not in _RESERVED
            else f"[{mark}{json.dumps(step)}]"
            for step in self.steps
        )


def suggest(topic: str, messages: Sequence[SourceMessage], formats: Formats) -> str:
    """Give a sources file. It quotes no value but codes, so no customer's data gets into it."""
    contents = [message.framed("value") for message in messages if message.value is not None]
    if not contents:
        raise PaynopayError(f"{topic} has no messages to draft a source from")
    name, rows, debezium, typed = _read(topic, contents, formats)
    members = _members(rows)
    kind = _kind(topic, members)
    fields = _Fields(kind, members, sure_of_epochs=typed or not debezium)
    head = {"topic": topic, "format": name, **({"debezium": True} if debezium else {})}
    unused = (f"#   {one.path()}" for one in members if one not in fields.used)
    lines = [
        f"# Drafted from {len(rows):,} messages, by the names of their fields. Read every line,",
        "# settle any that begins with a #, and try it with `paynopay connect FILE --check`.",
        "[[source]]",
        *(_setting(key, value) for key, value in head.items()),
        f"{_setting('type', kind)}  # of {', '.join(FIELDS)}",
        *fields.settings,
        "",
        "[source.fields]",
        *fields.lines,
    ]
    rest = list(unused)
    return "\n".join([*lines, *(["", "# The messages also have:", *rest] if rest else []), ""])


def _read(
    topic: str, contents: list[bytes], formats: Formats
) -> tuple[Format, list[dict[str, object]], bool, bool]:
    """Give the format, the records or rows, whether they are Debezium's, and whether typed."""
    framed = [data for data in contents if data[:1] in FRAME_BYTES]
    name: Format = "json"
    if 2 * len(framed) > len(contents):
        name = _REGISTRY_FORMATS.get(formats.registry().schema_of(framed[-1]).schema_type, "avro")
    read, values, typed, cause = formats.reader(name), [], False, "they are not records"
    for data in contents:
        try:
            value, typed = read(data)
            values.append(value)
        except ValueError as error:
            cause = str(error)
    changed = []
    for value in values:
        with suppress(ValueError):
            change, row = change_of(value, ())
            changed.append(None if change == "delete" else row)  # that may have only its key
    debezium = 2 * len(changed) > len(values)
    if not (rows := [row for row in (changed if debezium else values) if isinstance(row, dict)]):
        raise PaynopayError(f"the last messages of {topic} cannot be read as {name}: {cause}")
    return name, rows, debezium, typed


def _members(rows: list[dict[str, object]]) -> list[_Member]:
    found = defaultdict[tuple[str, ...], list[object]](list)
    for row in rows:
        for steps, value in _leaves((), row):
            found[steps].append(value)
    return [
        _Member(steps, [one for one in values if one is not None], len(values) == len(rows))
        for steps, values in found.items()
    ]


def _leaves(steps: tuple[str, ...], value: object) -> Iterator[tuple[tuple[str, ...], object]]:
    if not isinstance(value, dict) or value.keys() == {"scale", "value"} or len(steps) > 8:
        yield steps, value
        return
    for name, member in value.items():
        yield from _leaves((*steps, str(name)), member)


def _kind(topic: str, members: list[_Member]) -> str:
    has_amount = any(re.search(_NAMES["amount"][0], one.words) for one in members)
    fitting = [kind for kind in _KINDS if has_amount == ("amount_minor" in FIELDS[kind])]
    votes = Counter(
        kind for kind in fitting for part in (topic, topic.rpartition(".")[2])
        if re.search(_KINDS[kind], part.lower())
    )  # fmt: skip
    return votes.most_common(1)[0][0] if votes else ("debit_request" if has_amount else "account")


def _setting(key: str, value: object) -> str:
    return tomlkit.dumps({key: value}).rstrip("\n")


class _Fields:
    """The lines of [source.fields], and any of the source itself that they call for."""

    def __init__(self, kind: str, members: list[_Member], *, sure_of_epochs: bool) -> None:
        self._kind, self._members, self._sure_of_epochs = kind, members, sure_of_epochs
        self.used: list[_Member] = []
        self.lines: list[str] = []
        self.settings: list[str] = []
        in_major_units = {minor: major for major, minor in IN_MAJOR_UNITS.items()}
        for own_name, required in FIELDS[kind].items():
            name = in_major_units.get(own_name, own_name)
            if member := self._best(name, required):
                self.used.append(member)
                self._add(name, member, member.path(optional=not required))
            elif name == "attributes" and required:
                self.lines.append('# attributes.segment = "value.…"  # a line for each')
            elif required:
                example = {"currency": "'EUR'", "item_type": "'direct_debit'"}.get(name, "value.…")
                self.lines.append(f'# {name} = "{example}"  # needed, and not found')

    def _best(self, name: str, required: bool) -> _Member | None:
        patterns = (*_NAMES.get(name, ()), *(_OWN_ID if name == "item_id" and required else ()))
        fitting = [
            one
            for one in self._members
            if one not in self.used
            and not re.search(_OTHER_PARTY, one.words)
            and (one.values or not required)
            and all(_fits(name, value) for value in one.values)
        ]
        found = (one for pattern in patterns for one in fitting if re.search(pattern, one.words))
        return next((one for one in found if one.values or name != "currency"), None)

    def _add(self, name: str, member: _Member, path: str) -> None:
        if name in IN_MAJOR_UNITS:
            self._add_money(name, member, path)
            return
        if any(isinstance(value, str) and value != value.strip() for value in member.values):
            path += ".trim()" if "?" not in path and name != "currency" else ""
        self.lines.append(_setting(name, path))
        if name == "item_type" and len({*member.values}) > 1:
            self.settings.append(f"# {_setting('when', path + ' in […]')}  # unless all are debits")
        if name != "time":
            return
        if any(isinstance(value, int) for value in member.values) and not self._sure_of_epochs:
            self.settings.append('# time_format = "epoch"  # needed: or "local_epoch", with a zone')
        if not all(TimeReader().as_given(value).tzinfo for value in member.values):
            self.settings.append(
                '# time_zone = "Europe/Lisbon"  # needed: the times have no offset'
            )

    def _add_money(self, name: str, member: _Member, path: str) -> None:
        if not all(_is_number(value) for value in member.values):
            self.lines.append(f"# {_setting(name, f'decimal({path}, 2)')}  # if Base64, of scale 2")
            return
        signs = {as_decimal(value) < 0 for value in member.values}
        note = ""
        if name == "amount" and self._kind == "debit_request" and signs == {True}:
            path = f"-{path}"
        elif name == "amount" and self._kind == "posting" and signs == {False}:
            path, note = self._signed(path)
        if re.search(r"\b(minor|cents?|pence)\b", member.words):
            self.lines.append(_setting(IN_MAJOR_UNITS[name], path) + note)
        elif member.values and all(_is_whole(value) for value in member.values):
            self.lines.append(f"# {_setting(name, path)}  # one of these: if 1050 is 1,050.00")
            self.lines.append(f"# {_setting(IN_MAJOR_UNITS[name], path)}  # or if it is 10.50")
        else:
            self.lines.append(_setting(name, path) + note)

    def _signed(self, path: str) -> tuple[str, str]:
        for member in self._members:
            marks = {value for value in member.values if isinstance(value, str)}
            debits = [mark for mark in marks if mark.upper().startswith("D")]
            if len(debits) == 1 and any(
                {m.upper() for m in marks} <= pair for pair in _DEBIT_MARKS
            ):
                self.used.append(member)
                return f"{member.path()} == '{debits[0]}' ? -{path} : {path}", ""
        return path, "  # a debit must be negative, and none of these is"


def _fits(name: str, value: object) -> bool:
    if name == "time":
        with suppress(ValueError):
            return bool(TimeReader().as_given(value))
        return False
    if name in IN_MAJOR_UNITS:
        return _is_number(value) or (isinstance(value, str) and len(value) % 4 == 0 < len(value))
    if name == "currency":
        return isinstance(value, str) and value.strip().upper() in EXPONENTS
    return type(value) in (str, int)


def _is_number(value: object) -> bool:
    with suppress(ValueError):
        return as_decimal(value).is_finite()
    return False


def _is_whole(value: object) -> bool:
    return isinstance(value, int) or (isinstance(value, str) and "." not in value)

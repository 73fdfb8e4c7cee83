"""Protobuf, read by message classes that are compiled from the registry's schemas."""

import subprocess
import sys
from datetime import date
from decimal import Decimal
from functools import lru_cache, partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from paynopay_engine.connect.formats.json import Decoded, frame_of
from paynopay_engine.connect.formats.logical_types import NAMED, Conversion
from paynopay_engine.connect.formats.registry import Registry, reading, schema_id_of
from paynopay_engine.connect.values import plain, unscaled

_MAIN = "message.proto"
# Schemas may import these, which no registry serves.
_WELL_KNOWN_FILES = {
    "google.protobuf": "any descriptor duration empty field_mask struct timestamp wrappers",
    "google.type": "date datetime decimal money timeofday",
    "confluent_kafka.schema_registry.confluent": "meta type.decimal",
}
_WELL_KNOWN: dict[str, Conversion] = {
    "google.protobuf.Timestamp": lambda time: time.ToJsonString(),
    "google.type.Date": lambda day: date(day.year, day.month, day.day) if day.day else None,
    "google.type.Decimal": lambda number: number.value,
    "google.type.Money": lambda money: {
        "currency_code": money.currency_code,
        "amount": (money.units + Decimal(money.nanos).scaleb(-9)),
    },
    "confluent.type.Decimal": lambda number: unscaled(number.value, number.scale),
}


class ProtobufReader:
    def __init__(self, registry: Registry) -> None:
        self._file = lru_cache(1_000)(partial(_file_for, registry))
        self._deserialiser = lru_cache(1_000)(self._new_deserialiser)

    def read(self, data: bytes) -> Decoded:
        with reading("Protobuf"):
            frame = frame_of(data)
            indexes = schema_id_of(data, "PROTOBUF").message_indexes or ()
            message = self._deserialiser(frame, *indexes)(data)
            return plain(_members(message)), True

    def _new_deserialiser(self, frame: bytes, first: int, *nested: int) -> Any:
        if isinstance(file := self._file(frame), str):
            raise ValueError(file)
        kind = list(file.message_types_by_name.values())[first]
        for index in nested:
            kind = kind.nested_types[index]
        return ProtobufDeserializer(message_factory.GetMessageClass(kind))


def _file_for(registry: Registry, frame: bytes) -> Any:
    """Give a schema's descriptor, or why it has none, so that no schema is compiled twice."""
    schema = registry.schema_of(frame)
    if schema.schema_type not in (None, "PROTOBUF"):
        return f"its schema is {schema.schema_type}, not Protobuf: change its `format`"
    files: dict[str, FileDescriptorProto] = {}
    for package, names in _WELL_KNOWN_FILES.items():
        for name in names.split():
            _copy(import_module(f"{package}.{name}_pb2").DESCRIPTOR, files)
    try:
        _compile(registry, _MAIN, schema, files)
    except subprocess.CalledProcessError as error:
        return f"its schema does not compile: {error.stderr.strip()}"
    pool = descriptor_pool.DescriptorPool()
    for file in files.values():
        pool.Add(file)
    return pool.FindFileByName(_MAIN)


def _copy(file: Any, files: dict[str, FileDescriptorProto]) -> None:
    for needed in file.dependencies:
        _copy(needed, files)
    files.setdefault(file.name, FileDescriptorProto.FromString(file.serialized_pb))


def _compile(
    registry: Registry, name: str, schema: Schema, files: dict[str, FileDescriptorProto]
) -> None:
    """Add a schema to `files`, after those that it imports."""
    for imported in schema.references or ():
        if imported.name and imported.name not in files:
            found = registry.get_version(imported.subject, imported.version, deleted=True)
            _compile(registry, imported.name, found.schema, files)
    with TemporaryDirectory() as folder:
        Path(folder, _MAIN).write_text(schema.schema_str or "", encoding="utf-8")
        Path(folder, "in").write_bytes(FileDescriptorSet(file=files.values()).SerializeToString())
        options = "-I.", "--descriptor_set_in=in", "--descriptor_set_out=out", _MAIN
        protoc = sys.executable, "-m", "grpc_tools.protoc", *options
        subprocess.run(protoc, cwd=folder, check=True, capture_output=True, text=True)
        (files[name],) = FileDescriptorSet.FromString(Path(folder, "out").read_bytes()).file
    files[name].name = name


def _members(message: Any) -> object:
    """Give a message's fields by name. One that can be unset, and is, is null."""
    kind = message.DESCRIPTOR
    if convert := _WELL_KNOWN.get(kind.full_name):
        return convert(message)
    if kind.file.name == "google/protobuf/wrappers.proto":
        return message.value
    members: dict[str, object] = {}
    for field in kind.fields:
        value = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            of_values = field.message_type.fields_by_name["value"]
            members[field.name] = {key: _member(of_values, value[key]) for key in value}
        elif field.is_repeated:
            members[field.name] = [_member(field, one) for one in value]
        elif field.has_presence and not message.HasField(field.name):
            members[field.name] = None
        else:
            members[field.name] = _member(field, value)
    return members


def _member(field: Any, value: Any) -> object:
    if field.message_type:
        value = _members(value)
    elif field.enum_type and (named := field.enum_type.values_by_number.get(value)):
        return named.name
    if field.has_options and (convert := NAMED.get(_connect_name(field))):
        return convert(value)
    return value


@lru_cache(4_096)
def _connect_name(field: Any) -> str:
    """Find the type that Kafka Connect's converter notes on a field."""
    notes = (
        note for option, note in field.GetOptions().ListFields() if option.name == "field_meta"
    )
    return next((note.params.get("connect.name", "") for note in notes), "")

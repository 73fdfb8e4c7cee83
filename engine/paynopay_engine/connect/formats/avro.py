"""Avro, read by the schema that each message was written with."""

import json
from functools import lru_cache, partial
from typing import Any

from confluent_kafka.schema_registry.avro import AvroDeserializer

from paynopay_engine.connect.formats import logical_types
from paynopay_engine.connect.formats.json import FRAME_BYTES, Decoded
from paynopay_engine.connect.formats.logical_types import Conversion
from paynopay_engine.connect.formats.registry import Registry, reading
from paynopay_engine.connect.values import plain


class AvroReader:
    def __init__(self, registry: Registry) -> None:
        self._deserialise = AvroDeserializer(registry)
        self._conversion = lru_cache(1_000)(partial(_conversion_for, registry))

    def read(self, data: bytes) -> Decoded:
        with reading("Avro"):
            convert = self._conversion(data[: FRAME_BYTES.get(data[:1], 1)])
            value = self._deserialise(data)
            return plain(convert(value) if convert else value), True


def _conversion_for(registry: Registry, frame: bytes) -> Conversion | None:
    schema = registry.schema_of(frame)
    if schema.schema_type not in (None, "AVRO"):
        raise ValueError(f"its schema is {schema.schema_type}, not Avro: change its `format`")
    return _conversion(json.loads(schema.schema_str or ""), {})


def _conversion(schema: Any, named: dict[str, Conversion | None]) -> Conversion | None:
    """Find the types that the deserialiser does not know, as those of Debezium."""
    match schema:
        case str():
            return named.get(schema.rpartition(".")[2])
        case ["null", kind] | [kind, "null"]:
            return _conversion(kind, named)
        case dict():
            found = logical_types.NAMED.get(
                schema.get("connect.name") or schema.get("logicalType", "")
            )
            if schema["type"] == "array":
                return logical_types.of_list(_conversion(schema["items"], named))
            if schema["type"] == "record":
                members = {one["name"]: _conversion(one["type"], named) for one in schema["fields"]}
                found = found or logical_types.of_record(members)
                named[schema["name"].rpartition(".")[2]] = found
            return found
    return None

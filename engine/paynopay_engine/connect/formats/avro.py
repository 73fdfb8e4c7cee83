"""Avro, read by the schema that each message was written with."""

import json
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

from confluent_kafka.schema_registry.avro import AvroDeserializer

from paynopay_engine.connect.formats import logical_types
from paynopay_engine.connect.formats.json import Decoded, frame_of
from paynopay_engine.connect.formats.logical_types import Conversion
from paynopay_engine.connect.formats.registry import Registry, reading
from paynopay_engine.connect.values import plain


class AvroReader:
    def __init__(self, registry: Registry) -> None:
        self._deserialise = AvroDeserializer(registry)
        self._conversion = lru_cache(1_000)(partial(_conversion_for, registry))

    def read(self, data: bytes) -> Decoded:
        with reading("Avro"):
            convert = self._conversion(frame_of(data))
            value = self._deserialise(data)
            return plain(convert(value) if convert else value), True


def _conversion_for(registry: Registry, frame: bytes) -> Conversion | None:
    schema = registry.schema_of(frame)
    if schema.schema_type not in (None, "AVRO"):
        raise ValueError(f"its schema is {schema.schema_type}, not Avro: change its `format`")
    parsed = json.loads(schema.schema_str or "")
    members = parsed.get("fields", ()) if isinstance(parsed, dict) else ()
    return _conversion(parsed, logical_types.named_types(one["name"] for one in members), {})


def _conversion(
    schema: Any, types: Mapping[str, Conversion], records: dict[str, Conversion | None]
) -> Conversion | None:
    """Find the types that the deserialiser does not know, as those of Debezium."""
    within = partial(_conversion, types=types, records=records)
    match schema:
        case str():
            return records.get(schema.rpartition(".")[2])
        case ["null", kind] | [kind, "null"]:
            return within(kind)
        case {"type": "array", "items": kind}:
            return logical_types.of_list(within(kind))
        case dict():
            found = types.get(schema.get("connect.name") or schema.get("logicalType", ""))
            if schema["type"] == "record":
                members = {one["name"]: within(one["type"]) for one in schema["fields"]}
                found = found or logical_types.of_record(members)
                records[schema["name"].rpartition(".")[2]] = found
            return found
    return None

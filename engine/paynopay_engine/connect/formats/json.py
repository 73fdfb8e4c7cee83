"""JSON, with numbers read from their digits: plain, with Kafka Connect's schema, or framed."""

from codecs import BOM_UTF8
from collections.abc import Mapping
from functools import lru_cache, partial
from typing import Any

import msgspec

from paynopay_engine.connect.formats import logical_types
from paynopay_engine.connect.formats.logical_types import Conversion
from paynopay_engine.connect.values import from_digits

Decoded = tuple[Any, bool]  # the value, and whether a schema said what its members mean

# By the first byte: the length of a registry's frame, which holds a schema's id or its GUID.
FRAME_BYTES = {b"\0": 5, b"\1": 17}

_decode = msgspec.json.Decoder(float_hook=from_digits).decode


def read_json(data: bytes) -> Decoded:
    if data[:1] in FRAME_BYTES:
        raise ValueError("it is framed for a Schema Registry: use avro, protobuf or json-schema")
    try:
        value = _decode(data.removeprefix(BOM_UTF8))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None
    match value:
        case {"schema": {"type": str()} as schema, "payload": payload} if len(value) == 2:
            try:
                convert = _conversion_for(msgspec.json.encode(schema))
                return convert(payload) if convert and payload is not None else payload, True
            except (AttributeError, KeyError, TypeError, RecursionError):
                raise ValueError("its `payload` does not fit its `schema`") from None
    return value, False


def read_framed_json(data: bytes) -> Decoded:
    """The schema is not asked for: the producer has validated the message, and JSON needs none."""
    return read_json(data[len(frame_of(data)) :])


def frame_of(data: bytes) -> bytes:
    """Give the first bytes of a message, which name its schema."""
    if len(data) < (length := FRAME_BYTES.get(data[:1], len(data) + 1)):
        raise ValueError("it is not framed for a Schema Registry: is its format json?")
    return data[:length]


@lru_cache(256)
def _conversion_for(text: bytes) -> Conversion | None:
    schema = msgspec.json.decode(text)
    types = logical_types.named_types(one["field"] for one in schema.get("fields", ()))
    return _conversion(schema, types)


def _conversion(schema: dict[str, Any], types: Mapping[str, Conversion]) -> Conversion | None:
    name = schema.get("name", "")
    if name == logical_types.CONNECT_DECIMAL:
        return partial(logical_types.scaled, int(schema["parameters"]["scale"]))
    if name in types:
        return types[name]
    if schema["type"] == "array":
        return logical_types.of_list(_conversion(schema["items"], types))
    members = schema.get("fields", ())
    return logical_types.of_record({one["field"]: _conversion(one, types) for one in members})

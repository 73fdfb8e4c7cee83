"""Reads a message's key or value into what expressions take: JSON's kinds of value, and bytes.

A time becomes ISO 8601 text, and a decimal what `values.as_number` makes of it.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

from paynopay_engine.connect.formats.decoded import NO_SCHEMA, Decoded
from paynopay_engine.connect.formats.json import read_framed_json, read_json
from paynopay_engine.connect.sources import KeyFormat
from paynopay_engine.extras import require
from paynopay_engine.servers.connection import Connection

if TYPE_CHECKING:
    from paynopay_engine.connect.formats.registry import Registry

# Takes the bytes, and whether Debezium is known to have sent them, which their schema may not show.
# Raises ValueError for bad data, and RegistryDownError if that cannot be told yet.
Reader = Callable[[bytes, bool], Decoded]


class Formats:
    def __init__(self, connection: Connection) -> None:
        self.registry: Callable[[], Registry] = cache(partial(_registry, connection))

    def reader(self, name: KeyFormat, subject: str) -> Reader:
        """`subject` is the registry's usual name for the schemas: TOPIC-key or TOPIC-value."""
        if name == "text":
            return lambda data, _: (data.decode(), NO_SCHEMA)
        if name in ("json", "json-schema"):
            return read_json if name == "json" else read_framed_json
        registry = self.registry()
        if name == "avro":
            from paynopay_engine.connect.formats.avro import AvroReader

            return AvroReader(registry, subject).read
        from paynopay_engine.connect.formats.protobuf import ProtobufReader

        return ProtobufReader(registry, subject).read


def _registry(connection: Connection) -> "Registry":
    require("A Schema Registry", "schema-registry", "fastavro", "authlib", "grpc_tools")
    from paynopay_engine.connect.formats.registry import Registry

    return Registry(connection)

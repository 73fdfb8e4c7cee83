"""JSON Schemas of the contracts. `python -m paynopay_contracts.schemas NAME` prints one."""

import json
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec

from paynopay_contracts.answers import Answer
from paynopay_contracts.charges import Charge
from paynopay_contracts.decisions import Decision, Reject
from paynopay_contracts.events import Event
from paynopay_contracts.manifest import Manifest
from paynopay_contracts.policy import Policy
from paynopay_contracts.unmapped import UnmappedRecord


def allow_nulls(event: dict[str, Any]) -> None:
    """Let any optional field of an event's schema be null."""
    null = {"type": "null"}
    for name, field in event["properties"].items():
        if name not in event["required"] and null not in field.get("anyOf", ()):
            default = field.pop("default")
            event["properties"][name] = {"anyOf": [field, null], "default": default}


def _event_schema() -> dict[str, Any]:
    schema = msgspec.json.schema(Event)
    for kind in schema["$defs"].values():
        allow_nulls(kind)
    return schema


SCHEMAS: dict[str, Callable[[], dict[str, Any]]] = {
    "event": _event_schema,
    "decision": partial(msgspec.json.schema, Decision),
    "answer": partial(msgspec.json.schema, Answer),
    "charge": partial(msgspec.json.schema, Charge),
    "reject": partial(msgspec.json.schema, Reject),
    "unmapped": partial(msgspec.json.schema, UnmappedRecord),
    "policy": Policy.model_json_schema,
    "manifest": Manifest.model_json_schema,
}


def schema_text(name: str) -> str:
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return json.dumps(dialect | SCHEMAS[name](), indent=2) + "\n"


if __name__ == "__main__":
    sys.stdout.write(schema_text(sys.argv[1]))

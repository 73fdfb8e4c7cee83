"""The topics in tests/messages."""

import json
from pathlib import Path

import pytest

from paynopay_engine.connect.formats import Formats
from paynopay_engine.connect.suggestion import suggest
from paynopay_engine.servers.connection import Connection
from tests.engine.connect.feeds import mapper, message

MESSAGES = Path(__file__).parents[2] / "messages"


def messages_of(name):
    lines = (MESSAGES / name / "messages.jsonl").read_bytes().splitlines()
    return [message(line, topic=name) for line in lines]


@pytest.mark.parametrize("name", sorted(path.parent.name for path in MESSAGES.glob("*/*.toml")))
def test_a_topic_gives_the_events_that_are_expected_of_it(name):
    reader = mapper((MESSAGES / name / "sources.toml").read_text())
    results = list(map(reader.map, messages_of(name)))
    assert [result.unmapped for result in results if result.unmapped] == []
    events = [json.loads(data) for result in results for _, data in result.events]
    expected = json.loads((MESSAGES / name / "expected.json").read_text())["events"]
    assert len(events) == len(expected)
    for event, fields in zip(events, expected, strict=True):
        assert {name: event.get(name) for name in fields} == fields


def test_a_payload_in_a_string_is_drafted_from_its_members():
    messages = messages_of("an-outbox-payload-in-a-string")
    assert '\namount = "value.amount"' in suggest("ledger", messages, Formats(Connection.of()))

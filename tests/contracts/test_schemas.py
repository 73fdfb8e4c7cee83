import json
import tomllib
from pathlib import Path

import jsonschema
import pytest
from msgspec import to_builtins

from paynopay_contracts.answers import answer_of
from paynopay_contracts.decisions import encode_output
from paynopay_contracts.schemas import SCHEMAS, schema_text
from tests.bank import CHEQUES_WAIT, SCENARIOS, logistic_model, posting, request, run, untidy_events

PUBLISHED = Path(__file__).parents[2] / "docs" / "schemas"


def validator(name):
    return jsonschema.Draft202012Validator(json.loads(schema_text(name)))


@pytest.mark.parametrize("name", SCHEMAS)
def test_the_published_schema_is_current(name):
    path = PUBLISHED / f"{name}.schema.json"
    assert path.read_text() == schema_text(name), (
        f"run: python -m paynopay_contracts.schemas {name} > {path}"
    )


def test_what_we_read_and_write_meets_the_schemas():
    events = untidy_events(0, 200)
    outcome = run([*events, b"\xff"])
    waits = run([request("a", 5, 0, hold=True), posting("p", -5, -5, item_id="a")], CHEQUES_WAIT)
    outcome.add(waits)
    documents = {
        "charge": to_builtins(outcome.charges),
        "event": [event for event in events if isinstance(event, dict)],
        "decision": [json.loads(encode_output(decision)) for decision in outcome.decisions],
        "answer": [
            *map(json.loads, outcome.answers),
            *map(to_builtins, filter(None, map(answer_of, outcome.rejects))),
        ],
        "reject": [json.loads(encode_output(reject)) for reject in outcome.rejects],
        "policy": [tomllib.loads((case / "policy.toml").read_text()) for case in SCENARIOS],
        "manifest": [logistic_model({"amount_minor": 1.0})[0].model_dump(mode="json")],
    }
    for name, instances in documents.items():
        assert instances
        assert all(map(validator(name).is_valid, instances)), name


def test_the_event_schema_refuses_what_the_engine_refuses():
    assert not validator("event").is_valid(request("a", 0, 100))

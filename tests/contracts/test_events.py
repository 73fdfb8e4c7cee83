import json

import jsonschema
import pytest

from paynopay_contracts.events import InvalidEventError, parse_event
from paynopay_contracts.schemas import SCHEMAS
from tests.bank import closed, event, line, posting, request, run, update

SCHEMA = SCHEMAS["event"]()
LEAST = {
    "DebitRequest": {k: v for k, v in request("a", 5, None).items() if v is not None},
    "Posting": posting("p", 5, 5),
    "ItemClosed": closed("a"),
    "HoldReleased": event("hold_released", item_id="a", release_id="r", amount_minor=5),
    "AccountUpdate": update(removed=None),
    "Override": event("override", item_id="a", revision=1, action="pay"),
    "Recommendation": event("recommendation", item_id="a", revision=1, action="pay", officer="o"),
    "Clock": event("clock", item_id="a"),
    "Started": {"type": "started", "time": "2025-01-01T00:00:00Z", "bundle_id": "f" * 16},
    "Inquiry": event("inquiry"),
    "Erase": event("erase"),
    "Imported": {"type": "imported", "time": "2025-01-01T00:00:00Z", "export_id": "e"},
    "Activate": {"type": "activate", "time": "2025-01-01T00:00:00Z", "bundle_id": "f" * 16},
    "Approvers": {
        "type": "approvers",
        "time": "2025-01-01T00:00:00Z",
        "keys": [{"name": name, "key": name} for name in "ab"],
    },
}
KINDS = [name for name, kind in SCHEMA["$defs"].items() if "type" in kind["properties"]]


@pytest.mark.parametrize("kind", KINDS)
def test_a_null_means_absent_in_every_optional_field_and_is_refused_in_any_other(kind):
    least = LEAST[kind]
    nulls = dict.fromkeys(SCHEMA["$defs"][kind]["properties"]) | least
    assert parse_event(line(nulls)) == parse_event(line(least))
    jsonschema.validate(nulls, SCHEMA)
    for name in least:
        with pytest.raises(InvalidEventError, match=name):
            parse_event(line(nulls | {name: None}))


@pytest.mark.parametrize("fraction", ["999999", "9999995", "9999999", "999999999"])
@pytest.mark.parametrize("offset", ["Z", "+00:00"])
def test_the_last_instant_of_a_day_stays_in_it(fraction, offset):
    (decision,) = run([request("a", 5, 0, f"2025-01-31T23:59:59.{fraction}{offset}")]).decisions
    assert decision.time.isoformat() == "2025-01-31T23:59:59.999999+00:00"
    assert decision.feature_values()["day_of_month"] == 31


def test_only_times_are_cut_short():
    text = json.dumps(update(note="0.99999999", rate=0.99999999))
    assert parse_event(text.encode()).attributes == {"note": "0.99999999", "rate": 0.99999999}

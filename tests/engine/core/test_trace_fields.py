"""A request's `traceparent` and `reference`, which its decisions repeat."""

import json

import pytest

from paynopay_contracts.decisions import encode_output, parse_decision
from paynopay_contracts.events import parse_plain_events
from paynopay_engine.core import PartitionState
from tests.bank import POLICY, event, line, request, run, stored_and_loaded, untidy_events

PARENT = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"
BOTH = {"traceparent": PARENT, "reference": "order 17"}
REVIEWED = POLICY + "[[rule]]\nid = 'look'\nwhen = 'true'\naction = 'review'\n"


def published(*arguments, **options):
    return run(*arguments, **options).messages


def carried(message):
    return {name: value for name, value in json.loads(message).items() if name in BOTH}


def test_each_decision_has_its_own_request_s_and_no_other():
    given = [BOTH, {}, {"reference": "b"}, {"traceparent": PARENT}, {}]
    messages = published([request(str(n), 5, 0, **own) for n, own in enumerate(given)])
    assert list(map(carried, messages)) == given
    assert [encode_output(parse_decision(message)) for message in messages] == messages


def test_they_change_no_other_byte_of_any_decision():
    events = untidy_events(1, 300)
    labelled = [one | BOTH if isinstance(one, dict) else one for one in events]
    ending = b"," + encode_output(BOTH)[1:]
    plain = published(events, REVIEWED)
    assert {json.loads(message)["revision"] for message in plain} == {1, 2}
    assert published(labelled, REVIEWED) == [message[:-1] + ending for message in plain]


@pytest.mark.parametrize(
    "ending",
    [
        event("override", 0.01, item_id="a", revision=1, action="pay"),
        event("clock", 5, item_id="a"),
    ],
)
def test_a_review_s_last_revision_has_them_after_a_restart(ending):
    run([request("a", 5, 0, **BOTH)], REVIEWED, state=(state := PartitionState()))
    (message,) = published([ending], REVIEWED, state=stored_and_loaded(state))
    assert (json.loads(message)["revision"], carried(message)) == (2, BOTH)


def test_a_repeat_with_other_values_is_still_a_repeat():
    other = {"traceparent": PARENT.replace("4b", "5c"), "reference": "retry"}
    result = run([request("a", 5, 0, **BOTH), request("a", 5, 0, **other)])
    assert [decision.reference for decision in result.decisions] == ["order 17"]
    assert not result.rejects


@pytest.mark.parametrize("text", ['","action":"return"}', "a\\\n\x00%b{amount}é\u2028", "💶" * 256])
def test_a_reference_stays_text(text):
    (decision,) = run([request("a", 5, 0, reference=text)]).decisions
    assert (decision.reference, decision.action) == (text, "pay")


@pytest.mark.parametrize("name", BOTH)
@pytest.mark.parametrize(
    "value", ["17", "1e999", "9" * 30, "true", '{"a":[1e999]}', '""', f'"{"x" * 257}"']
)
def test_a_producer_s_own_use_of_the_name_is_ignored_like_any_unknown_field(name, value):
    plain = line(request("a", 5, 0))
    assert published([plain[:-1] + f',"{name}":{value}}}'.encode()]) == published([plain])


def test_a_number_as_reference_does_not_slow_the_parsing_of_its_batch():
    assert parse_plain_events([line(request("a", 5, 0, reference=17))])


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("01" + PARENT[2:] + "-more", True),
        (PARENT + "-more", False),
        (PARENT + "\n", False),
        (PARENT.upper(), False),
        ("ff" + PARENT[2:], False),
        (f"00-{'0' * 32}{PARENT[35:]}", False),
        (f"{PARENT[:36]}{'0' * 16}-01", False),
    ],
)
def test_only_a_valid_traceparent_is_passed_on(text, valid):
    (message,) = published([request("a", 5, 0, traceparent=text)])
    assert carried(message) == ({"traceparent": text} if valid else {})

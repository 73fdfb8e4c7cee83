import json
import ssl
import subprocess
import sys
from pathlib import Path

import httpx2
import pytest
import trustme

from paynopay_contracts.answers import answer_of
from paynopay_contracts.decisions import encode_output, parse_decision
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.api.callers import Callers, read_tokens
from paynopay_engine.servers.log import messages_of
from tests.bank import closed, event, line, paynopay, posting, request, update

PATIENT = {"timeout_ms": 30_000}
JSON = {"Content-Type": "application/json"}


def decide(api, item, **params):
    return api.post("/v1/decisions", json=item, params=PATIENT | params)


def standing(api, item_id, account_id="A"):
    return api.get("/v1/decisions", params=PATIENT | {"account_id": account_id, "item_id": item_id})


def held(site, topic):
    with site.working:
        site.embedded.drain()
        return [data for _, (_, _, data) in messages_of(site.embedded.log, topic)]


def refusal(reply):
    return reply.status_code, reply.json()["error"]


def test_a_request_gets_its_decision_in_short_and_a_retry_gets_the_same_from_any_copy(site, api):
    first = decide(api, request("a/1?", 200, 100, reference="r-1"))
    assert (first.json()["action"], first.json()["total_fees_minor"]) == ("pay", 10)
    for number in range(600):  # which puts it beyond the first stretch of a search
        site.embedded.log.send("A", line(request(f"other {number}", 1, 100)))
    retries = [decide(one, request("a/1?", 200, 900)) for one in (api, site.copy())]
    assert [one.content for one in (*retries, standing(api, "a/1?"))] == [first.content] * 3
    decision, *others = map(parse_decision, held(site, "decisions"))
    assert (first.content.strip(), len(others)) == (encode_output(answer_of(decision)), 600)


@pytest.mark.parametrize("deaf", [False, True])
def test_a_retry_with_another_amount_is_rejected_even_by_a_copy_that_misses_the_answer(
    site, deaf, monkeypatch
):
    if deaf:
        monkeypatch.setattr("paynopay_engine.api.exchange.Exchange.hear", lambda *_: None)
    api = site.copy()
    assert decide(api, request("a", 200, 100)).json()["action"] == "pay"
    changed = decide(api, request("a", 201, 100))
    assert (*refusal(changed), changed.json()["cause"]) == (422, "rejected", "amount_changed")
    assert standing(api, "a").json()["action"] == "pay"


def test_a_review_is_followed_by_get_while_a_retry_still_gets_the_first_answer(site, api):
    cheque = request("a", 200, 100, item_type="cheque")
    assert decide(api, cheque).json()["review"]["default"] == "return"
    site.embedded.log.send("A", line(event("override", item_id="a", revision=1, action="pay")))
    held(site, "decisions")
    now, retry = standing(api, "a").json(), decide(api, cheque).json()
    assert [(one["action"], one["revision"]) for one in (now, retry)] == [("pay", 2), ("review", 1)]
    hurried = decide(api, cheque | {"item_id": "b", "no_review": True})
    assert hurried.json()["action"] == "return"
    assert refusal(standing(api, "c")) == (404, "not_found")


def test_get_finds_an_answer_that_is_not_committed_yet(site, api):
    with site.working:
        site.embedded.drain()
        site.embedded.worker._begin_commit = lambda: None
    first = decide(api, request("a", 200, 100))
    assert (standing(api, "a").content, held(site, "decisions")) == (first.content, [])


@pytest.mark.parametrize("closure_first", [False, True])
def test_a_caller_whose_time_ran_out_can_close_the_item_and_nothing_stays_reserved(
    site, api, closure_first
):
    with site.working:
        late = decide(api, request("a", 200, 100), timeout_ms=20)
        assert refusal(late) == (504, "timeout")
        assert api.post("/v1/events", json=late.json()["close"]).status_code == 202
        if closure_first:  # as when the request is slower to reach Kafka
            for records in site.embedded.log.records.values():
                records.reverse()
    assert decide(api, request("b", 100, 100)).json()["total_fees_minor"] == 0
    assert parse_decision(held(site, "decisions")[-1]).balance_used_minor == 100


def test_a_repeat_of_an_item_from_before_these_topics_is_told_so(site, api):
    decide(api, request("a", 200, 100))
    held(site, "decisions")
    for (topic, _), records in site.embedded.log.records.items():
        records[:] = [] if topic == "decisions" else records
    assert refusal(decide(api, request("a", 200, 100))) == (410, "answer_gone")


def test_the_banks_other_events_reach_the_log_with_their_own_fields(site, api):
    events = [posting("p", 5, 5, branch="north"), closed("a"), update(segment="x")]
    places = [api.post("/v1/events", json=one).json()["source_offset"] for one in events]
    assert (places, list(map(json.loads, held(site, "events")))) == ([0, 1, 2], events)


@pytest.mark.parametrize(
    "barred",
    [
        event("override", item_id="a", revision=1, action="pay"),
        event("recommendation", item_id="a", revision=1, action="pay", officer="o"),
        event("clock", item_id="a"),
        event("activate", bundle_id="0" * 16),
        event("started", bundle_id="0" * 16),
        event("erase"),
        event("imported", export_id="e"),
    ],
    ids=lambda one: one["type"],
)
def test_no_path_takes_an_officers_or_an_operators_event(site, api, barred):
    assert refusal(api.post("/v1/events", json=barred)) == (403, "forbidden")
    assert refusal(decide(api, barred)) == (400, "invalid")
    assert held(site, "events") == []


@pytest.mark.parametrize(
    ("body", "headers", "expected", "said"),
    [
        (line(request("a", 10.5, 0)), JSON, (400, "invalid"), "whole minor units"),
        (b"[]", JSON, (400, "invalid"), "one JSON object"),
        (b"[" * 5_000, JSON, (400, "invalid"), "one JSON object"),
        (line(request("a", 5, 0)).decode().encode("utf-16"), JSON, (400, "invalid"), "UTF-8"),
        (b" " * 70_000, JSON, (413, "too_large"), "65,536 bytes"),
        (line(request("a", 5, 0)), {}, (415, "not_json"), "application/json"),
        (line(request("a", 5, 0)), JSON | {"Authorization": ""}, (401, "unauthorized"), "Bearer"),
        (
            line(request("a", 5, 0)),
            JSON | {"Authorization": "Bearer " + "x" * 32},
            (401, "unauthorized"),
            "Bearer",
        ),
    ],
    ids=range(8),
)
def test_a_bad_call_is_told_why_and_writes_nothing(site, api, body, headers, expected, said):
    reply = api.post("/v1/decisions", content=body, headers=headers)
    assert (refusal(reply), held(site, "events")) == (expected, [])
    assert said in reply.json()["detail"]


def test_a_body_as_an_editor_saves_it_is_one_line_in_the_log(site, api):
    item = request("é", 200, 100)
    untyped = {name: value for name, value in item.items() if name != "type"}
    saved = json.dumps(untyped, indent=2, ensure_ascii=False).replace("\n", "\r\n")
    assert api.post(
        "/v1/decisions", content=saved.encode("utf-8-sig"), headers=JSON, params=PATIENT
    ).is_success
    (data,) = held(site, "events")
    assert (json.loads(data), data.count(b"\n")) == (item, 0)


def test_each_token_has_a_rate_of_its_own(site):
    now, tokens = [0.0], ["a" * 32, "b" * 32]
    api = site.copy(Callers(tokens, 2, lambda: now[0]))

    def status(token):
        return api.post(
            "/v1/events", json=closed("a"), headers={"Authorization": f"bearer {token}"}
        ).status_code

    assert [*map(status, [tokens[0]] * 3), status(tokens[1])] == [202, 202, 429, 202]
    now[0] += 0.5
    assert list(map(status, [tokens[0]] * 2)) == [202, 429]
    assert (
        'paynopay_api_calls_total{call="send_event",status="429"} 2.0' in api.get("/metrics").text
    )


def test_in_an_outage_it_is_healthy_but_not_ready_and_writes_nothing(site, api):
    assert api.get("/readyz").status_code == 200
    api.gateway.problem = "no broker"
    assert [api.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 503]
    assert (refusal(decide(api, request("a", 5, 0))), held(site, "events")) == (
        (503, "unavailable"),
        [],
    )


def test_with_an_authority_only_its_certificates_get_in(site, tmp_path):
    ours, files = (
        trustme.CA(),
        {n: tmp_path / n for n in ("cert_file", "key_file", "client_ca_file")},
    )
    server = ours.issue_cert("127.0.0.1")
    for pem, file in zip(
        (server.cert_chain_pems[0], server.private_key_pem, ours.cert_pem),
        files.values(),
        strict=True,
    ):
        pem.write_to_path(file)

    def call(authority):
        context = ssl.create_default_context(cafile=files["client_ca_file"])
        if authority:
            authority.issue_cert("switch.bank.example").configure_cert(context)
        return decide(site.copy(Callers([], 100), context, **files), request("a", 5, 0))

    assert call(ours).json()["action"] == "pay"
    for stranger in (None, trustme.CA()):
        with pytest.raises(httpx2.TransportError):
            call(stranger)


def test_it_will_not_start_for_everyone():
    assert "--tokens-file or --client-ca-file" in paynopay("api", check=False).stderr


def test_tokens_are_read_as_people_save_them_and_a_weak_one_is_not_quoted(tmp_path):
    file = tmp_path / "tokens"
    file.write_bytes(f"# cards\r\n{'a' * 32} \r\n\r\n{'b' * 32} # clearing".encode("utf-8-sig"))
    assert read_tokens(file) == ["a" * 32, "b" * 32]
    for text, said in (("\nhunter2", "line 2: a token is 32"), ("# none", "holds no token")):
        file.write_text(text)
        with pytest.raises(PaynopayError, match=said) as raised:
            read_tokens(file)
        assert "hunter2" not in str(raised.value)


@pytest.mark.slow
def test_schemathesis_finds_no_reply_that_the_openapi_document_does_not_allow(api, tmp_path):
    # It tries a timeout of 1 ms, and takes 1.0 for a whole number, which no event may have.
    (tmp_path / "schemathesis.toml").write_text(
        '[checks.not_a_server_error]\nexpected-statuses = ["2xx", "4xx", "504"]\n'
        "[checks.positive_data_acceptance]\n"
        'expected-statuses = ["2xx", "400", "404", "422", "504"]\n'
    )
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        api.base_url.join("/openapi.json"),
    ]
    command += ["--header", f"Authorization: {api.headers['Authorization']}", "--checks", "all"]
    command += ["--max-examples", 30, "--generation-deterministic", "--phases", "coverage,fuzzing"]
    done = subprocess.run(map(str, command), cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-6_000:]
    assert 'call="decide",status="422"' in api.get("/metrics").text

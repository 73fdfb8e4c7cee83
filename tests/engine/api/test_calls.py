import json
import ssl
import subprocess
import sys
from datetime import UTC, datetime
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


def standing(api, item_id, account_id="A", **params):
    names = {"account_id": account_id, "item_id": item_id}
    return api.get("/v1/decisions", params=PATIENT | names | params)


def held(site, topic):
    with site.working:
        site.embedded.drain()
        return [data for _, (_, _, data) in messages_of(site.embedded.log, topic)]


def refusal(reply):
    return reply.status_code, reply.json()["error"]


def test_a_request_gets_its_decision_in_short_and_a_retry_gets_the_same_from_any_copy(site, api):
    first = decide(api, request("a/1?", 200, 100, reference="r-1"))
    assert (first.json()["action"], first.json()["total_fees_minor"]) == ("pay", 10)
    for number in range(600):
        site.embedded.log.send("A", line(request(f"other {number}", 1, 100)))
    copies = api, site.copy()
    retries = [decide(one, request("a/1?", 200, 900)) for one in copies]
    assert [one.content for one in retries] == [first.content] * 2
    marks = [one.headers.get("Idempotent-Replayed") for one in (first, *retries)]
    assert marks == [None, "true", "true"]
    assert [standing(one, "a/1?").json() for one in copies] == [
        first.json() | {"status": "open"}
    ] * 2
    decision, *others = map(parse_decision, held(site, "decisions"))
    assert (first.content.strip(), len(others)) == (encode_output(answer_of(decision)), 600)


def test_a_retry_with_another_amount_is_rejected(api):
    assert decide(api, request("a", 200, 100)).json()["action"] == "pay"
    changed = decide(api, request("a", 201, 100))
    assert (*refusal(changed), changed.json()["cause"]) == (422, "rejected", "amount_changed")
    assert standing(api, "a").json()["action"] == "pay"


def test_an_unknown_item_is_not_found_without_reading_any_topic(site, api):
    decide(api, request("a", 200, 100))
    api.gateway.fetch = None
    for names in (("b", "A"), ("a", "B")):
        assert refusal(standing(api, *names)) == (404, "not_found")


@pytest.mark.parametrize(
    ("item_type", "ending", "expected"),
    [
        ("card", posting("p", -200, -100, item_id="a"), ("posted", "pay", 10)),
        ("card", closed("a"), ("closed", "return", 0)),
        ("card", closed("a") | {"outcome": "cancelled"}, ("closed", "return", 0)),
        ("cheque", posting("p", -200, -100, item_id="a"), ("posted", "pay", 0)),
        ("cheque", closed("a"), ("closed", "return", 0)),
    ],
)
def test_get_shows_what_the_bank_did_and_only_the_fees_that_follow_from_it(
    site, api, item_type, ending, expected
):
    first = decide(api, item := request("a", 200, 100, item_type=item_type))
    api.post("/v1/events", json=ending)
    for copy in (api, site.copy()):
        now = standing(copy, "a").json()
        assert (now["status"], now["action"], now["total_fees_minor"]) == expected
        assert ("review" in now, len(now["fees"])) == (False, expected[2] // 10)
        assert decide(copy, item).content == first.content


def test_get_says_that_an_item_was_closed_and_never_requested(api):
    api.post("/v1/events", json=closed("a"))
    reply = standing(api, "a")
    assert (*refusal(reply), reply.json()["status"]) == (404, "not_found", "closed")


def test_while_workers_stall_any_copy_tells_a_waiting_item_and_calls_no_other_unknown(site, api):
    with site.working:
        for item in (request("a", 200, 100), request("probe", 200, 100, dry_run=True)):
            assert decide(api, item, timeout_ms=20).status_code == 504
        waiting = standing(other := site.copy(), "a")
        assert (waiting.status_code, waiting.json()["status"]) == (202, "waiting")
        for item_id in ("b", "probe"):
            assert refusal(standing(other, item_id, timeout_ms=400)) == (504, "timeout")
    assert [standing(other, item_id).status_code for item_id in ("a", "b")] == [200, 404]


def test_an_item_whose_answer_was_heard_is_not_said_to_wait_because_its_retry_does(site, api):
    decide(api, item := request("a", 200, 100))
    held(site, "decisions")
    with site.working:
        assert decide(api, item, timeout_ms=20).status_code == 504
        assert refusal(standing(api, "a", timeout_ms=400)) == (504, "timeout")


def test_past_its_limit_of_calls_a_copy_still_takes_closures(api, monkeypatch):
    monkeypatch.setattr("paynopay_engine.api.app._MAX_CALLS", 0)
    assert refusal(decide(api, request("a", 5, 0))) == (503, "overloaded")
    assert api.post("/v1/events", json=closed("a")).status_code == 202


def test_a_dry_run_is_answered_and_changes_nothing(site, api):
    probe = decide(api, request("a", 550, 100, dry_run=True)).json()
    said = probe["action"], probe["total_fees_minor"], probe["dry_run"], probe["decision_id"]
    assert said == ("pay", 10, True, None)
    assert (refusal(standing(api, "a")), held(site, "decisions")) == ((404, "not_found"), [])
    real = decide(api, request("a", 80, 100))
    assert (real.json()["total_fees_minor"], "Idempotent-Replayed" in real.headers) == (0, False)


def test_a_stalled_partition_sheds_requests_until_it_answers_but_takes_closures(
    site, api, monkeypatch
):
    monkeypatch.setattr("paynopay_engine.api.exchange._MIN_SHEDDING_SECONDS", 0.1)
    monkeypatch.setattr("paynopay_engine.api.exchange.Allowance.take", lambda own: own._rate > 2)
    with site.working:
        late = decide(api, request("a", 5, 0), timeout_ms=150)
        shed = decide(api, request("b", 5, 0), timeout_ms=100)
        assert (*refusal(shed), shed.headers["Retry-After"]) == (503, "overloaded", "1")
        assert standing(api, "a", timeout_ms=100).status_code == 202
        assert api.post("/v1/events", json=late.json()["close"]).status_code == 202
        assert api.exchange.delay_seconds > 0.1
    assert standing(api, "a").json()["status"] == "closed"  # a caller who can wait is let in
    assert refusal(standing(api, "b")) == (404, "not_found")
    assert api.exchange.delay_seconds == 0


def test_whatever_fails_after_a_request_is_written_its_caller_is_told_how_to_close_it(site, api):
    decide(api, request("a", 200, 100))
    (other := site.copy()).gateway.fetch = None
    reply = decide(other, request("a", 200, 100))
    assert (*refusal(reply), reply.json()["close"]["item_id"]) == (504, "timeout", "a")


def test_a_review_is_followed_by_get_while_a_retry_still_gets_the_first_answer(site, api):
    cheque = request("a", 200, 100, item_type="cheque")
    assert decide(api, cheque).json()["review"]["default"] == "return"
    site.embedded.log.send("A", line(event("override", item_id="a", revision=1, action="pay")))
    held(site, "decisions")
    for copy in (api, site.copy()):
        said = standing(copy, "a").json(), decide(copy, cheque).json()
        assert [(one["action"], one["revision"]) for one in said] == [("pay", 2), ("review", 1)]
    hurried = decide(api, cheque | {"item_id": "b", "no_review": True})
    assert hurried.json()["action"] == "return"
    assert refusal(standing(api, "c")) == (404, "not_found")


def test_get_finds_an_answer_that_is_not_committed_yet(site, api):
    with site.working:
        site.embedded.drain()
        site.embedded.worker._begin_commit = lambda: None
    first = decide(api, request("a", 200, 100))
    assert standing(api, "a").json() == first.json() | {"status": "open"}
    assert held(site, "decisions") == []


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
    other = site.copy()
    replies = decide(other, request("a", 200, 100)), standing(other, "a")
    assert list(map(refusal, replies)) == [(410, "answer_gone")] * 2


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
        event("inquiry", item_id="a"),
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
        (line(request("a", 5, 0, dry_run="true")), JSON, (400, "invalid"), "true or false"),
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
    ids=range(9),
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


def test_charges_are_read_page_by_page_each_once_and_from_any_copy(site, api, monkeypatch):
    monkeypatch.setattr("paynopay_engine.api.charges._PAGE_OFFSETS", 4)
    for account in "ABCDEFGHI":
        site.embedded.log.send(account, line(request("h", 9, 0, account=account, hold=True)))
        site.embedded.log.send(account, line(posting("p", -9, -9, account=account, item_id="h")))
    published, pages = held(site, "charges"), [api.get("/v1/charges", params=PATIENT).json()]
    while pages[-1]["more"]:
        after = PATIENT | {"after": pages[-1]["next"]}
        pages.append(site.copy().get("/v1/charges", params=after).json())
    found = [encode_output(charge) for page in pages for charge in page["charges"]]
    assert (sorted(found), len(found), len(pages) > 2) == (sorted(published), 9, True)
    last = pages[-1]["next"]
    assert api.get("/v1/charges", params={"after": last}).json()["next"] == last
    for wrong in ("x" + last, last + "-0", last + "000", last + "²"):
        assert refusal(api.get("/v1/charges", params={"after": wrong})) == (400, "invalid")


def test_an_increment_is_asked_retried_looked_up_and_given_up_apart_from_its_hold(site, api):
    asks = [request("h", 60, 100, item_type="card", hold=True, increment=n) for n in range(3)]
    first = [decide(api, one).json() for one in asks[:2]]
    assert [(one.get("increment"), "pending_fees" in one) for one in first] == [
        (None, False),
        (1, True),
    ]
    for copy in (api, site.copy()):
        assert [decide(copy, one).json() for one in asks[:2]] == first
        assert standing(copy, "h", increment=1).json() == first[1] | {"status": "open"}
        assert standing(copy, "h", increment=2).status_code == 404
    with site.working:
        close = decide(api, asks[2], timeout_ms=20).json()["close"]
    assert api.post("/v1/events", json=close).status_code == 202
    statuses = [standing(api, "h", increment=n).json()["status"] for n in range(3)]
    assert statuses == ["open", "open", "closed"]
    api.post("/v1/events", json=posting("p", -130, -30, item_id="h"))
    assert standing(api, "h", increment=1).json()["status"] == "posted"


def test_an_accounts_limit_is_given_and_changes_nothing(api):
    asked = {"account_id": "A", "item_type": "cheque"}
    assert api.get("/v1/limits", params=asked).json()["error"] == "no_limit"
    api.post("/v1/decisions", json=request("a", 30, 100, datetime.now(UTC).isoformat()))
    for _ in range(2):
        found = api.get("/v1/limits", params=asked).json()
        assert (found["spendable_minor"], found["overdraft_limit_minor"]) == (70, 0)

"""Real `paynopay api` and `serve` processes, each of which is killed along the way."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.bank import POLICY, SCENARIOS, check_scenario, posting, request
from tests.streaming import running_api, until


@pytest.mark.slow
def test_a_retry_gets_the_first_answer_after_both_the_api_and_the_worker_were_killed(bank):
    pays, returns = bank.folder / "pays.toml", bank.folder / "returns.toml"
    pays.write_text(POLICY)
    returns.write_text(POLICY.replace('"pay"', '"return"'))
    item, worker = request("a", 200, 100), bank.serve("--policy", pays, "--session-seconds", 3)
    with running_api(bank) as (api, _):
        first = api.post("/v1/decisions", json=item)
        worker.kill()
        late = api.post("/v1/decisions", json=request("b", 5, 100), params={"timeout_ms": 50})
        assert (first.json()["action"], late.status_code) == ("pay", 504)
    bank.serve("--policy", returns, "--session-seconds", 3)
    with running_api(bank, "--drain-seconds=0") as (api, process):
        assert api.post("/v1/decisions", json=item).content == first.content
        standing = api.get("/v1/decisions", params={"account_id": "A", "item_id": "a"})
        assert standing.json() == first.json() | {"status": "open"}
        assert api.post("/v1/decisions", json=request("b", 5, 100)).json()["action"] == "return"
        assert api.post("/v1/events", json=posting("p", 5, 5)).status_code == 202
        process.terminate()
        assert process.wait(60) == 0
    assert [one["item_id"] for one in bank.read("decisions")] == ["a", "b"]


@pytest.mark.slow
def test_on_sigterm_it_goes_unready_and_still_answers_the_call_that_waits_for_a_worker(bank):
    (policy := bank.folder / "policy.toml").write_text(POLICY)
    worker, names = (
        bank.serve("--policy", policy, "--session-seconds", 60),
        {"account_id": "A", "item_id": "b"},
    )
    with running_api(bank, "--drain-seconds=3") as (api, process), ThreadPoolExecutor(1) as caller:
        probe = api.post("/v1/decisions", json=request("a", 200, 100, dry_run=True)).json()
        assert (probe["action"], probe["dry_run"]) == ("pay", True)
        worker.freeze()
        waiting = caller.submit(api.post, "/v1/decisions", json=request("b", 100, 100))
        until(lambda: api.get("/v1/decisions", params=names | {"timeout_ms": 500}).is_success)
        process.terminate()
        until(lambda: api.get("/readyz").status_code == 503)
        assert api.get("/v1/decisions", params=names).json()["status"] == "waiting"
        until(lambda: not is_listening(api))
        worker.thaw()
        assert (waiting.result().json()["action"], process.wait(60)) == ("pay", 0)
    until(bank.caught_up)
    assert [(one["item_id"], one["decided_by"]) for one in bank.read("decisions")] == [
        ("b", "funds")
    ]


def is_listening(api):
    with socket.socket() as link:
        return link.connect_ex((api.base_url.host, api.base_url.port)) == 0


@pytest.mark.heavy
@pytest.mark.parametrize(
    "case",
    [one for one in SCENARIOS if re.search("hold|clearing|grace", one.name)],
    ids=lambda one: one.name,
)
def test_each_card_scenario_gives_its_expected_decisions_over_http(case, bank):
    bank.serve("--policy", case / "policy.toml")
    answers = {}
    with running_api(bank, "--drain-seconds=0") as (api, _):
        for one in map(json.loads, (case / "events.jsonl").read_text().splitlines()):
            path = "/v1/decisions" if one["type"] == "debit_request" else "/v1/events"
            reply = api.post(path, json=one).raise_for_status().json()
            answers[reply.get("decision_id")] = reply.get("action")
        until(bank.caught_up)
        page = api.get("/v1/charges").json()
        assert api.get("/v1/charges", params={"after": page["next"]}).json()["charges"] == []
    check_scenario(case, decisions := bank.read("decisions"), page["charges"])
    assert [answers[one["decision_id"]] for one in decisions] == [d["action"] for d in decisions]

"""Real `paynopay api` and `serve` processes, each of which is killed along the way."""

import pytest

from tests.bank import POLICY, posting, request
from tests.streaming import running_api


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
    bank.serve("--policy", returns, "--bundles", bank.folder / "none", "--session-seconds", 3)
    with running_api(bank) as (api, process):
        assert api.post("/v1/decisions", json=item).content == first.content
        assert (
            api.get("/v1/decisions", params={"account_id": "A", "item_id": "a"}).content
            == first.content
        )
        assert api.post("/v1/decisions", json=request("b", 5, 100)).json()["action"] == "return"
        assert api.post("/v1/events", json=posting("p", 5, 5)).status_code == 202
        process.terminate()
        assert process.wait(60) == 0
    assert [one["item_id"] for one in bank.read("decisions")] == ["a", "b"]

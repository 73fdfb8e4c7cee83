"""`clear` and `limits` against real workers."""

import csv
import subprocess
from datetime import UTC, datetime

import pytest

from tests.bank import PAYNOPAY, event
from tests.engine.clearing.files import DOLLARS, FEE, balances, batch, nacha, outputs
from tests.streaming import until

POLICY = f"""{DOLLARS}late_posting_seconds = 0
clearing.first = ["rent"]
review.extra_business_days = 1
{FEE}
[[rule]]
id = "large"
when = "amount_minor >= 500000"
action = "review"
"""
FILE = nacha(
    batch((27, "A", 400_00), (27, "B", 5_000_00), (27, "nobody", 1)),
    batch((27, "A", 700_00), purpose="RENT"),
)


def start(bank):
    (policy := bank.folder / "policy.toml").write_text(POLICY)
    (file := bank.folder / "in").write_text(FILE)
    bank.publish(balances({"A": 800_00, "B": 0}))
    bank.drain(worker := bank.serve("--policy", policy, "--session-seconds", 60))
    return worker, ["clear", file, "-o", bank.folder / "returns.out"]


@pytest.mark.slow
def test_a_run_that_is_killed_while_an_officer_decides_ends_the_same_with_no_second_fee(bank):
    worker, command = start(bank)
    with subprocess.Popen([PAYNOPAY, *command], env=bank.environment) as first:
        (review,) = until(lambda: [one for one in bank.read("decisions") if one["review"]])
        first.kill()
    assert not list(bank.folder.glob("*returns*"))
    choice = {"item_id": review["item_id"], "revision": 1, "action": "pay"}
    bank.publish([event("override", datetime.now(UTC).isoformat(), "B", **choice)])
    bank.run(*command)
    found = outputs(command[-1])
    assert found.outcomes == ["returned", "paid", "unknown_account", "paid"]
    bank.run(*command)
    assert outputs(command[-1]) == found
    bank.drain(worker)
    assert sorted(one["total_fees_minor"] for one in bank.read("decisions")) == [0, 0, 0, 15_00]
    assert [one["type"] for one in bank.read("events")].count("debit_request") == 3
    assert bank.read("rejects") == []

    bank.run("limits", "-o", bank.folder / "limits.csv", "--policy", bank.folder / "policy.toml")
    rows = csv.DictReader((bank.folder / "limits.csv").read_text().splitlines())
    assert {one["account_id"]: one["spendable_minor"] for one in rows} == {"A": "10000", "B": "0"}


@pytest.mark.slow
def test_reviews_take_their_default_at_the_cut_off_and_silent_workers_leave_no_returns(bank):
    worker, command = start(bank)
    until(lambda: "800" in bank.run("state", "show", "A", check=False).stdout)
    worker.freeze()
    stalled = bank.run(*command, "--patience", 1, "--cut-off", "00:00", check=False)
    assert (stalled.returncode, command[-1].exists()) == (1, False)
    worker.thaw()
    bank.run(*command, "--cut-off", "00:00")
    found = outputs(command[-1])
    assert [one["decided_by"] for one in found.rows] == ["policy", "deadline", "", "funds"]
    assert found.data.count(b"\n799R01") == 2

"""A request that cannot wait gets at once what its review's deadline would give."""

import pytest

from paynopay_engine.core import PartitionState
from tests.bank import POLICY, START, chance, event, request, run, told_the_chance, verdicts

TERMS = (
    POLICY
    + """
[limits]
max_overdraft_minor = 500

[[fee]]
id = "paid"
on = "pay"
amount_minor = 10

[[fee]]
id = "returned"
on = "return"
amount_minor = 7
"""
)


@pytest.mark.parametrize("default", ["pay", "return", "model"])
@pytest.mark.parametrize("mandatory", ["true", "false"])
@pytest.mark.parametrize("amount", [50, 200, 900])
def test_it_gets_what_the_deadline_would_give(default, mandatory, amount):
    rule = f"id = 'look'\nwhen = 'true'\naction = 'review'\ndefault = '{default}'"
    policy, state = f"{TERMS}[[rule]]\n{rule}\nmandatory = {mandatory}\n", PartitionState()
    waits = request("a", amount, 100, decide_by=START.isoformat())
    *earlier, last = run([waits, event("clock", item_id="a")], policy).decisions
    (at_once,) = run([request("a", amount, 100, no_review=True)], policy, state=state).decisions
    for name in ("action", "fees", "return_code", "customer_message", "reservation_days"):
        assert getattr(at_once, name) == getattr(last, name)
    assert (at_once.revision, at_once.review, state.deadlines) == (1, None, {})
    assert ("could not wait" in " ".join(at_once.reasons)) == bool(earlier)
    assert ("ule look says to review" in at_once.reasons[0]) == bool(earlier)


def test_the_models_doubt_is_named_and_a_payment_is_reserved(tmp_path):
    band = "[review]\nprobability_from = 0.4\nprobability_below = 0.6\ndefault = 'pay'\n"
    events = [request(item, 200, 100, no_review=True, attributes=chance(0.5)) for item in "ab"]
    result = run(events, told_the_chance(tmp_path, TERMS + band))
    assert verdicts(result) == [("pay", "no_review")] * 2
    assert [one.balance_used_minor for one in result.decisions] == [100, -110]
    assert "between 40.00% and 60.00%" in result.decisions[0].reasons[1]

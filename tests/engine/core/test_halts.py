"""What a halt does to each kind of item."""

from paynopay_contracts.answers import parse_answer
from paynopay_engine.bundle.registry import BundleRegistry
from paynopay_engine.core import Engine, PartitionState, process_answered
from tests.bank import (
    CHEQUES_WAIT,
    chance,
    event,
    posting,
    records_of,
    request,
    rules_only,
    told_the_chance,
    verdicts,
)

POLICY = (
    CHEQUES_WAIT.replace('default = "return"', 'default = "pay"')
    + """
[[fee]]
id = "returned"
on = "return"
amount_minor = 7

[[rule]]
id = "staff"
when = 'item_type == "staff"'
action = "pay"
mandatory = true

[[rule]]
id = "large"
when = "amount_minor > 5000"
action = "return"
"""
)


def engine_of(bundle=None, halted=True):
    engine = Engine(PartitionState(), bundle or rules_only(POLICY), BundleRegistry(None))
    engine.halted = halted
    return engine


def test_a_halt_returns_free_of_charge_just_what_would_have_overdrawn():
    items = {
        "covered": ({"amount_minor": 100}, "pay", "funds", 0),
        "forced": ({"force_pay": True}, "pay", "force_pay", 10),
        "returned anyway": ({"amount_minor": 9000}, "return", "large", 7),
        "short": ({}, "return", "halt", 0),
        "paid by a mandatory rule": ({"item_type": "staff"}, "return", "halt", 0),
        "for review": ({"item_type": "cheque"}, "return", "halt", 0),
        "unable to wait": ({"item_type": "cheque", "no_review": True}, "return", "halt", 0),
        "a hold": ({"hold": True}, "return", "halt", 0),
        "no balance": ({"available_minor": None}, "return", "halt", 0),
    }
    events = [request("i", 200, 100, account=name, **own[0]) for name, own in items.items()]
    result = engine_of().process(records_of(events))
    found = [(one.action, one.decided_by, one.total_fees_minor) for one in result.decisions]
    assert found == [own[1:] for own in items.values()]
    assert all(one.halted and not (one.pending_fees or one.review) for one in result.decisions)
    assert all(parse_answer(one).halted for one in result.answers)
    short = result.decisions[3]
    assert (short.fees[0].waived_minor, short.fees[0].waiver.split()[-1]) == (7, "halt.")
    assert short.reasons[0] == "Payments into overdraft are halted."
    assert "halt" not in short.customer_message


def test_a_return_fee_that_would_wait_is_waived_too():
    events = [posting("p", 100, 100), request("i", 200, None)]
    (decision,) = engine_of().process(records_of(events)).decisions
    assert (decision.decided_by, decision.total_fees_minor) == ("halt", 0)
    assert not decision.pending_fees


def test_neither_an_officer_nor_a_deadline_pays_into_overdraft_during_a_halt():
    engine = engine_of(halted=False)
    engine.process(records_of(request("i", 200, 100, account=a, item_type="cheque") for a in "ABC"))
    engine.halted = True
    pay = {"item_id": "i", "revision": 1, "action": "pay", "officer": "o"}
    endings = [
        event("override", 0.01, "A", **pay),
        event("clock", 9, "B", item_id="i"),
        posting("salary", 900, 1000, 0.01, account="C"),
        event("override", 0.02, "C", **pay),
    ]
    result = engine.process(records_of(endings))
    assert verdicts(result) == [("return", "halt"), ("return", "halt"), ("pay", "override")]
    assert [one.total_fees_minor for one in result.decisions] == [0, 0, 0]


def test_chance_pays_nothing_during_a_halt(tmp_path):
    exploring = POLICY + "[explore]\nshare = 0.5\nmax_amount_minor = 5000\n"
    bundle = told_the_chance(tmp_path, exploring)
    events = [request("i", 4000, 0, account=str(n), attributes=chance(0.01)) for n in range(40)]
    usual, halted = (engine_of(bundle, it).process(records_of(events)) for it in (False, True))
    turned = {("pay", "explore"): ("return", "halt"), ("return", "model"): ("return", "model")}
    assert set(verdicts(usual)) == turned.keys()
    assert verdicts(halted) == [turned[one] for one in verdicts(usual)]
    assert not any(one.explore_chance for one in halted.decisions)


def test_an_accounts_limit_during_a_halt_is_its_balance():
    result = engine_of().process(records_of([posting("p", 100, 100), event("inquiry", 1)]))
    assert (
        result.replies[0].limit.spendable_minor,
        result.replies[0].limit.overdraft_limit_minor,
    ) == (100, 0)


def test_a_new_owner_decides_as_was_answered_whether_or_not_the_halt_still_stands():
    records = records_of(request(str(n), 200, 100) for n in range(4))
    earlier = engine_of(halted=False)
    first = earlier.process(records[:2])
    earlier.halted = True
    first.add(earlier.process(records[2:]))
    answered = {one.source_offset: [one] for one in map(parse_answer, first.answers)}
    for halted in (False, True):
        again = process_answered(engine := engine_of(halted=halted), records, answered)
        assert (again.messages, again.bound, engine.halted) == (first.messages, 0, halted)

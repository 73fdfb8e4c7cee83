from hashlib import sha256

import pytest
from msgspec import UNSET

from paynopay_contracts.errors import PaynopayError
from tests.bank import by_account, chance, request, rules_only, run, told_the_chance, verdicts

TARIFF = """
currency = "EUR"
limits.max_overdraft_minor = 500_00
fee = [
    {id = "paid", on = "pay", amount_minor = 10_00, tax_rate = 0.04},
    {id = "back", on = "return", amount_minor = 3_00},
]
"""


def exploring(share, most=200_00, more=""):
    return f"{TARIFF}explore = {{share = {share}, max_amount_minor = {most}}}\n{more}"


def doubtful(account, amount=100_00, available=0, p=0.1, item="i", **fields):
    return request(item, amount, available, account=account, attributes=chance(p), **fields)


def test_it_is_off_by_default(tmp_path):
    result = run([doubtful(f"A{n}") for n in range(200)], told_the_chance(tmp_path, TARIFF))
    assert set(verdicts(result)) == {("return", "model")}
    assert not any(b"explore" in message for message in result.messages)


def test_a_hash_of_the_item_chooses_its_share_however_the_log_is_cut(tmp_path):
    bundle = told_the_chance(tmp_path, exploring(0.1))
    events = [doubtful(f"A{n:04}") for n in range(2_000)]
    decisions = run(events, bundle).decisions
    paid = {one.account_id for one in decisions if one.action == "pay"}
    hashes = {f"A{n:04}": sha256(f"5:A{n:04}:1:i:1:1".encode()).digest() for n in range(2_000)}
    assert paid == {name for name, h in hashes.items() if int.from_bytes(h[:4]) < 0.1 * 2**32}
    assert 160 < len(paid) < 240
    assert {one.explore_chance for one in decisions} == {0.1}
    assert by_account(run(events[::-1], bundle, 7).decisions) == by_account(decisions)


def test_an_explored_item_is_free_reserved_and_uses_up_no_cap(tmp_path):
    cap = 'cap = [{id = "once", per = "day", max_count = 1}]'
    events = [doubtful("A"), doubtful("A", p=0.999, item="j")]
    explored, later = run(events, told_the_chance(tmp_path, exploring(1, more=cap))).decisions
    assert (explored.action, explored.decided_by, explored.total_fees_minor) == (
        "pay",
        "explore",
        0,
    )
    (fee,) = explored.fees
    assert (fee.amount_minor, fee.tax_minor, fee.waived_minor) == (0, 0, 10_00)
    assert "charge" not in explored.customer_message
    assert (later.balance_used_minor, later.total_fees_minor) == (-100_00, 10_40)


def test_only_the_model_s_own_small_returns_take_part(tmp_path):
    rule = """rule = [{id = "no", when = 'item_type == "cheque"', action = "return"}]
    review = {probability_from = 0.3, probability_below = 0.4}"""
    events = [
        doubtful("at the amount", 200_00),
        doubtful("over it", 200_01),
        doubtful("over the limit", available=-400_01),
        doubtful("ruled out", item_type="cheque"),
        doubtful("reviewed", p=0.35),
        doubtful("paid anyway", p=0.999),
    ]
    result = run(events, told_the_chance(tmp_path, exploring(1, more=rule)))
    assert verdicts(result) == [
        *[("pay", "explore"), ("return", "model"), ("return", "limit"), ("return", "no")],
        *[("review", "model"), ("pay", "model")],
    ]
    assert [one.explore_chance for one in result.decisions] == [1.0, *[UNSET] * 5]
    assert verdicts(run([doubtful("unscored")], exploring(1))) == [("return", "fallback")]


def test_chance_never_turns_a_policy_s_example():
    example = "name = 'x', amount_minor = 100_00, available_minor = 0, probability = 0.1"
    policy = exploring(1, more=f"example = [{{{example}, expect.action = 'return'}}]")
    assert rules_only(policy).policy.explores


@pytest.mark.parametrize(
    ("policy", "words"),
    [
        (TARIFF + "explore.share = 0.1", "give `max_amount_minor`"),
        (exploring(0.1, more="rule = [{id = 'explore', when = 'true', action = 'pay'}]"), "rename"),
        (
            exploring(0.1, more="scope = [{id = 'usd', currency = 'USD'}]"),
            "give explore.max_amount_minor in USD",
        ),
    ],
)
def test_a_section_that_could_mislead_is_refused(policy, words):
    with pytest.raises(PaynopayError, match=words):
        rules_only(policy)


def test_a_stored_policy_may_have_a_rule_of_that_name():
    policy = TARIFF + "rule = [{id = 'explore', when = 'true', action = 'pay'}]"
    assert verdicts(run([doubtful("A")], policy)) == [("pay", "explore")]

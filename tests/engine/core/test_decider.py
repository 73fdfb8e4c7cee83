import pytest

from paynopay_contracts.manifest import Feature
from paynopay_engine.bundle.registry import BundleRegistry
from tests.bank import (
    POLICY,
    by_account,
    chance,
    event,
    posting,
    request,
    run,
    told_the_chance,
    untidy_events,
    verdicts,
    with_model,
)

TARIFF = """
currency = "EUR"
[limits]
max_overdraft_minor = 500_00
[[fee]]
id = "paid-item"
on = "pay"
amount_minor = 10_00
[[fee]]
id = "unpaid-item"
on = "return"
amount_minor = 900_00
"""


def rule(name, when, action="return", mandatory=False):
    return (
        f'[[rule]]\nid = "{name}"\nwhen = \'{when}\'\naction = "{action}"\n'
        f"mandatory = {str(mandatory).lower()}\n"
    )


def test_paying_200_wins_from_a_chance_of_88_35_percent_whatever_a_return_would_earn(tmp_path):
    events = [
        request("a", 200_00, 0, account=str(p), attributes=chance(p)) for p in (0.8834, 0.8836)
    ]
    below, above = run(events, told_the_chance(tmp_path, TARIFF)).decisions
    assert (below.action, below.decided_by, below.return_code) == ("return", "model", "AM04")
    assert (above.action, above.decided_by, above.return_code) == ("pay", "model", None)
    # 0.8836 × (1000 + 20000 × 0.15 × 10 / 365) − 0.1164 × 0.6 × 20000, and −0.8836 × 500
    assert (above.expected_pay_minor, above.expected_return_minor) == (-441, -442)
    assert [fee.id for fee in above.fees + below.fees] == ["paid-item", "unpaid-item"]
    assert "88.36%" in above.reasons[0]
    assert "EUR 200.00 short" in above.reasons[1]


def test_equal_values_pay(tmp_path):
    economics = "interest_rate = 0.03\nloss_given_default = 0.5\nwrong_return_cost_minor = 500"
    bundle = told_the_chance(tmp_path, f'currency = "EUR"\n[economics]\n{economics}')
    assert verdicts(run([request("a", 1000, 0, attributes=chance(0.5))], bundle)) == [
        ("pay", "model")
    ]


def test_an_item_left_uncovered_only_by_a_reservation_is_scored(tmp_path):
    events = [request(item, 60, 100, day, attributes=chance(0.9)) for day, item in enumerate("ab")]
    covered, scored = run(events, told_the_chance(tmp_path, TARIFF)).decisions
    assert (covered.probability, covered.fees, covered.feature_values()) == (None, [], None)
    assert (scored.probability, scored.added_overdraft_minor) == (0.9, 20)
    assert scored.feature_values()["balance_minor"] == 100


def test_the_model_waits_for_30_days_of_history(tmp_path):
    bundle = with_model(tmp_path, TARIFF, {"amount_minor": 0.0}, intercept=9)
    events = [posting("p", 1, 1), request("a", 5, 1, day=29), request("b", 5, 1, day=30)]
    early, later = run(events, bundle).decisions
    assert (early.action, early.fallback_cause, early.probability) == (
        "return",
        "short_history",
        None,
    )
    assert (later.action, later.decided_by) == ("pay", "model")


def test_a_scoring_fault_goes_to_the_fallback(tmp_path, monkeypatch):
    bundle = told_the_chance(tmp_path, TARIFF)
    monkeypatch.setattr(bundle.model._graph, "outputs", lambda *_: 1 / 0)
    (decision,) = run([request("a", 5, 0, attributes=chance(0.99))], bundle).decisions
    assert (decision.action, decision.fallback_cause) == ("return", "scoring_fault")


@pytest.mark.parametrize("batch_size", [1, 3])
def test_a_passing_scoring_fault_changes_nothing_and_a_rows_own_spares_the_others(
    tmp_path, monkeypatch, batch_size
):
    bundle, calls = told_the_chance(tmp_path, TARIFF), []
    events = [request("a", 5, 0, account=f"{p}", attributes=chance(p)) for p in (0.99, 0.5, 0.01)]
    calm, outputs = run(events, bundle).decisions, bundle.model._graph.outputs

    def faulty(inputs, names):
        calls.append(inputs)
        if len(calls) == 1 or (inputs == 0).any():
            raise RuntimeError
        return outputs(inputs, names)

    monkeypatch.setattr(bundle.model._graph, "outputs", faulty)
    first, failed, last = run(events, bundle, batch_size).decisions
    assert ([first, last], failed.fallback_cause) == (calm[::2], "scoring_fault")


@pytest.mark.parametrize("when", ["attributes.risk > 5", "features.monthly_income_minor < 1.0"])
@pytest.mark.parametrize("mandatory", [True, False])
def test_a_rule_that_fails_is_no_match_and_leaves_funds_and_limits_standing(when, mandatory):
    policy = (
        POLICY + "[limits]\nmax_overdraft_minor = 100\n" + rule("risky", when, "return", mandatory)
    )
    policy += rule("later", "true") + rule("duty", 'item_type == "cheque"', "pay", True)
    events = [
        request("a", 50, 50, account="covered"),
        request("a", 101, 0, account="over"),
        request("a", 101, 0, account="duty", item_type="cheque"),
        request("a", 100, 0, account="open"),
    ]
    outcome = run(events, policy)
    assert verdicts(outcome) == [
        ("pay", "funds"),
        ("return", "limit"),
        ("pay", "duty"),
        ("pay", "fallback"),
    ]
    assert outcome.decisions[-1].fallback_cause == "rule_fault"
    assert "Rule risky could not be applied" in outcome.decisions[-1].reasons[-1]


def test_the_bank_s_attributes_and_the_item_type_reach_the_model_by_name(tmp_path):
    weights = {
        Feature(source="attribute", key="segment", equals="firm"): 1.0,
        Feature(source="attribute", key="score"): 0.5,
        Feature(source="item_type", equals="cheque"): -2.0,
    }
    bundle = with_model(tmp_path, "min_history_days = 0\n" + TARIFF, weights)
    known = request("a", 5, 0, item_type="cheque", attributes={"segment": "firm", "score": 2})
    first, second = run([known, request("b", 5, 0)], bundle).decisions
    assert first.probability == 0.5
    assert first.feature_values()["attributes.segment=firm"] == 1
    assert second.feature_values()["attributes.score"] is None


def test_an_activate_event_switches_the_bundle_in_the_middle_of_a_batch(tmp_path):
    first = told_the_chance(tmp_path / "first", TARIFF)
    second = told_the_chance(tmp_path / "second", TARIFF + rule("never", "true"))
    (tmp_path / "second").rename(tmp_path / second.id)
    ask = [request(item, 5, 0, attributes=chance(0.99)) for item in "ab"]
    events = [ask[0], event("activate", bundle_id=second.id), ask[1]]
    decisions = run(events, first, registry=BundleRegistry(tmp_path)).decisions
    assert [(d.bundle_id, d.decided_by) for d in decisions] == [
        (first.id, "model"),
        (second.id, "never"),
    ]


@pytest.mark.parametrize("seed", range(5))
def test_batches_are_invisible(tmp_path, seed):
    policy = TARIFF + rule("risky", "has(attributes.risk) && attributes.risk > 5")
    bundle = with_model(tmp_path, policy, {"shortfall_minor": -1e-4, "returns_3m": -0.1}, 4)
    events = untidy_events(seed, 600)
    one_by_one = run(events, bundle, batch_size=1)
    assert {"model", "funds", "risky", "limit"} <= {d.decided_by for d in one_by_one.decisions}
    assert all(decision.reasons for decision in one_by_one.decisions)
    for size in (7, 600):
        batched = run(events, bundle, batch_size=size)
        assert by_account(batched.decisions) == by_account(one_by_one.decisions)
        assert batched.rejects == one_by_one.rejects


def test_features_do_not_depend_on_what_we_decided():
    events = untidy_events(1, 400)
    paid, returned = (
        [
            d.feature_values()
            for d in run(events, POLICY + rule("all", "true", action, True)).decisions
        ]
        for action in ("pay", "return")
    )
    assert any(paid)
    assert paid == returned


@pytest.mark.parametrize(
    ("days", "lost_minor"), [(0, 2_00), (20, 20_00), (40, 200_00), (70, 200_00)]
)
def test_the_loss_grows_with_the_days_overdrawn_until_it_is_total(tmp_path, days, lost_minor):
    economics = "interest_rate = 0.03\nloss_given_default = 0.01\ntotal_loss_days = 40"
    bundle = told_the_chance(tmp_path, f"{POLICY}[economics]\n{economics}")
    events = posting("p", -1_00, -1_00), request("a", 200_00, -1_00, days, attributes=chance(0.5))
    (decision,) = run(events, bundle).decisions
    assert decision.expected_pay_minor == -lost_minor / 2

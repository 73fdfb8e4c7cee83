"""A challenger's share of the accounts."""

from paynopay_contracts.decisions import Trial
from paynopay_engine.bundle.registry import BundleRegistry
from tests.bank import (
    CHEQUES_WAIT,
    POLICY,
    by_account,
    event,
    policy_bundle,
    posting,
    run,
    untidy_events,
)

CHAMPION, CHALLENGER = (
    policy_bundle(CHEQUES_WAIT),
    policy_bundle(POLICY.replace('"pay"', '"return"')),
)
TRIAL = Trial(CHAMPION.id, CHALLENGER.id, 0.4)
START = event(
    "activate", bundle_id=CHAMPION.id, challenger={"bundle_id": CHALLENGER.id, "share": 0.4}
)
BOTH = BundleRegistry(None, CHAMPION, CHALLENGER)


def chosen(trial):
    return {n for n in range(20_000) if trial.arm_of(f"{n:08}") == "challenger"}


def test_a_share_is_as_large_as_asked_and_a_wider_one_keeps_its_accounts():
    tenth, fifth, other = (chosen(Trial("a", *it)) for it in (("b", 0.1), ("b", 0.2), ("c", 0.1)))
    assert 1_870 < len(tenth) < 2_130  # three standard errors
    assert tenth < fifth
    assert 160 < len(tenth & other) < 240


def test_an_accounts_arm_never_changes_between_releases():
    assert sorted(chosen(Trial("a" * 16, "b" * 16, 0.001)))[:4] == [389, 3799, 6845, 7947]


def test_each_account_gets_just_what_its_arms_bundle_alone_would_give_it():
    events = untidy_events(3, 900, accounts=12)
    alone = {one.id: by_account(run(events, one).decisions) for one in (CHAMPION, CHALLENGER)}
    results = [run([START, *events], CHAMPION, size, registry=BOTH) for size in (1, 1_000)]
    assert results[0].messages == results[1].messages
    arms = set()
    for account, decisions in by_account(results[0].decisions).items():
        arms |= (own := {one.pop("arm") for one in decisions})
        assert own == {TRIAL.arm_of(account)}
        assert all(Trial(**one.pop("trial")) == TRIAL for one in decisions)
        assert decisions == alone[TRIAL.bundle_id_of(account)][account]
    assert arms == {"champion", "challenger"}


def test_a_limit_is_that_of_the_accounts_arm():
    accounts = [str(n) for n in range(10)]
    events = [posting("p", 5, 5, account=one) for one in accounts]
    events += [event("inquiry", 1, one) for one in accounts]
    limits = [reply.limit for reply in run([START, *events], CHAMPION, registry=BOTH).replies]
    assert [one.bundle_id for one in limits] == list(map(TRIAL.bundle_id_of, accounts))
    assert {one.spendable_minor == 5 for one in limits} == {True, False}

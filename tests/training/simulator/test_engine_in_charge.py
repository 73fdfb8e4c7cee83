import json
from collections import Counter
from dataclasses import replace
from datetime import date, datetime
from random import Random

import pytest

import paynopay
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import DebitRequest, ItemClosed, Posting
from paynopay_contracts.money import format_money
from paynopay_engine.bundle.files import load_rules_only
from paynopay_training.cli.simulate import simulate
from paynopay_training.simulator.accounts import Account, Verdict
from paynopay_training.simulator.bank import EngineInCharge, SyntheticBank
from paynopay_training.simulator.days import Day
from paynopay_training.simulator.populations import POPULATIONS
from tests.training.simulator.test_bank import closing_balances, cured, key, only

BANK = SyntheticBank(accounts=100, days=200, seed=1, population="weekly")
DAYS = [Day.after(BANK.start, number) for number in range(BANK.days)]
FIRST, LAST = date(2024, 3, 4), date(2024, 5, 31)  # a Monday and a Friday

# The limit needs a warm history, and the first rule returns items that the balance covers.
POLICY = """
currency = "EUR"
fallback = "pay"
limits.max_overdraft_minor = "0.2 * features.credits_30d_minor"

[[fee]]
id = "paid"
on = "pay"
amount_minor = 5_00
tax_rate = 0.04

[[rule]]
id = "no-second-try"
when = "presentment > 1"
action = "return"
mandatory = true

[[rule]]
id = "look-at-debits"
when = 'item_type == "direct_debit"'
action = "review"
default = "pay"
"""


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    path = tmp_path_factory.mktemp("policy") / "policy.toml"
    path.write_text(POLICY)
    return path


@pytest.fixture(scope="module")
def truths():
    return []


@pytest.fixture(scope="module")
def events(policy, truths):
    engine = EngineInCharge(load_rules_only(policy), FIRST, LAST)
    return list(replace(BANK, engine=engine).events(truths.append))


def on_engine_days(events):
    return [event for event in events if FIRST <= event.time.date() <= LAST]


def item_fees(events):
    return [p for p in only(Posting, events) if p.category == "fee" and p.item_id]


def test_the_bank_does_just_what_the_engine_decides_on_its_log(policy, events):
    decisions, obeyed = on_engine_days(paynopay.decide(events, policy)), on_engine_days(events)
    paid = [p for p in only(Posting, obeyed) if p.item_id and p.outcome == "posted"]
    done = [(key(p), "pay") for p in paid] + [(key(c), "return") for c in only(ItemClosed, obeyed)]
    assert sorted(done) == sorted((key(d), d.action) for d in decisions)
    assert sorted((key(fee), -fee.amount_minor) for fee in item_fees(obeyed)) == sorted(
        (key(d), 5_20) for d in decisions if d.total_fees_minor
    )
    deciders = {"funds", "limit", "fallback", "no_review", "no-second-try"}
    assert {d.decided_by for d in decisions} == deciders


def test_officers_decide_on_the_other_days_and_the_customers_stay_the_same(events):
    def before(events):
        return [event for event in events if event.time.date() < FIRST]

    def pay(events):
        postings = (p for p in only(Posting, events) if p.category in ("salary", "gig"))
        return [(p.account_id, p.time, p.amount_minor) for p in postings]

    own = list(BANK.events())
    assert before(events) == before(own)
    assert pay(events) == pay(own)
    later = [event for event in events if event.time.date() > LAST]
    assert {fee.amount_minor for fee in item_fees(later)} == {-8_00, -12_00}
    hurried = [request.time.date() for request in only(DebitRequest, events) if request.no_review]
    assert (min(hurried), max(hurried)) == (FIRST, LAST)


def rerun_paying(favoured, events):
    """One account's events, with this item paid and every other treated as in `events`."""
    returned = set(map(key, only(ItemClosed, events)))
    fees = {key(fee): -fee.amount_minor for fee in item_fees(events)}
    population, number = POPULATIONS[BANK.population], int(favoured.account_id[4:])
    customer = population.new_customer(Random(f"{BANK.seed}/{number}"))
    account = Account(number, customer, population)
    for day in DAYS:
        plan = customer.plan(day)
        yield from account.morning(day, plan)
        keys = [(account.account_id, i.item_id, i.presentment) for i in account.items_today]
        verdicts = {k[1:]: Verdict(k not in returned, fees.get(k, 0)) for k in keys}
        yield from account.afternoon(day, plan, verdicts, pay_anyway=key(favoured)[1:])


def test_the_truth_of_an_engines_return_changes_no_other_decision(events, truths):
    returns = only(ItemClosed, events)
    assert Counter(map(key, truths)) == Counter(map(key, returns))
    expected = {}
    for item in on_engine_days(returns):
        own = [event for event in events if event.account_id == item.account_id]
        expected[key(item)] = cured(BANK, closing_balances(BANK, rerun_paying(item, own)), item)
    assert set(expected.values()) == {True, False}
    assert {key(t): t.cured for t in truths if key(t) in expected} == expected


def test_the_command_prints_the_books_from_the_engines_first_day(policy, events, tmp_path, capsys):
    first, last = (datetime.fromisoformat(str(day)) for day in (FIRST, LAST))
    options = {"population": "weekly", "policy": policy, "first": first, "last": last}
    simulate(tmp_path / "log.jsonl", BANK.accounts, BANK.days, BANK.seed, **options)
    postings = [p for p in only(Posting, events) if p.time.date() >= FIRST]
    returned = set(map(key, only(ItemClosed, events)))
    last_balances = {p.account_id: p.available_minor for p in only(Posting, events)}
    books = {
        "fees on paid items": [
            -p.amount_minor for p in item_fees(postings) if key(p) not in returned
        ],
        "fees on returned items": [
            -p.amount_minor for p in item_fees(postings) if key(p) in returned
        ],
        "interest": [-p.amount_minor for p in postings if p.category == "interest"],
        "written off": [p.amount_minor for p in postings if p.category == "write_off"],
        "overdrawn at the end": [max(0, -balance) for balance in last_balances.values()],
    }
    output = capsys.readouterr().out
    for name, amounts in books.items():
        assert sum(amounts) > 0, name
        assert f"{name}: {format_money(sum(amounts), 'EUR')}\n" in output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bundle": "bundle"}, "either --bundle"),
        ({"first": None}, "give --from"),
        ({"policy": None}, "give --bundle or --policy"),
        ({"first": "2023-12-31"}, "--from 2023-12-31 is outside .* 2024-01-01 to 2024-01-10"),
        ({"last": "2024-01-11"}, "--to 2024-01-11 is outside"),
        ({"last": "2024-01-04"}, "--to 2024-01-04 is before --from"),
        ({"policy": "usd.toml"}, "in USD, and the synthetic bank in EUR"),
        ({"share": "10%"}, "needs both --challenger and --share"),
        ({"challenger": "eur.toml"}, "needs both --challenger and --share"),
        ({"challenger": "eur.toml", "share": "0.1"}, "takes a percentage"),
        ({"challenger": "eur.toml", "share": "10%"}, "the same bundle as the champion"),
        ({"challenger": "usd.toml", "share": "10%"}, "in USD, and the synthetic bank in EUR"),
        ({"policy": None, "first": None, "decisions": "d.jsonl"}, "need the engine"),
        ({"decisions": "log.jsonl"}, "each a file of its own"),
        ({"decisions": "eur.toml"}, "both an input and the output"),
        ({"population": "daily"}, "choose monthly or weekly"),
    ],
)
def test_options_that_make_no_sense_are_refused(options, message, tmp_path):
    for currency in "usd", "eur":
        (tmp_path / f"{currency}.toml").write_text(f'currency = "{currency.upper()}"')
    read = dict.fromkeys(("bundle", "policy", "challenger", "decisions"), tmp_path.joinpath)
    read |= dict.fromkeys(("first", "last"), datetime.fromisoformat)
    given = {"policy": "eur.toml", "first": "2024-01-05"} | options
    arguments = {name: read.get(name, str)(text) for name, text in given.items() if text}
    with pytest.raises(PaynopayError, match=message):
        simulate(tmp_path / "log.jsonl", accounts=1, days=10, **arguments)
    assert not (tmp_path / "log.jsonl").exists()


def test_a_bank_with_cards_posts_just_the_fees_that_the_engine_charges(tmp_path):
    (policy := tmp_path / "policy.toml").write_text(
        POLICY.replace("tax_rate", "grace_business_days = 1\ntax_rate")
    )
    engine = EngineInCharge(load_rules_only(policy), BANK.start)
    events = list(replace(BANK, accounts=60, population="cards", engine=engine).events())
    charges = []
    decisions = paynopay.decide(events, policy, on_charge=charges.append)
    assert not any(one.total_fees_minor for one in decisions)
    assert {"overdrawn", "cleared_in_credit", "back_in_credit"} <= {one.cause for one in charges}
    fees = [e for e in only(Posting, events) if e.category == "fee" and e.item_id]
    charged = [one for one in charges if one.total_fees_minor]
    assert sorted((e.account_id, e.item_id, -e.amount_minor) for e in fees) == sorted(
        (one.account_id, one.item_id, one.total_fees_minor) for one in charged
    )


def test_in_a_trial_each_account_lives_as_it_would_with_its_bundle_in_sole_charge(policy, tmp_path):
    (strict := tmp_path / "strict.toml").write_text('currency = "EUR"\nfallback = "return"')
    champion, challenger = load_rules_only(policy), load_rules_only(strict)
    bank, decisions = replace(BANK, days=160), []
    engine = EngineInCharge(champion, FIRST, LAST, challenger, 0.3)
    events = list(replace(bank, engine=engine).events(None, decisions.append))
    for arm, bundle in ("champion", champion), ("challenger", challenger):
        alone = list(replace(bank, engine=EngineInCharge(bundle, FIRST, LAST)).events())
        mixed, whole = (
            [e for e in log if engine.trial.arm_of(e.account_id) == arm] for log in (events, alone)
        )
        assert mixed == whole
        assert events != alone
        assert {one.bundle_id for one in decisions if one.arm == arm} == {bundle.id}
    asked = [e for e in only(DebitRequest, events) if FIRST <= e.time.date() <= LAST]
    assert sorted(map(key, decisions)) == sorted(map(key, asked))


def test_the_charges_that_are_written_are_those_that_the_bank_posted(tmp_path):
    (policy := tmp_path / "policy.toml").write_text(
        POLICY.replace("tax_rate", "grace_business_days = 1\ntax_rate")
    )
    log, charges = tmp_path / "log.jsonl", tmp_path / "charges.jsonl"
    simulate(
        log, 40, 120, policy=policy, first=datetime.fromisoformat("2024-03-04"), charges=charges
    )
    written, events = ([*map(json.loads, one.read_text().splitlines())] for one in (charges, log))
    fees = [e for e in events if e.get("category") == "fee" and e.get("item_id")]
    posted_minor = -sum(e["amount_minor"] for e in fees if e["time"] >= "2024-03-04")
    assert sum(one["total_fees_minor"] for one in written) == posted_minor > 0

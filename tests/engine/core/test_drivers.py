import json

import pytest
from msgspec import UNSET

from paynopay_contracts.decisions import Driver
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.features.catalogue import DEFINITION, DEFINITIONS
from paynopay_engine.features.figures import FIGURES
from tests.bank import (
    POLICY,
    by_account,
    closed,
    event,
    posting,
    request,
    rules_only,
    run,
    untidy_events,
    with_model,
)
from tests.driven import FIRM, PERSON, SCORE, SCORED, driven

OVERDRAWN = [
    posting("p", -1_000_00, -1_000_00),
    closed("x", 3),
    request("i", 234_50, -1_000_00, 41),
]


def said(folder, effects, events=OVERDRAWN, *policy, **options):
    (decision,) = run(events, driven(folder, effects, *policy, **options)).decisions
    return [one.text.removesuffix(" the chance of cure.") for one in decision.drivers]


def test_the_three_strongest_are_named_each_with_its_figure_beside_the_typical(tmp_path):
    effects = {
        "amount_minor": (0.5, 300_00),
        "days_overdrawn_now": (-2, 3),
        "returns_12m": (-0.7, 0),
        "shortfall_minor": (1, 2_000_00),
    }
    (decision,) = run(OVERDRAWN, driven(tmp_path, effects)).decisions
    assert decision.drivers == [
        Driver(code, way, f"{fact} than the typical {typical}, which {way} the chance of cure.")
        for code, way, fact, typical in (
            (
                "days_overdrawn",
                "lowers",
                "The account has been overdrawn for 41 days in a row, more",
                3,
            ),
            (
                "shortfall",
                "raises",
                "The overdraft after paying would be EUR 1,234.50, less",
                "EUR 2,000.00",
            ),
            (
                "returned_items",
                "lowers",
                "The number of items returned in the past year is 1, more",
                0,
            ),
        )
    ]


def test_the_figure_is_that_of_the_feature_which_drove_its_group(tmp_path):
    effects = {"returns_12m": (0.2, 4), "days_since_return": (-1, 90), "returns_3m": (-0.4, 0)}
    assert said(tmp_path, effects) == [
        "An item was last returned 38 days ago, less than the typical 90, which lowers"
    ]


@pytest.mark.parametrize(
    "effects",
    [
        {"shortfall_minor": (1, 500_00)},  # a larger overdraft than is typical, said to help
        {"shortfall_minor": (1, 1_234_50)},
        {"shortfall_minor": (0.1, 2_000_00), "shortfall_to_amount": (0.9, 1)},
        {"shortfall": 1},
    ],
)
def test_no_figure_is_given_that_reads_backwards_or_did_little(tmp_path, effects):
    assert said(tmp_path, effects) == ["On the whole, the size of the overdraft raises"]


def test_a_figure_that_is_unknown_or_nil_has_its_own_sentence_and_a_slight_driver_none(tmp_path):
    effects = {
        "days_to_payday": (-1, 9),
        "days_overdrawn_now": (0.5, 0),
        "amount_minor": (0.09, 500),
    }
    assert said(tmp_path, effects, [request("i", 100, 0)]) == [
        "Too little is known of the timing of the account's income, which lowers",
        "The account was not overdrawn at yesterday's close, which raises",
    ]


def test_money_has_its_currency_s_decimals(tmp_path):
    events, policy = [request("i", 12_000, 0, currency="JPY")], SCORED.replace("EUR", "JPY")
    assert said(tmp_path, {"amount_minor": (-1, 999.7)}, events, policy, currency="JPY") == [
        "The item is for JPY 12,000, more than the typical JPY 1,000, which lowers"
    ]


@pytest.mark.parametrize(
    ("score", "kind", "facts"),
    [
        (612, "person", ["612, more than the typical 0.50", 'not a "firm"']),
        (-0.25, 'a "firm"', ["-0.25, less than the typical 0.50", 'a "firm"']),
        (0.5, None, ["0.50", "not given"]),
    ],
)
def test_an_attribute_is_a_driver_of_its_own_and_its_text_stays_text(tmp_path, score, kind, facts):
    asked = request("i", 100, 0, attributes={"score {0}": score, "kind": kind})
    assert said(tmp_path, {SCORE: (2, 0.5), FIRM: (1, 1), PERSON: (0.2, 0)}, [asked]) == [
        f"The account's {name} is {fact}, which raises"
        for name, fact in zip(("score {0}", "kind"), facts, strict=True)
    ]


def test_a_customer_hears_only_the_policy_s_words_for_what_told_against_a_model_s_return(tmp_path):
    policy = (
        SCORED
        + """limits.max_overdraft_minor = 500_00
    [adverse_action]
    shortfall = 'The overdraft is "large" {amount}.'
    income = "Your income is low."
    item = "The item is large."
    """
    )
    effects = {"payday": -3, "income": 2, "shortfall": -1, "item": -0.5}
    events = [request("i", amount, 0, account=str(amount)) for amount in (100_00, 1, 600_00)]
    returned, paid, limited = run(events, driven(tmp_path, effects, policy)).decisions
    assert returned.customer_message.endswith('covered it. The overdraft is "large" {amount}.')
    assert (paid.action, limited.decided_by) == ("pay", "limit")
    assert paid.customer_message.endswith("covered it.")
    assert limited.customer_message.endswith("covered it.")


def test_a_mistyped_code_is_refused():
    with pytest.raises(PaynopayError, match=r"no driver has this code.*days_overdrawn"):
        rules_only(POLICY + 'adverse_action.day_overdrawn = "x"')


def test_a_review_keeps_its_drivers_to_its_end(tmp_path):
    policy = SCORED + "review = {probability_from = 0.4, probability_below = 0.6}"
    answer = event("override", 0.1, item_id="i", revision=1, action="pay")
    first, last = run(
        [request("i", 100, 0), answer], driven(tmp_path, {"item": 1}, policy)
    ).decisions
    assert len(first.drivers) == 1
    assert last.drivers == first.drivers


def test_an_older_bundle_and_an_unscored_item_have_none(tmp_path):
    older = with_model(tmp_path, SCORED, {"amount_minor": 0.0})
    assert "drivers" not in json.loads(run([request("i", 100, 0)], older).messages[0])
    assert (
        run([request("i", 100, 100)], driven(tmp_path, {"item": 1})).decisions[0].drivers is UNSET
    )


def test_batches_are_invisible(tmp_path):
    bundle, events = driven(tmp_path, {"outlook": 1, "spending": -2}), untidy_events(1, 400)
    assert by_account(run(events, bundle, 1).decisions) == by_account(run(events, bundle).decisions)


def test_every_feature_with_a_direction_has_a_figure_and_every_figure_a_direction():
    assert {one.name for one in DEFINITIONS if one.direction} <= FIGURES.keys()
    assert all(
        bool(DEFINITION[name].direction) != bool(one.expected) for name, one in FIGURES.items()
    )

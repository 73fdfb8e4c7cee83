import json

import pytest
from msgspec import UNSET

from paynopay_contracts.decisions import Driver
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.features.catalogue import COLUMN, DEFINITIONS
from paynopay_engine.features.drivers import DRIVERS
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
from tests.driven import SCORED, driven


def test_the_three_strongest_are_named_each_with_its_figure(tmp_path):
    effects = {"item": 0.5, "days_overdrawn": -2, "returned_items": -0.7, "shortfall": 1}
    events = [
        posting("p", -1_000_00, -1_000_00),
        closed("x", 3),
        request("i", 234_50, -1_000_00, 41),
    ]
    (decision,) = run(events, driven(tmp_path, effects)).decisions
    assert decision.drivers == [
        Driver("days_overdrawn", "lowers", "Overdrawn for 41 days in a row."),
        Driver("shortfall", "raises", "Paying would leave the account EUR 1,234.50 overdrawn."),
        Driver("returned_items", "lowers", "1 item returned in the past year."),
    ]


def test_a_figure_that_is_unknown_or_nil_has_its_own_sentence_and_a_slight_driver_none(tmp_path):
    bundle = driven(tmp_path, {"payday": -1, "days_overdrawn": 0.5, "item": 0.09})
    (decision,) = run([request("i", 100, 0)], bundle).decisions
    assert [one.text for one in decision.drivers] == [
        "No payday is known.",
        "Not overdrawn at yesterday's close.",
    ]


def test_money_has_its_currency_s_decimals(tmp_path):
    bundle = driven(tmp_path, {"item": 1}, SCORED.replace("EUR", "JPY"), currency="JPY")
    (decision,) = run([request("i", 12_000, 0, currency="JPY")], bundle).decisions
    assert decision.drivers[0].text == "An item of this kind, for JPY 12,000."


@pytest.mark.parametrize(
    ("score", "kind", "endings"),
    [
        (612, "person", ["612.", "person."]),
        (-0.25, 'a "firm"', ["-0.25.", 'a "firm".']),
        (None, "trust", ["not given.", "a rare one, or not given."]),
    ],
)
def test_an_attribute_is_a_driver_of_its_own_and_its_text_stays_text(
    tmp_path, score, kind, endings
):
    bundle = driven(tmp_path, {"attributes.score {0}": 2, "attributes.kind": 1})
    asked = request("i", 100, 0, attributes={"score {0}": score, "kind": kind})
    (decision,) = run([asked], bundle).decisions
    assert [one.text for one in decision.drivers] == [
        f"The account's {name} is {ending}"
        for name, ending in zip(("score {0}", "kind"), endings, strict=True)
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


def test_each_driver_s_figure_is_one_of_its_own_features():
    assert all(DEFINITIONS[COLUMN[one.figure]].driver is one for one in DRIVERS.values())

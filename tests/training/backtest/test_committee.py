"""Rules, sweeps, the peak, the file of items and what customers bear, worked out by hand."""

import csv

import pytest

from paynopay_training.backtest import what_ifs
from paynopay_training.backtest.sweep_tables import nightly_in_brief
from tests.bank import posting
from tests.training.backtest.past import FEE, PAYING, RETURNING, item, late, many, on

pytestmark = pytest.mark.usefixtures("no_report")

TARIFF = RETURNING + FEE
RULES = """
[[rule]]
id = "cheques"
when = 'item_type == "cheque"'
action = "pay"
[[rule]]
id = "students"
when = 'has(attributes.student)'
action = "waive"
[[rule]]
id = "idle"
when = 'item_type == "barter"'
action = "return"
"""
RULED = (
    item("A", 100_00, 0, "cured", p=0.01, item_type="cheque"),
    item("B", 100_00, 0, "unpaid", p=0.01, item_type="cheque"),
    item("C", 100_00, 0, "cured", p=0.99, item_type="cheque"),
    item("D", 100_00, 0, "cured", p=0.99, attributes={"student": True}),
)


def test_a_rule_is_worth_what_would_be_lost_without_it(backtest):
    rules = backtest(*RULED, bundles=[TARIFF + RULES]).rules["bundle"]
    assert {name: (r.hits, r.changed, r.worth_minor["realised"]) for name, r in rules.items()} == {
        # A earns 10.11, and its return would cost 5.00. B never repays, and interest mounts.
        "cheques": (3, 2, 15_11 + 10_00 + 11_11 - 111_14),
        "students": (1, 0, -10_01),
        "idle": (0, 0, 0),
    }


def test_rules_past_those_that_are_valued_still_have_their_hits(backtest, monkeypatch):
    monkeypatch.setattr(what_ifs, "MOST_RULES_VALUED", 0)
    cheques = backtest(*RULED, bundles=[TARIFF + RULES]).rules["bundle"]["cheques"]
    assert (cheques.hits, cheques.worth_minor) == (3, None)


def test_a_sweep_changes_one_setting_and_keeps_the_rest(backtest):
    period = item("A", 90_00, 0, "cured", p=0.97), item("B", 400_00, 0, "unpaid", p=0.85)
    sweeps = backtest(*period, bundles=[TARIFF + "[limits]\nmax_overdraft_minor = 450_00"]).sweeps

    def net(points):
        return {point.at: point.net_value_minor["realised"] for point in points}

    good, bad = 10_10, 10_00 + 41_41 - 411_14  # a day's interest on 100.00, and 101 days' on 410.00
    assert net(sweeps["fixed_limit"].limits) == {0: -5_00, 100_00: good, 500_00: good + bad}
    assert net(sweeps["bundle"].limits) == {0: -5_00, 100_00: good, 500_00: good}
    cutoffs = net(sweeps["bundle"].cutoffs)
    assert [cutoffs[at] for at in (0.8, 0.9, 0.98)] == [good + bad, good, -5_00]


def test_a_nightly_limit_that_is_the_same_all_day_earns_what_it_does_live(backtest):
    period = many("cured", 0.5, 5), late(3, 0.5, 2), item("A", 400_00, 0, "unpaid", 4)
    opened = [posting("first", 1, 0, -1, account=one["account_id"]) for p in period for one in p]
    policy = PAYING + FEE + "[limits]\nmax_overdraft_minor = 300_00"
    summary = backtest(opened, *period, policies=[policy], nightly=True)
    nightly, live = summary.sweeps["policy"].nightly, summary.results["policy"].realised
    assert (nightly.paid, nightly.net_value_minor) == (8, {"realised": live.net_value_minor})


def test_a_nightly_limit_knows_nothing_of_the_morning(backtest):
    """The rule pays only after a credit. For A that came the day before, and for B too late."""
    rule = '[[rule]]\nid = "r"\nwhen = "features.credits_30d_minor > 0.0"\naction = "pay"\n'
    opened = [posting("first", -20_00, -20_00, -5, account=one) for one in "AB"]
    credits_ = [posting("c", 20_00, 0, day, account=one) for one, day in (("A", 0), ("B", 0.9))]
    items = (item(one, 90_00, 0, "cured", 1) for one in "AB")
    summary = backtest(opened, credits_, *items, policies=[TARIFF + rule], nightly=True)
    nightly, live = summary.sweeps["policy"].nightly, summary.results["policy"].realised
    assert (live.paid, nightly.paid, nightly.good_returned) == (2, 1, 1)
    assert live.net_value_minor - nightly.net_value_minor["realised"] == 10_10 + 5_00
    assert list(nightly_in_brief(summary)) == [
        "As a nightly limit, the policy earns EUR 15 less than it does live."
    ]


def test_the_best_matrix_is_written_as_a_policy_that_earns_the_same(backtest, tmp_path):
    history = (
        many("cured", 0.5),
        item("A", 50_00, 0, "cured", 45),
        item("B", 900_00, 0, "unpaid", 45),
    )
    wanted = backtest(*history, policies=[TARIFF], first=40).realised_minor["limit_matrix"]
    written = (tmp_path / "out" / "limit-matrix.toml").read_text()
    assert wanted > 0
    assert backtest(*history, policies=[written], first=40).realised_minor["policy"] == wanted


def test_the_peak_is_of_what_was_outstanding_at_once(backtest):
    brief = item("A", 500_00, 0, "cured", 3, p=0.99) + item("B", 400_00, 0, "cured", 4, p=0.99)
    peaks = backtest(late(2, 0.01), brief, bundles=[TARIFF]).peaks
    assert (peaks["bundle"].overdraft_minor, peaks["bundle"].day) == (510_00, on(3))
    assert peaks["pay_all"].overdraft_minor == pytest.approx(730_00, abs=10)
    assert (peaks["return_all"].overdraft_minor, peaks["return_all"].day) == (0, None)


def test_the_file_has_every_uncovered_item_and_adds_up_to_the_summary(backtest, tmp_path):
    others = (
        item("R", 1_00, 0, "returned"),
        item("X", 1_00, 0, "cancelled"),
        item("Y", 1_00, 0, "cured", 90),
    )
    period = many("cured", 0.99, 1), late(1, 0.99), late(1, 0.99, 0, "lost", "write_off"), *others
    summary = backtest(*period, bundles=[TARIFF], last=95)
    with (tmp_path / "out" / "items.csv").open(newline="") as file:
        rows = {row["account_id"]: row for row in csv.DictReader(file)}
    assert {
        name: (r["outcome"], r["ending"], r["days_outstanding"]) for name, r in rows.items()
    } == {
        "cured0": ("cured", "repaid", "1"),
        "late0": ("not_cured", "repaid", "73"),
        "lost0": ("not_cured", "written_off", "73"),
        "R": ("unobserved", "", ""),
        "X": ("cancelled", "", ""),
        "Y": ("immature", "", ""),
    }
    for name, totals in (
        ("net_value", summary.net_value_minor),
        ("realised", summary.realised_minor),
    ):
        assert (
            sum(int(row[f"bundle_{name}_minor"] or 0) for row in rows.values()) == totals["bundle"]
        )


def test_what_customers_bear_counts_every_fee_with_its_tax_over_all_accounts(backtest):
    often = [
        item(account, 10_00, 0, "cured", 7 * week, name=f"i{week}")
        for account, weeks in (("A", 13), ("B", 7), ("C", 6))
        for week in range(weeks)
    ]
    quiet = [posting("pay", 1, 1, account=f"Q{n}") for n in range(7)]
    policy = PAYING + FEE + "tax_rate = 0.1\n"
    burden = backtest(*often, quiet, policies=[policy], last=364, ends=420).customers["policy"]
    assert (burden.accounts, burden.days, burden.accounts_charged) == (10, 365, 3)
    assert (burden.fees_per_account_year_minor, burden.heaviest_tenth_share) == (28_60, 0.5)
    assert (burden.accounts_over_6_a_year, burden.accounts_over_12_a_year) == (2, 1)
    # No account is said to pay more often than it did, which a yearly cap may forbid.
    brief = backtest(*often, quiet, policies=[policy], last=48).customers["policy"]
    assert (brief.accounts_over_6_a_year, brief.accounts_over_12_a_year) == (2, 0)

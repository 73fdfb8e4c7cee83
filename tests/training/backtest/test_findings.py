"""Every figure here is worked out by hand. See `past.py` for the economics."""

import json

import pytest

from paynopay_training.backtest.conclusion import conclusions_of
from paynopay_training.items.strategies import Limit
from paynopay_training.items.words import plain
from tests.training.backtest.past import (
    FEE,
    RETURNING,
    item,
    late,
    many,
    run_off_of_a_tenth,
)
from tests.training.reports.pages import rows_of

pytestmark = pytest.mark.usefixtures("no_report")

TARIFF = RETURNING + FEE
DEARER = TARIFF.replace("amount_minor = 10_00", "amount_minor = 12_00")
EARLIER = item("E", 1_00, 0, "cured", -60)  # so the best limit is 1.00
WISE = many("cured", 0.99) + many("unpaid", 0.01)


def test_a_lone_candidate_must_beat_the_best_of_the_limit_the_matrix_and_the_bank(backtest):
    def finding(*period):
        (found,) = backtest(EARLIER, *period, bundles=[TARIFF]).findings
        return found.rival, found.standing

    assert finding(WISE) == ("fixed_limit", "ahead")
    assert finding(many("cured", 0.99), many("cured", 0.01, 9, "doubted")) == ("bank", "behind")
    assert finding(many("cured", 0.99), many("unpaid", 0.01, 1)) == ("bank", "unclear")


def test_a_model_with_no_proven_skill_is_never_clearly_ahead(backtest, tmp_path):
    def standing(auc_interval):
        (tmp_path / "b0").mkdir(exist_ok=True)
        figures = {"test": {"auc_interval": auc_interval}}
        (tmp_path / "b0" / "metrics.json").write_text(json.dumps(figures))
        summary = backtest(EARLIER, WISE, bundles=[TARIFF])
        return summary.findings[0].standing, summary.by_item_type["direct_debit"]["bundle"].standing

    assert standing([0.51, 0.9]) == ("ahead", "ahead")
    assert standing([0.49, 0.9]) == ("unclear", "unclear")


@pytest.mark.parametrize(
    ("other", "standing", "opposite"),
    [
        (DEARER, "ahead", "behind"),
        (TARIFF + "# Only a comment\n", "tie", "tie"),
        # It pays the doubtful, too many of whom are written off.
        (TARIFF.replace("= 0.5", "= 0.01"), "behind", "ahead"),
        # It pays them for fear of returning them, which only its own assumptions reward.
        (TARIFF.replace("= 5_00", "= 500_00"), "unclear", "unclear"),
        # It charges no fee, and values the returns that follow differently.
        (TARIFF.replace("= 5_00", "= 6_00") + "de_minimis_minor = 100_00\n", "behind", "ahead"),
    ],
)
def test_swapping_two_candidates_only_turns_the_finding_round(backtest, other, standing, opposite):
    events = (
        run_off_of_a_tenth(),
        many("cured", 0.99),
        many("cured", 0.6, 90, "maybe"),
        late(60, 0.6),
        many("cured", 0.2, 40, "few"),
        late(90, 0.2, 0, "many", "write_off"),
    )
    said, gains = [], []
    for bundles, expected in (([TARIFF, other], standing), ([other, TARIFF], opposite)):
        summary = backtest(*events, bundles=bundles)
        (finding,) = summary.findings
        assert (finding.candidate, finding.rival) == ("bundle_2", "bundle_1")
        assert finding.standing == expected
        for named, text in zip(summary.candidates.values(), bundles, strict=True):
            named.name = "old" if text is TARIFF else "new"
        said += conclusions_of(summary)
        gains.append((finding.gain.gain_minor, finding.gain_by_own_costs.gain_minor))
    assert said[0] == said[1]
    assert said[0].advice.startswith(
        {"ahead": "Prefer bundle new", "behind": "Prefer bundle old"}.get(standing, "This period")
    )
    # What is said to hold by a candidate's own costs is what it gets when it is named first.
    assert gains[0] == (-gains[1][1], -gains[1][0])


def test_each_challenger_has_its_finding_and_its_differences(backtest, monkeypatch, tmp_path):
    monkeypatch.undo()
    summary = backtest(many("cured", 0.99), bundles=[TARIFF, DEARER, TARIFF], policies=[TARIFF])
    assert [one.standing for one in summary.findings] == ["ahead", "tie", "behind"]
    assert "60 more than bundle b0" in str(conclusions_of(summary)[0])
    (fee,) = summary.differences["bundle_2"]
    assert (fee.setting, fee.first, fee.own) == ("fee.paid.amount_minor", 10_00, 12_00)
    assert summary.differences["bundle_3"] == []
    assert "model" in [one.setting for one in summary.differences["policy"]]
    page = (tmp_path / "out" / "report.html").read_text()
    assert "between bundle b0 and bundle b2: decide on other grounds" in page
    assert rows_of(page, "How bundle b0 and bundle b1 differ")[1:3] == [
        ["Fee on a paid item", "EUR 10.00", "EUR 12.00"],
        ["So customers would have paid, in fees", "EUR 300", "EUR 360"],
    ]
    assert "_minor" not in page


def test_differences_are_in_words_and_in_each_table_s_own_currency(backtest):
    other = TARIFF.replace("0.415", "0.2") + (
        'tax_rate = 0.04\n[[fee]]\nid = "extra"\non = "pay"\namount_minor = 1_00\n'
        f"[limits]\nmax_overdraft_minor = '{Limit(None, 50, 20).setting}'\n"
        '[[scope]]\nid = "yen"\ncurrency = "JPY"\neconomics.wrong_return_cost_minor = 500\n'
        "limits.max_overdraft_minor = 9000\n"
    )
    differences = backtest(many("cured", 0.99), policies=[TARIFF, other]).differences["policy_2"]
    assert {
        ("Interest rate on overdrafts", "41.5%", "20%"),
        ("Overdraft limit", "none", "50% of monthly income, until 20 days overdrawn"),
        ("Fee on a paid item (paid): tax rate", "0%", "4%"),
        ("Fee on a paid item (extra)", "none", "EUR 1.00"),
        ("Scope yen: assumed cost of returning a good item", "none", "JPY 500"),
    } <= {tuple(map(plain, one.in_words)) for one in differences}


def test_each_segment_takes_the_test_by_its_own_results(backtest):
    safe, risky = ({"attributes": {"segment": name}} for name in ("safe", "risky"))
    period = (
        many("cured", 0.99, 90, **safe)
        + many("unpaid", 0.01, 90, **safe)
        + many("returned", 0.99, 5, **risky)
    )
    segments = backtest(EARLIER, period, bundles=[TARIFF]).by_segment
    assert {name: part["bundle"].standing for name, part in segments.items()} == {
        "safe": "ahead",
        "risky": "behind",
    }

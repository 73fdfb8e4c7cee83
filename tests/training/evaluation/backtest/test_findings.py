"""Every figure here is worked out by hand. See `past.py` for the economics."""

import json

import pytest

from paynopay_training.evaluation.backtest.conclusion import conclusions_of
from paynopay_training.evaluation.backtest.differences import Difference
from tests.training.evaluation.backtest.past import (
    FEE,
    RETURNING,
    item,
    late,
    many,
    run_off_of_a_tenth,
)

pytestmark = pytest.mark.usefixtures("no_report")

TARIFF = RETURNING + FEE
DEARER = TARIFF.replace("amount_minor = 10_00", "amount_minor = 12_00")
EARLIER = item("E", 1_00, 0, "cured", -60)


def test_the_realised_result_follows_each_overdraft_to_its_end(backtest):
    period = many("cured", 0.99, 1) + late(2, 0.99) + late(1, 0.99, 0, "bad", "write_off")
    summary = backtest(
        run_off_of_a_tenth(), period, many("unpaid", 0.99, 1, day=50), bundles=[TARIFF]
    )
    result = summary.results["bundle"]
    assert result.net_value_minor == 11_00 - 4 * 50_00
    # Interest is 0.10 a day. Of the 43 that lasted more than 50 days, 5 were lost.
    assert result.realised.fees_minor == 30_00
    assert result.realised.interest_minor == 10 + 2 * 7_30
    assert (result.realised.written_off_minor, result.realised.open_minor) == (100_00, 100_00)
    assert result.realised.provision_minor == round(100_00 * 5 / 43)
    assert summary.realised_minor["bundle"] == 30_00 + 14_70 - 100_00 - 11_63
    assert summary.run_off.loss_given_default == round(5 / 43, 4)
    assert result.measured.net_value_minor == 10_10 - 4 * 11_63
    # Against returning everything, it gains 16.00 and risks 400.00.
    assert result.against["fixed_limit"].turning_loss_rate == 0.04


def test_a_lead_that_rests_on_too_high_a_loss_rate_is_not_clear(backtest):
    """The model avoids items that are not cured, which the best limit pays. Few are lost."""
    earlier = many("cured", 0.5, 200, "good", day=-200)
    period = many("cured", 0.99, 100) + many("cured", 0.01, 60, "doubted") + late(40, 0.01)
    summary = backtest(
        run_off_of_a_tenth(), earlier, period, bundles=[TARIFF.replace("= 0.5", "= 0.7")]
    )
    (finding,) = summary.findings
    assert finding.headline.gain.interval_minor[0] > 0
    assert finding.checks[1].gain.gain_minor < 0
    assert (finding.standing, finding.doubts[0]) == ("unclear", "measured")


def test_a_model_with_no_proven_skill_is_never_clearly_ahead(backtest, tmp_path):
    def standing(auc_interval):
        (tmp_path / "b0").mkdir(exist_ok=True)
        figures = {"test": {"auc_interval": auc_interval}}
        (tmp_path / "b0" / "metrics.json").write_text(json.dumps(figures))
        summary = backtest(EARLIER, many("cured", 0.99), bundles=[TARIFF])
        return summary.findings[0].standing, summary.by_item_type["direct_debit"]["bundle"].standing

    assert standing([0.51, 0.9]) == ("ahead", "ahead")
    assert standing([0.49, 0.9]) == ("unclear", "unclear")


@pytest.mark.parametrize(
    ("other", "standing", "opposite", "basis"),
    [
        (DEARER, "ahead", "behind", "assumed"),
        (TARIFF + "# Only a comment\n", "tie", "tie", "assumed"),
        # It pays the doubtful, which is worth it at a loss rate of a tenth and not at a half.
        (TARIFF.replace("= 0.5", "= 0.1"), "ahead", "behind", "measured"),
        # It pays them for fear of returning them, which only its own assumptions reward.
        (TARIFF.replace("= 5_00", "= 500_00"), "unclear", "unclear", "assumed"),
    ],
)
def test_swapping_two_candidates_only_turns_the_finding_round(
    backtest, other, standing, opposite, basis
):
    events = (
        run_off_of_a_tenth(),
        many("cured", 0.99),
        many("cured", 0.6, 90, "maybe"),
        late(60, 0.6),
    )
    for bundles, expected in (([TARIFF, other], standing), ([other, TARIFF], opposite)):
        (finding,) = backtest(*events, bundles=bundles).findings
        assert (finding.candidate, finding.rival) == ("bundle_2", "bundle_1")
        assert (finding.standing, finding.basis) == (expected, basis)


def test_each_challenger_has_its_finding_and_its_differences(backtest, monkeypatch, tmp_path):
    monkeypatch.undo()
    summary = backtest(many("cured", 0.99), bundles=[TARIFF, DEARER, TARIFF], policies=[TARIFF])
    assert [one.standing for one in summary.findings] == ["ahead", "tie", "behind"]
    assert "60 more than bundle b0" in conclusions_of(summary)[0].headline
    assert summary.differences["bundle_2"] == [Difference("fee.paid.amount_minor", 10_00, 12_00)]
    assert summary.differences["bundle_3"] == []
    assert "model" in [one.setting for one in summary.differences["policy"]]
    page = (tmp_path / "out" / "report.html").read_text()
    assert "A tie" in page
    assert "fee.paid.amount_minor" in page


def test_a_segment_whose_returned_items_could_undo_its_lead_is_not_ahead(backtest):
    safe, risky = ({"attributes": {"segment": name}} for name in ("safe", "risky"))
    period = (
        many("cured", 0.99, **safe)
        + many("cured", 0.99, 30, "r", **risky)
        + many("returned", 0.99, **risky)
    )
    segments = backtest(EARLIER, period, bundles=[TARIFF]).by_segment
    assert segments["risky"]["bundle"].against["fixed_limit"].interval_minor[0] > 0
    assert {name: part["bundle"].standing for name, part in segments.items()} == {
        "safe": "ahead",
        "risky": "unclear",
    }

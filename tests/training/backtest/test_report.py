import json
import re

import pytest

from tests.bank import paynopay, told_the_chance, write_events
from tests.training.backtest.past import FEE, PAYING, RETURNING, item, many, on, the_end
from tests.training.reports.pages import opening_of, rows_of

TARIFF = RETURNING + FEE
EARLIER = item("E", 1_00, 0, "cured", -60)  # so the best limit is 1.00
WISE = many("cured", 0.99) + many("unpaid", 0.01)


def test_the_bank_s_text_stays_text_and_the_page_needs_nothing_else(
    backtest, disagreements, tmp_path
):
    markup = "<script>alert(1)</script>"
    odd = {"item_type": markup, "attributes": {"segment": "<b>"}, "name": "@cmd"}
    backtest(item("=1+1", 100_00, 0, "cured", p=0.99, **odd), bundles=[TARIFF])
    page = (tmp_path / "out" / "report.html").read_text()
    assert "&lt;script&gt;" in page
    assert not re.search(r"<script|<b>|\bsrc=|href=\"(?!#|data:)", page)
    assert "synthetic" not in page.lower()
    (row,) = disagreements()
    assert (row["account_id"], row["item_id"], row["item_type"]) == ("'=1+1", "'@cmd", markup)


def test_the_page_says_where_its_log_came_from(backtest, tmp_path):
    backtest(many("cured", 0.99, synthetic=True, floor_minor=150_00), bundles=[TARIFF])
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Synthetic data" in page
    assert "A floor of EUR\N{NO-BREAK SPACE}150.00" in page


@pytest.mark.parametrize(
    ("period", "advice", "words"),
    [
        (WISE, "Take bundle b0 on to a shadow run", "453 more than the best fixed limit"),
        (many("unpaid", 0.99), "Do not adopt bundle b0", "2,701 less than"),
        (many("cured", 0.99), "There is no gain", "the same as the bank's own decisions"),
        (many("cured", 0.99, 2) + many("unpaid", 0.01), "Test bundle b0 further", "30 more than"),
    ],
)
def test_the_page_opens_with_advice_that_is_firm_only_if_chance_cannot_undo_the_lead(
    backtest, tmp_path, period, advice, words
):
    backtest(EARLIER, period, bundles=[TARIFF])
    said = opening_of((tmp_path / "out" / "report.html").read_text())
    assert said.startswith(advice)
    assert words in said


def test_the_page_says_what_made_the_returns_and_marks_the_settings_in_force(backtest, tmp_path):
    large = [e for n in range(9) for e in item(f"L{n}", 400_00, 0, "cured", p=0.99)]
    limited = TARIFF + "[limits]\nmax_overdraft_minor = 150_00"
    backtest(EARLIER, large, many("cured", 0.99), many("unpaid", 0.01, 1), bundles=[limited])
    page = (tmp_path / "out" / "report.html").read_text()
    assert opening_of(page).endswith("The overdraft limit decided 90% of the returned items.")
    assert rows_of(page, "What decided")[1:] == [
        ["The overdraft limit", "9", "0"],
        ["The model", "1", "30"],
    ]
    steps = [row[0].removesuffix(" earned most") for row in rows_of(page, "Other limits")]
    assert steps[1:5] == ["EUR 0.00", "EUR 1.00", "EUR 100.00", "EUR 150.00 current"]
    assert "By expected value current" in steps


def test_a_row_sets_every_figure_against_one_rival_and_its_tag_follows_from_them(
    backtest, tmp_path
):
    # The model learnt from these days, so the lead is not called clear, whatever its interval.
    summary = backtest(item("E", 1_00, 0, "cured", -1_600), WISE, bundles=[TARIFF], first=-1_523)
    assert summary.findings[0].standing == "unclear"
    page = (tmp_path / "out" / "report.html").read_text()
    assert "Bundle b0, less the best fixed limit" in page
    rows = rows_of(page, "By item type")
    _, tag, _, interval, paid, good_returned = next(r for r in rows if r[0] == "direct_debit")
    assert (tag, interval[0], paid, good_returned) == ("Earned more", "+", "+30", "−30")


def test_a_pair_that_a_plain_rival_beats_is_told_so(backtest):
    summary = backtest(many("cured", 0.01), bundles=[TARIFF, RETURNING])
    assert "A rival earned more" in [one.heading for one in summary.cautions]


@pytest.mark.parametrize(("first", "word"), [(-1_523, "overlaps"), (-1_522, None)])
def test_a_period_that_the_model_learnt_from_is_warned_of(backtest, tmp_path, capsys, first, word):
    assert str(on(-1_523)) == "2020-12-31"  # the model's last day of training
    earlier = item("E", 1_00, 0, "cured", -1_600)
    summary = backtest(earlier, WISE, bundles=[TARIFF], first=first)
    page = (tmp_path / "out" / "report.html").read_text()
    for text in (page, capsys.readouterr().err):
        assert ("overlaps the training data" in text) == bool(word)
    assert summary.findings[0].standing == ("unclear" if word else "ahead")


@pytest.mark.slow
def test_the_command_takes_several_candidates_after_one_option_or_several(tmp_path):
    write_events(tmp_path / "log", [*many("cured", 0.99), *the_end()])
    for name in "abc":
        told_the_chance(tmp_path / name, TARIFF)
    for name in ("p.toml", "q.toml"):
        (tmp_path / name).write_text(PAYING)
    words = "log --from 2025-03-01 --to 2025-03-31 --bundle a --bundle b c --policy p.toml q.toml"
    done = paynopay("backtest", *words.split(), "-o", "out", cwd=tmp_path)
    assert done.stdout.endswith("Report: out/report.html\n")
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert {key: named["name"] for key, named in summary["candidates"].items()} == {
        **{"bundle_1": "a", "bundle_2": "b", "bundle_3": "c"},
        **{"policy_1": "p.toml", "policy_2": "q.toml"},
    }
    assert summary["net_value_minor"]["bundle_3"] == 30 * 11_00

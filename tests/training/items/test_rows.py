import json
from functools import partial

import numpy as np
import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.features.catalogue import COLUMN, FEATURE_NAMES
from paynopay_training.items import buckets
from tests.bank import closed, event, posting, request, run, untidy_events, update
from tests.training.overdrafts import history_of

IN_TWO_CURRENCIES = """currency = "EUR"
scope = [{id = "dollars", currency = "USD", economics.wrong_return_cost_minor = 5}]"""


@pytest.fixture
def read(tmp_path):
    return partial(history_of, tmp_path)


def test_a_row_is_a_first_request_that_the_banks_balance_does_not_cover(read):
    events = [
        request("covered", 60, 100),
        request("covered-only-alone", 60, 100),
        request("covered-only-alone", 60, 100),
        posting("p", -500, -400, account="B", item_id="settled"),
        request("settled", 500, 100, account="B"),
        request("plain", 101, 100, account="C"),
    ]
    rows = read(events).rows
    assert rows.line.tolist() == [2, 6]
    assert rows.shortfall_minor.tolist() == [20, 1]


def test_a_row_has_the_features_that_its_decision_used(read):
    events = untidy_events(seed=1, count=6_000, accounts=3)
    rows = read(events).rows
    decisions = {d.source_offset + 1: d for d in run(events, batch_size=77).decisions}
    live = [json.loads(bytes(decisions[line].features)) for line in rows.line.tolist()]
    assert len(rows) > 1_000
    matrix = np.array([[row[name] for name in FEATURE_NAMES] for row in live], np.float32)
    assert np.array_equal(matrix, rows.engine_features, equal_nan=True)


def test_nothing_logged_after_a_request_changes_its_row(read):
    before = [posting("old", 900, 100, -20), update(-9, risk=1), request("i", 300, 100)]
    backdated = [posting("late", 7_000, 7_100, -3), update(-2, risk=9), posting("next", 5, 5, 1)]
    first, second = read(before).rows, read(before + backdated).rows
    assert np.array_equal(first.engine_features, second.engine_features, equal_nan=True)
    assert first.attributes == second.attributes == [{"risk": 1}]


def test_an_idle_accounts_windows_age(read):
    rows = read([posting("in", 900, 0), request("i", 5, 0, 20), request("j", 5, 0, 60)]).rows
    assert rows.engine_features[:, COLUMN["credits_30d_minor"]].tolist() == [900, 0]


def test_a_log_gives_the_same_rows_however_it_is_cut_into_parts(read, monkeypatch):
    events = untidy_events(seed=2, count=3_000, accounts=40)
    whole = read(events)
    for name, size in (("_MAX_BUCKETS", 3), ("_BUFFER_EVENTS", 100), ("PART_EVENTS", 200)):
        monkeypatch.setattr(buckets, name, size)
    cut = read(events)
    sizes = cut.past.each("", lambda part: len(part.entries()))
    assert len(sizes) > 5
    assert max(sizes) < 600
    own = "part", "entry", "ended", "posted"  # places within a part
    assert cut.rows.frame.drop(own).equals(whole.rows.frame.drop(own))


def test_rejected_lines_are_counted_and_the_first_are_named(read):
    rejects = read([request("i", 9, 0), b"{", request("j", 9, 0, currency="USD")]).past.rejects
    assert rejects.causes == {"invalid": 1, "currency": 1}
    assert "line 3: the policy has no terms for USD" in str(rejects)


@pytest.mark.parametrize(
    ("events", "message"),
    [
        ([], "nothing to learn from"),
        ([request("i", 5, 9)], "no debit request that its balance does not cover"),
        ([request("i", 9, 0, currency="CZK")], "line 1: the policy has no terms for CZK"),
        (
            [request("i", 9, 0), request("i", 9, 0, account="B", currency="USD")],
            r"several currencies \(1 in EUR, 1 in USD\).*--policy",
        ),
        ([request("i", 9, 0), request("j", 9, 0, floor_minor=5)], "different floors"),
    ],
)
def test_a_log_that_cannot_give_one_model_is_refused(read, events, message):
    with pytest.raises(PaynopayError, match=message):
        read(events, IN_TWO_CURRENCIES)


def test_rows_leave_out_the_attributes_that_the_policy_would_find_too_old(tmp_path):
    events = [update(-91, old=1), update(-90, new=1), request("a", 5, 0)]
    policy = 'currency = "EUR"\nattribute_max_age_days = {old = 90, new = 90}'
    assert history_of(tmp_path, events, policy).rows.attributes == [{"new": 1}]


def test_an_increment_is_a_row_that_ends_as_its_hold_does_unless_it_was_closed(read):
    events = [
        *(request("h", 100, 50, item_type="card", hold=True, increment=n) for n in range(3)),
        closed("h", increment=2),
        event("hold_released", item_id="h", release_id="r", amount_minor=20),
        posting("p", -180, -130, 1, item_id="h"),
        posting("pay", 500, 370, 5),
        posting("end", 1, 371, 60),
    ]
    rows = read(events).rows
    assert rows.label.tolist() == ["cured", "cured", "unobserved"]
    assert rows.shortfall_minor.tolist() == [50, 150, 250]


def test_rows_are_the_same_whether_or_not_balances_count_the_holds_that_they_state(read):
    def history(held):
        return read(
            [
                posting("pay", 500, 500 - held, -1, held_minor=held),
                request("h", 400, 500, item_type="card", hold=True),
                request("d", 200, 500 - 4 * held, held_minor=4 * held),
                posting("p", -200, 300 - 4 * held, 1, item_id="d", held_minor=4 * held),
                posting("end", 1, 301 - 4 * held, 60, held_minor=4 * held),
            ]
        ).rows

    left_out, counted = history(0), history(100)
    assert left_out.label.tolist() == counted.label.tolist() == ["cured"]
    assert np.array_equal(left_out.engine_features, counted.engine_features, equal_nan=True)


@pytest.mark.parametrize("final", [True, False])
def test_a_hold_that_clears_in_parts_is_cured_only_after_the_last(read, final):
    events = [
        request("h", 500, 100, item_type="card", hold=True),
        posting("p", -50, 50, 1, item_id="h", final=False),
        posting("q", -450, -400, 2, item_id="h", final=final),
        posting("end", -1, -401, 90, category="fee"),
    ]
    assert read(events).rows.label.tolist() == ["not_cured"]

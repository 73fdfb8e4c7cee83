import json
import tracemalloc

import numpy as np
import pytest

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.policy import Calendar
from paynopay_engine.features.catalogue import COLUMN, FEATURE_NAMES
from paynopay_engine.policy.calendar import BusinessCalendar
from paynopay_training.dataset.rows import LogReader
from tests.bank import posting, request, run, untidy_events, update, write_events


@pytest.fixture
def read(tmp_path):
    def read(events, currencies=("EUR",)):
        log = write_events(tmp_path / "log", events)
        return LogReader(log, BusinessCalendar(Calendar()), currencies).history()

    return read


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
    assert first.attributes.tolist() == second.attributes.tolist() == [{"risk": 1}]


def test_an_idle_accounts_windows_age(read):
    rows = read([posting("in", 900, 0), request("i", 5, 0, 20), request("j", 5, 0, 60)]).rows
    assert rows.engine_features[:, COLUMN["credits_30d_minor"]].tolist() == [900, 0]


@pytest.mark.slow
def test_memory_does_not_grow_with_the_number_of_events(tmp_path):
    def peak(days):
        events = [posting(f"p{n}", 1, n, n / 4 - days) for n in range(4 * days)]
        log = write_events(tmp_path / "log", [request("i", 9, 0, -days - 1), *events])
        tracemalloc.start()
        LogReader(log, BusinessCalendar(Calendar()), {"EUR"}).history()
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    peak(1)
    assert peak(10_000) < 1.5 * peak(1_000)


def test_rejected_lines_are_counted_and_the_first_are_named(read):
    rejects = read([request("i", 9, 0), b"{", request("j", 9, 0, currency="USD")]).rejects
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
        read(events, ("EUR", "USD"))


def test_rows_leave_out_the_attributes_that_the_policy_would_find_too_old(tmp_path):
    log = write_events(
        tmp_path / "log", [update(-91, old=1), update(-90, new=1), request("a", 5, 0)]
    )
    ages = {"old": 90, "new": 90}
    history = LogReader(
        log, BusinessCalendar(Calendar()), {"EUR"}, attribute_max_age_days=ages
    ).history()
    assert history.rows.attributes.tolist() == [{"new": 1}]

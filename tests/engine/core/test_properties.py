import json
import math
from datetime import UTC, datetime, timedelta, timezone

from hypothesis import given, settings
from hypothesis import strategies as st

from paynopay_contracts.decisions import encode_output, parse_decision
from paynopay_contracts.events import encode_event, parse_event
from paynopay_engine.core import Account, PartitionState
from tests.bank import POLICY, closed, line, posting, request, run, stored_and_loaded, update

LIMITED = POLICY + "[limits]\nmax_overdraft_minor = 300\n"

money = st.integers(-500, 500) | st.sampled_from([10**15, -(10**15)])
amounts = st.integers(1, 500) | st.just(10**15)
ids = st.sampled_from("abcd")
days = st.sampled_from([0, 0.01, 1, 30, 36, 80, 500])
zones = st.integers(-14, 14).map(lambda hours: timezone(timedelta(hours=hours)))
times = days | st.datetimes(timezones=zones).map(datetime.isoformat)
accounts = st.sampled_from(["A", "ü"])
values = (
    st.none() | st.booleans() | st.integers(-9, 9) | st.floats(-1e30, 1e30) | st.text(max_size=3)
)
events = st.one_of(
    st.builds(
        request, ids, amounts, money, times, account=accounts, balance_seq=st.none() | amounts
    ),
    st.builds(posting, ids, money, money, times, account=accounts, item_id=st.none() | ids),
    st.builds(closed, ids, times, account=accounts),
    st.builds(update, times, accounts, score=values),
)
anything = st.recursive(
    values | st.integers() | st.floats(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(ids, inner, max_size=2),
    max_leaves=3,
)


@st.composite
def damaged(draw):
    event = draw(events)
    return event | {draw(st.sampled_from(sorted(event))): draw(anything)}


logs = st.lists(events | damaged() | st.binary(max_size=20), max_size=25)


@given(events)
def test_an_event_survives_being_written_and_read(event):
    parsed = parse_event(line(event))
    assert parse_event(encode_event(parsed)) == parsed
    assert parse_event(line(event | {"added_later": [1]})) == parsed


@settings(max_examples=150)
@given(logs)
def test_every_output_can_be_read_back_and_the_accounts_add_up(log):
    state = PartitionState()
    outcome = run(log, LIMITED, state=state)
    for decision in outcome.decisions:
        assert parse_decision(encode_output(decision)).decision_id == decision.decision_id
        assert 0 <= decision.added_overdraft_minor <= decision.amount_minor
        assert all(
            v is None or math.isfinite(v) for v in (decision.feature_values() or {}).values()
        )
        if decision.action == "pay" and decision.decided_by != "settled":
            assert decision.amount_minor - decision.balance_used_minor <= 300
    stored = [Account.read(data) for data in state.accounts.values()]
    for account in stored:
        assert account.head.reserved_minor == account.items["reserved_minor"].sum()
        assert account.head.recent_ids == len(account.items) + len(account.postings)
        assert account.head.open_items == len(account.open_items())
    exposure = sum(total for days in state.exposure.values() for _, total in days.values())
    assert exposure == sum(account.head.reserved_minor for account in stored)


@given(logs)
def test_each_message_has_one_result_and_none_is_counted_as_applied_without_being_stored(log):
    state = PartitionState()
    for message in log:
        before = state.stored(state.accounts)
        result = run([message], LIMITED, state=state)
        counts = {
            "decided": len(result.decisions),
            "rejected": len(result.rejects),
            "repeat": result.repeats,
            "applied": result.applied,
        }
        assert sorted(counts.values()) == [0, 0, 0, 1]
        after = state.stored(state.accounts)
        if counts["rejected"] or counts["repeat"]:
            assert after == before
        elif message["type"] == "account":  # it may say only what was known
            assert counts["applied"]
            assert message["account_id"] in after
        else:
            assert counts["decided"] == (message["type"] == "debit_request")
            assert after != before


@given(logs)
def test_storing_the_accounts_after_every_event_changes_nothing(log):
    state, stepwise = PartitionState(), []
    for event in log:
        stepwise += run([event], LIMITED, state=state).decisions
        state = stored_and_loaded(state)
    assert _plain(stepwise) == _plain(run(log, LIMITED).decisions)


@given(logs)
def test_leaving_out_the_rejects_and_doubling_the_rest_changes_nothing(log):
    outcome = run(log, LIMITED)
    rejected = {reject.source_offset for reject in outcome.rejects}
    doubled = [event for at, event in enumerate(log) if at not in rejected for _ in range(2)]
    assert _plain(run(doubled, LIMITED).decisions) == _plain(outcome.decisions)


@given(st.datetimes(datetime(2000, 1, 1), datetime(2026, 1, 1), timezones=st.just(UTC)), zones)  # noqa: DTZ001
def test_the_offset_in_which_a_time_is_written_changes_nothing(time, zone):
    first, second = (
        run([request("a", 5, 0, moment.isoformat())]).decisions[0].feature_values()
        for moment in (time, time.astimezone(zone))
    )
    assert first == second
    assert (first["day_of_month"], first["month"], first["weekday"]) == (
        time.day,
        time.month,
        time.weekday(),
    )


def _plain(decisions):
    return [json.loads(encode_output(decision)) | {"source_offset": 0} for decision in decisions]

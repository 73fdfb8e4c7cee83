"""The fixed-size history against the same figures worked out from every posting."""

import random
from datetime import timedelta
from itertools import groupby
from statistics import mean, pstdev

import pytest

from tests.bank import START, closed, posting, request, run


def day_of(number):
    return (START + timedelta(days=number)).date()


def plainly(postings, returns, today, amount, balance):
    def months_ago(day):
        now, then = day_of(today), day_of(day)
        return (now.year - then.year) * 12 + now.month - then.month

    def flows(sign, keep):
        return [abs(change) for day, change, _ in postings if change * sign > 0 and keep(day)]

    def closes(last_month):
        return [close for day, close in close_of.items() if months_ago(day) <= last_month]

    close_of, first = {}, postings[0][0]
    for day in range(first, today):
        close_of[day] = [after for posted, _, after in postings if posted <= day][-1]
    whole = sorted({months_ago(day) for day in close_of} & set(range(1, 13)))
    income = [sum(flows(1, lambda day, month=month: months_ago(day) == month)) for month in whole]
    recent = [close for day, close in close_of.items() if day >= today - 30]
    runs = [list(days) for low, days in groupby(close_of, lambda day: close_of[day] < 0) if low]
    ended = [days for days in runs if days[-1] < today - 1 and months_ago(days[-1] + 1) <= 12]
    return {
        "history_days": min(365, today - first),
        "shortfall_minor": amount - balance,
        "credits_7d_minor": sum(flows(1, lambda day: day > today - 7)),
        "debits_30d_minor": sum(flows(-1, lambda day: day > today - 30)),
        "monthly_income_minor": mean(income[:3]),
        "monthly_income_12m_minor": mean(income),
        "income_months_share": mean(month > 0 for month in income),
        "income_variation": pstdev(income) / mean(income),
        "monthly_debit_count": len(flows(-1, lambda day: 1 <= months_ago(day) <= 3))
        / len(whole[:3]),
        "amount_to_top_debit": amount / max(flows(-1, lambda day: months_ago(day) <= 12)),
        "mean_balance_30d_minor": mean(recent),
        "high_balance_30d_minor": max(recent),
        "mean_balance_3m_minor": mean(closes(3)),
        "low_balance_12m_minor": min(closes(12)),
        "balance_change_30d_minor": balance - amount - close_of[today - 30],
        "days_overdrawn_now": len(runs[-1]) if close_of[today - 1] < 0 else 0,
        "days_overdrawn_30d": sum(close < 0 for close in recent),
        "overdrawn_share_12m": mean(close < 0 for close in closes(12)),
        "episodes_12m": len(ended),
        "mean_episode_days": mean(map(len, ended)) if ended else None,
        "longest_episode_days": max(map(len, ended), default=None),
        "quick_cure_share": mean(len(days) <= 30 for days in ended) if ended else None,
        "days_since_episode": today - ended[-1][-1] - 1 if ended else None,
        "returns_3m": sum(months_ago(day) <= 3 for day in returns),
        "returns_12m": sum(months_ago(day) <= 12 for day in returns),
    }


@pytest.mark.parametrize("seed", range(30))
def test_features_match_the_postings_whether_late_sparse_or_long_idle(seed):
    rng = random.Random(seed)
    length = rng.choice([100, 400, 900])
    days = sorted(rng.choices(range(-length, 0), k=rng.choice([length // 8, length * 2])))
    postings, balance = [], 0
    for day in days:
        change = rng.randint(-300, 300) - balance // 4
        balance += change
        postings.append((day, change, balance))
    returns = rng.sample(range(-length, 0), 6)
    today = rng.choice([0, 1, 45, 200])

    events = [
        (day, posting(str(n), change, after, day + n / 86_400))
        for n, (day, change, after) in enumerate(postings)
    ]
    events += [(day, closed(str(day), day)) for day in returns]
    events.sort(key=lambda event: event[0] + rng.choice([0, 0, 0, rng.uniform(0, 34)]))
    asked = request("x", 5_000, balance, today)
    outcome = run([*(event for _, event in events), asked])

    assert not outcome.rejects
    features = outcome.decisions[0].feature_values()
    expected = plainly(postings, returns, today, 5_000, balance)
    for name, value in expected.items():
        wanted = None if value is None else pytest.approx(value, rel=1e-5, abs=1e-4)
        assert features[name] == wanted, name


def test_a_write_off_is_neither_income_nor_a_quick_cure():
    events = [posting("a", -500, -500, -20), posting("b", 500, 0, -10, category="write_off")]
    features = run([*events, request("x", 5, 0)]).decisions[0].feature_values()
    assert (features["credits_30d_minor"], features["written_off_12m"]) == (0, 1)
    assert (features["episodes_12m"], features["quick_cure_share"]) == (1, 0)


def test_only_the_same_day_s_open_requests_count():
    events = [request("old", 7, 0, -1), request("a", 10, 0), request("b", 20, 0), closed("a")]
    features = run([*events, request("c", 5, 0)]).decisions[-1].feature_values()
    assert (features["open_items_today"], features["shortfall_minor"]) == (1, 25)

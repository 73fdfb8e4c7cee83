"""The backtest's word, against synthetic banks that are really lived again under each policy."""

from collections import Counter
from dataclasses import replace
from datetime import date, timedelta

import pytest

from paynopay_engine.bundle.files import load_bundle
from paynopay_training.backtest.plan import Plan
from paynopay_training.backtest.run import run_backtest
from paynopay_training.items.matrix_policy import matrix_policy
from paynopay_training.items.sources import LogFile
from paynopay_training.items.strategies import Limit
from paynopay_training.simulator.bank import SyntheticBank
from paynopay_training.train import train_bundle
from tests.training.closed_loop import (
    TARIFF,
    books,
    books_under,
    earned,
    limited,
    policies,
    true_gain,
)

pytestmark = pytest.mark.usefixtures("no_report")

USUAL_OVERDRAFT_MINOR = {"monthly": 1_000_00, "weekly": 300_00}


def foreseen_and_true(folder, bank, texts, first, last):
    """Give each policy's gain over the bank: replayed, true, and the truth's standard error."""
    bank.write(folder / "log")
    for name, text in texts.items():
        (folder / name).write_text(text)
    plan = Plan(first, last, policies=tuple(folder / name for name in texts))
    results = run_backtest(LogFile(folder / "log"), plan, folder / "out").results.values()
    officers = books(bank, first, last)
    return {
        name: (
            own.realised.against["bank"].gain_minor,
            *true_gain(books_under(text, bank, first, last), officers),
        )
        for (name, text), own in zip(texts.items(), results, strict=False)
    }


@pytest.mark.heavy
def test_a_tight_limit_s_lost_fees_and_a_loose_one_s_write_offs_are_foreseen(tmp_path):
    bank = SyntheticBank(accounts=150, days=480, seed=1)
    texts = {"tight": limited(100_00), "loose": limited(None)}
    gains = foreseen_and_true(tmp_path, bank, texts, date(2024, 4, 1), date(2024, 11, 30))
    for foreseen, true, _ in gains.values():
        assert true < -1_000_00
        assert foreseen == pytest.approx(true, rel=0.25)


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2, 3])
@pytest.mark.parametrize("population", ["monthly", "weekly"])
def test_every_gain_has_the_true_sign_and_nearly_the_true_size(tmp_path, population, seed):
    bank = SyntheticBank(accounts=1_500, days=720, seed=seed, population=population)
    first, texts = bank.start + timedelta(300), policies(USUAL_OVERDRAFT_MINOR[population])
    gains = foreseen_and_true(tmp_path, bank, texts, first, first + timedelta(239))
    assert misses_among(gains) == {}


def misses_among(gains):
    truths = [true for _, true, _ in gains.values()]
    return {
        name: (foreseen, true)
        for name, (foreseen, true, error) in gains.items()
        if abs(foreseen - true) > max(abs(true) / 4, (max(truths) - min(truths)) / 20)
        or (abs(true) > 2 * error and foreseen * true < 0)
    }


@pytest.mark.long
@pytest.mark.parametrize(
    ("population", "seed", "has_fees"),
    [("monthly", 18, False), ("weekly", 19, False), ("monthly", 20, True), ("weekly", 21, True)],
)
def test_a_default_bundle_beats_the_fixed_limit_and_is_not_below_the_matrix(
    tmp_path, population, seed, has_fees
):
    """Each decides for 2025, and stays in charge until that year's debts have ended.

    With no provision for those, whichever left most open would look best.
    """
    bank = SyntheticBank(accounts=4_000, days=860, seed=seed, population=population)
    first, last, policy = date(2025, 1, 1), bank.last_day, tmp_path / "policy.toml"
    replace(bank, days=430).write(tmp_path / "log")
    policy.write_text(f'currency = "EUR"\n{TARIFF}')
    metrics = train_bundle(
        tmp_path / "log", tmp_path / "bundle", test_from=first, policy=policy if has_fees else None
    )
    bundle = load_bundle(tmp_path / "bundle")
    closed_on = date(2025, 12, 31)
    own = books_under(bundle, bank, first, last, closed_on)
    cost = bundle.policy.definition.economics.wrong_return_cost_minor
    text = bundle.files["policy.toml"].decode()
    fixed, matrix = (
        books_under(matrix_policy(text, limit), bank, first, last, closed_on)
        for limit in (Limit(metrics.fixed_limit_minor), metrics.limit_matrix)
    )
    for name, money in {"bundle": own, "fixed limit": fixed, "matrix": matrix}.items():
        total = sum(money.values(), Counter())
        gain, error = true_gain(own, money, cost)
        print(
            name,
            earned(total, cost),
            "provision",
            total["provision"],
            "behind by",
            gain,
            "±",
            error,
        )
    gain, error = true_gain(own, fixed, cost)
    assert gain > 2 * error
    gain, error = true_gain(own, matrix, cost)
    assert gain > -error


def with_grace(text):
    return text.replace("amount_minor = 8_00\n", "amount_minor = 8_00\ngrace_business_days = 2\n")


@pytest.mark.long
@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_gains_of_a_bank_with_cards_are_foreseen_with_graces_and_caps_too(tmp_path, seed):
    bank = SyntheticBank(accounts=800, days=720, seed=seed, population="cards")
    first, usual = bank.start + timedelta(300), policies(USUAL_OVERDRAFT_MINOR["monthly"])
    names = "1 units", "0.1 units", "3.4 units", "everything", "3.4 units for 20 days"
    texts = {name: usual[name] for name in names} | {
        "grace": with_grace(usual["1 units"]),
        "grace and a stop": with_grace(usual["3.4 units for 20 days"]),
        "grace and a cap": with_grace(usual["3.4 units"])
        + '[[cap]]\nid = "six"\nper = "12_months"\nmax_count = 6\n',
    }
    gains = foreseen_and_true(tmp_path, bank, texts, first, first + timedelta(239))
    print(gains)
    assert misses_among(gains) == {}

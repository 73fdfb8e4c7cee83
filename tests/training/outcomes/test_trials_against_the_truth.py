"""A trial's word, against the same synthetic bank run wholly under each policy."""

from datetime import date, datetime

import polars as pl
import pytest

from paynopay_contracts.decisions import Trial
from paynopay_training.cli.simulate import simulate
from paynopay_training.simulator.bank import SyntheticBank
from tests.training.closed_loop import books_under, earned, limited
from tests.training.outcomes.drawn_trials import looks_at, scores, worlds_of
from tests.training.outcomes.test_monitor import Report

# For each account. The bank posts its interest monthly, and `monitor` counts it daily.
TOLERANCE_MINOR = 20


def test_each_arm_earns_what_the_bank_s_own_books_give_its_accounts(tmp_path):
    """The trial ends a write-off's time before the log, so that its debts have ended too."""
    size = {"accounts": 280, "days": 230, "seed": 1, "population": "weekly"}
    bank, first, last = SyntheticBank(**size), date(2024, 1, 1), date(2024, 5, 31)
    texts = {"champion": limited(0), "challenger": limited(200_00)}
    for arm, text in texts.items():
        (tmp_path / arm).write_text(text)
    log, decisions = tmp_path / "log.jsonl", tmp_path / "decisions.jsonl"
    simulate(
        log,
        **size,
        policy=tmp_path / "champion",
        challenger=tmp_path / "challenger",
        share="50%",
        first=datetime.fromisoformat(str(first)),
        last=datetime.fromisoformat(str(last)),
        decisions=decisions,
    )
    policies = (word for arm in texts for word in ("--policy", tmp_path / arm))
    report = Report(tmp_path / "out", "--events", log, "--decisions", decisions, *policies)
    (found,) = report.euros["trials"]
    trial = Trial(*(found[arm]["bundle_id"] for arm in texts), 0.5)

    whole = {}
    for arm, text in texts.items():
        books = books_under(text, bank, first, last, closed_on=last)
        whole[arm] = sum(earned(own, 0) for own in books.values())
        own = [earned(books[account], 0) for account in books if trial.arm_of(account) == arm]
        assert found[arm]["accounts"] == len(own)
        mean_minor = found["per_account"]["earned_minor"][arm]
        assert mean_minor == pytest.approx(sum(own) / len(own), abs=TOLERANCE_MINOR)
    low, high = found["bank_gain_interval"]
    assert low < whole["challenger"] - whole["champion"] < high
    # Losses are large enough here that leaving them out would show.
    assert found["per_account"]["written_off_minor"]["challenger"] > 2 * TOLERANCE_MINOR


@pytest.mark.long
def test_intervals_cover_the_truth_and_winners_are_right(tmp_path):
    looks = [
        look
        for seed in (11, 12, 13)
        for population in ("weekly", "monthly")
        for look in looks_at(worlds_of(population, seed, tmp_path), f"{population} {seed}")
    ]
    counts = scores(pl.DataFrame(looks, infer_schema_length=None))
    print(*(f"{name}: {held} of {cases}" for name, (held, cases) in counts.items()), sep="\n")
    shares = {name: held / cases for name, (held, cases) in counts.items()}
    assert shares["covered"] >= 0.93
    assert shares["equals called, at one look"] <= 0.05
    assert shares["wrong winner, at any look"] <= 0.025
    assert shares["unequals called, at any look"] >= 0.25
    assert shares["called within twice the forecast"] >= 0.5

from types import SimpleNamespace

import numpy as np
import pytest


@pytest.fixture(scope="session")
def table():
    """Columns as a bank's are: large amounts, gaps that mean something, and empty ones."""
    random = np.random.default_rng(1)
    count = 1_600
    amount = np.round(random.lognormal(17, 1.5, count))
    ratio = random.normal(size=count)
    days = random.integers(0, 31, count).astype(float)
    gap = random.random(count) < 0.3
    logit = 17 - np.log(amount) + 1.5 * ratio + np.where(gap, -2, days / 15)
    columns = [amount, ratio, np.where(gap, np.nan, days), random.normal(size=count)]
    columns += [np.full(count, np.nan), np.full(count, 7.0)]
    rows = np.column_stack(columns).astype(np.float32)
    outcomes = random.random(count) < 1 / (1 + np.exp(-logit))
    return SimpleNamespace(
        rows=rows[:1_000],
        outcomes=outcomes[:1_000],
        held_out=rows[1_000:],
        held_out_outcomes=outcomes[1_000:],
    )

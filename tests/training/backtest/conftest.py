import csv
from itertools import chain

import pytest

from paynopay_training.backtest import run
from paynopay_training.backtest.plan import Plan
from paynopay_training.items.sources import LogFile
from tests.bank import told_the_chance, write_events
from tests.training.backtest.past import on, the_end


@pytest.fixture
def no_report(monkeypatch):
    """Drawing the page is most of a small backtest's time."""
    monkeypatch.setattr(run, "render_report", lambda *_: "")


@pytest.fixture
def backtest(tmp_path):
    """`bundles` and `policies` are policy texts. A bundle's model is told each item's chance."""

    def go(*items, bundles=(), policies=(), first=0, last=60, ends=100, nightly=False):
        log = write_events(tmp_path / "log", chain(*items, the_end(ends)))
        folders = tuple(tmp_path / f"b{number}" for number in range(len(bundles)))
        files = tuple(tmp_path / f"p{number}.toml" for number in range(len(policies)))
        for folder, text in zip(folders, bundles, strict=True):
            told_the_chance(folder, text)
        for file, text in zip(files, policies, strict=True):
            file.write_text(text)
        plan = Plan(on(first), on(last), folders, files, nightly=nightly)
        return run.run_backtest(LogFile(log), plan, tmp_path / "out")

    return go


@pytest.fixture
def disagreements(tmp_path):
    def read():
        with (tmp_path / "out" / "disagreements.csv").open(newline="") as file:
            return list(csv.DictReader(file))

    return read

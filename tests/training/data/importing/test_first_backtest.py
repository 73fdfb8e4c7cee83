import json
import re
import shlex
import sys
from decimal import Decimal
from pathlib import Path

import pytest

from paynopay_contracts.events import Posting, parse_event
from paynopay_engine.cli import main
from paynopay_training.simulator.bank import SyntheticBank

pytestmark = pytest.mark.slow

PAGE = (Path(__file__).parents[4] / "docs/guides/first-backtest.md").read_text(encoding="utf-8")


def continental(minor):
    return f"{Decimal(minor).scaleb(-2):,f}".translate(str.maketrans(",.", ".,"))


def write_extract(log, extract):
    rows = [re.search(r"```csv\n(.*)", PAGE)[1]]
    for event in map(parse_event, log.read_bytes().splitlines()):
        if isinstance(event, Posting):
            money = map(continental, (event.amount_minor, event.available_minor))
            cells = (event.account_id, f"{event.time:%d.%m.%Y}", *money, event.currency)
            rows.append(";".join([*cells, event.category or ""]))
    extract.write_text("\n".join(rows))
    return len(rows) - 1


def test_the_walk_from_an_extract_to_a_backtest_runs_as_written(tmp_path, monkeypatch, capsys):
    SyntheticBank(accounts=80, days=366, seed=1).write(tmp_path / "bank.jsonl")
    rows = write_extract(tmp_path / "bank.jsonl", tmp_path / "extract.csv")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda number, handler: None)
    for command in re.findall(r"```sh\n(.*)\n```", PAGE):
        monkeypatch.setattr(sys, "argv", shlex.split(command))
        with pytest.raises(SystemExit) as ended:
            main()
        assert not ended.value.code, capsys.readouterr().err
    assert f"rows imported: {rows:,}\nrows rejected: 0\n" in capsys.readouterr().out
    summary = json.loads((tmp_path / "backtest/summary.json").read_text())
    assert summary["net_value_minor"]["bundle"] > summary["net_value_minor"]["return_all"]
    assert (tmp_path / "backtest/report.html").exists()

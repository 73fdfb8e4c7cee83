"""The whole path in one command, on a synthetic bank."""

import textwrap
from datetime import date
from importlib.resources import as_file, files
from multiprocessing import get_context
from pathlib import Path

from paynopay_contracts.decisions import Decision, parse_decision
from paynopay_contracts.money import format_money
from paynopay_engine.bundle.files import load_bundle
from paynopay_engine.core import compile_kernels
from paynopay_engine.logfile import read_lines
from paynopay_engine.outputs import whole_folder
from paynopay_engine.servers.log import messages_of
from paynopay_engine.servers.publishing import publish_lines
from paynopay_engine.terminal import note
from paynopay_engine.worker.embedded import Embedded
from paynopay_training.backtest.conclusion import in_brief
from paynopay_training.backtest.plan import Plan
from paynopay_training.backtest.run import run_backtest
from paynopay_training.items.crew import Machines
from paynopay_training.items.replay.books import compile_ledger
from paynopay_training.items.sources import LogFile
from paynopay_training.items.strategies import BANK as BANKS_OWN
from paynopay_training.items.strategies import FIXED_LIMIT, MATRIX, PAY_ALL
from paynopay_training.reports.page import REPORT_FILE
from paynopay_training.simulator.bank import SyntheticBank
from paynopay_training.train import train_bundle

BANK = SyntheticBank(accounts=600, days=540, seed=1)
TEST_FROM = date(2025, 2, 1)
_LOG, _BUNDLE, _DECISIONS = "synthetic-bank.jsonl.gz", "bundle", "decisions.jsonl"
_BACKTEST = "backtest"
_SHOWN = (MATRIX, FIXED_LIMIT, BANKS_OWN, PAY_ALL)


def run_demo(output: Path) -> None:
    # The core is compiled on first use. Another processor can be at it while the bank is simulated.
    get_context("spawn").Process(target=_compile, daemon=True).start()
    with whole_folder(output, marker=_LOG) as folder:
        note(f"1/4 Simulating {BANK.accounts} synthetic accounts for {BANK.days} days")
        events = BANK.write(folder / _LOG).events
        note("2/4 Training")
        with as_file(files(__package__) / "policy.toml") as policy:
            metrics = train_bundle(
                folder / _LOG,
                folder / _BUNDLE,
                test_from=TEST_FROM,
                policy=policy,
                family="boosting",
                raise_line=False,
            )
        note(f"3/4 Streaming {events:,} events through the worker")
        decisions = [d for d in _stream(folder) if d.time.date() >= TEST_FROM]
        note("4/4 Backtesting")
        plan = Plan(TEST_FROM, BANK.last_day, bundles=(folder / _BUNDLE,))
        summary = run_backtest(LogFile(folder / _LOG), plan, folder / _BACKTEST, Machines(None))

    print(f"\n{in_brief(summary, _SHOWN)}\n")
    print(f"The model's AUC on items that it never saw is {metrics.test.auc:.3f}.", end=" ")
    print(f"Two of the worker's {len(decisions):,} decisions:")
    for decision in {d.action: d for d in decisions if d.decided_by == "model"}.values():
        print(f"\n{_explained(decision)}")
    print("\nThe bank is synthetic: none of this says how a real one would fare.\n")
    print(f"Decisions:       {output / _DECISIONS}")
    print(f"Model report:    {output / _BUNDLE / REPORT_FILE}")
    print(f"Backtest report: {output / _BACKTEST / REPORT_FILE}")


def _compile() -> None:
    compile_ledger()  # first, as training itself compiles the core's first pass meanwhile
    compile_kernels()


def _stream(folder: Path) -> list[Decision]:
    embedded = Embedded(load_bundle(folder / _BUNDLE))
    publish_lines((line for _, line in read_lines(folder / _LOG, "Publishing")), embedded.log)
    embedded.drain()
    published = [value for _, (_, _, value) in messages_of(embedded.log, "decisions")]
    (folder / _DECISIONS).write_bytes(b"".join(value + b"\n" for value in published))
    return [parse_decision(value) for value in published]


def _explained(decision: Decision) -> str:
    amount = format_money(decision.amount_minor, decision.currency)
    kind = decision.item_type.replace("_", " ")
    heading = f"{decision.action.capitalize()}: a {kind} of {amount} on {decision.account_id}"
    return f"{heading}\n{textwrap.indent(textwrap.fill(' '.join(decision.reasons), 90), '  ')}"

"""`paynopay simulate`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer


def simulate(
    log: Annotated[
        Path, typer.Option("--output", "-o", metavar="LOG", help="JSON Lines: plain or .gz.")
    ],
    accounts: Annotated[int, typer.Option(min=1, metavar="N", help="People and firms.")] = 600,
    days: Annotated[int, typer.Option(min=1, metavar="D", help="Calendar days.")] = 540,
    seed: Annotated[int, typer.Option(metavar="S", help="The same seed, the same bytes.")] = 1,
    start: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d"], metavar="DATE", help="The first day.", show_default="2024-01-01"
        ),
    ] = None,
) -> None:
    """Write the event log of a synthetic bank, and what its returned items would have done."""
    from paynopay_training.simulator.bank import SyntheticBank
    from paynopay_training.simulator.truth import truth_path

    first_day = start.date() if start else SyntheticBank.start
    bank = SyntheticBank(accounts=accounts, days=days, seed=seed, start=first_day)
    summary = bank.write(log)
    print(f"synthetic accounts: {accounts:,}, from {bank.start} to {bank.last_day}")
    print(f"events: {summary.events:,}, in {log}")
    print(f"requests: {summary.requests:,}, of which {summary.uncovered_requests:,} not covered")
    print(f"returned items: {summary.returned_items:,}, with their outcomes in {truth_path(log)}")
    print(f"accounts written off: {summary.write_offs:,}")

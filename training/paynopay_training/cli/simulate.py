"""`paynopay simulate`."""

from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import BundleOption, PolicyOption, chosen_bundle
from paynopay_training.cli.options import day_option

if TYPE_CHECKING:
    from paynopay_training.simulator.bank import EngineInCharge, SimulationSummary


def simulate(
    log: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="LOG", help="JSON Lines, plain or .gz; .parquet; or a folder."
        ),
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
    population: Annotated[
        str, typer.Option(metavar="NAME", help="`monthly`, `weekly` or `cards`: three banks.")
    ] = "monthly",
    bundle: BundleOption = None,
    policy: PolicyOption = None,
    first: Annotated[
        datetime | None, day_option("--from", help="The first day on which the engine decides.")
    ] = None,
    last: Annotated[
        datetime | None, day_option("--to", help="Its last day.", show_default="the log's last")
    ] = None,
) -> None:
    """Write the event log of a synthetic bank, and what its returned items would have done.

    With --bundle or --policy, the engine decides in place of the bank's officers from --from on.
    """
    from paynopay_engine.outputs import refuse_overwriting
    from paynopay_training.simulator.bank import SyntheticBank
    from paynopay_training.simulator.truth import truth_path

    refuse_overwriting(log, policy)
    bank = SyntheticBank(
        accounts=accounts,
        days=days,
        seed=seed,
        start=start.date() if start else SyntheticBank.start,
        population=population,
        engine=_engine_in_charge(bundle, policy, first, last),
    )
    summary = bank.write(log)
    print(f"synthetic accounts: {accounts:,}, from {bank.start} to {bank.last_day}")
    print(f"events: {summary.events:,}, in {log}")
    print(f"requests: {summary.requests:,}, of which {summary.uncovered_requests:,} not covered")
    print(f"returned items: {summary.returned_items:,}, with their outcomes in {truth_path(log)}")
    print(f"accounts written off: {summary.write_offs:,}")
    if engine := bank.engine:
        print(f"the engine decided from {engine.first_date} to {engine.last_date or bank.last_day}")
    print(f"the bank's books, from {summary.books_from} to {bank.last_day}:")
    _print_books(summary)


def _engine_in_charge(
    bundle: Path | None, policy: Path | None, first: datetime | None, last: datetime | None
) -> "EngineInCharge | None":
    from paynopay_training.simulator.bank import EngineInCharge

    if not (bundle or policy):
        if first or last:
            raise PaynopayError("--from and --to are the engine's days: give --bundle or --policy")
        return None
    candidate = chosen_bundle(bundle, policy)
    if not first:
        raise PaynopayError("give --from, the first day on which the engine decides")
    return EngineInCharge(candidate, first.date(), last.date() if last else None)


def _print_books(summary: "SimulationSummary") -> None:
    from paynopay_contracts.money import format_money
    from paynopay_training.simulator.accounts import CURRENCY

    for name, amount_minor in (
        ("fees on paid items", summary.paid_item_fees_minor),
        ("fees on returned items", summary.returned_item_fees_minor),
        ("interest", summary.interest_minor),
        ("written off", summary.written_off_minor),
        ("overdrawn at the end", summary.overdrawn_minor),
    ):
        print(f"  {name}: {format_money(amount_minor, CURRENCY)}")

"""`paynopay simulate`."""

from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import BundleOption, PolicyOption, chosen_bundle, share_in
from paynopay_training.cli.options import day_option

if TYPE_CHECKING:
    from paynopay_training.simulator.bank import EngineInCharge, SimulationSummary, SyntheticBank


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
    challenger: Annotated[
        Path | None, typer.Option(help="A bundle or a policy file, to try against the first.")
    ] = None,
    share: Annotated[
        str | None, typer.Option(metavar="PERCENT", help="Its share of the accounts, like 10%.")
    ] = None,
    decisions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the engine's decisions here.")
    ] = None,
    charges: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write here how each pending fee ends.")
    ] = None,
) -> None:
    """Write the event log of a synthetic bank, and what its returned items would have done.

    With --bundle or --policy, the engine decides in place of the bank's officers from --from on.
    """
    from paynopay_engine.outputs import refuse_overwriting
    from paynopay_training.simulator.bank import SyntheticBank
    from paynopay_training.simulator.truth import truth_path

    outputs = [path for path in (log, decisions, charges) if path]
    for output in outputs:
        refuse_overwriting(output, policy, challenger)
    if len({path.resolve() for path in (*outputs, truth_path(log.absolute()))}) <= len(outputs):
        raise PaynopayError("give the log, --decisions and --charges each a file of its own")
    if not (bundle or policy) and (challenger or share or decisions or charges):
        raise PaynopayError(
            "--challenger, --share, --decisions and --charges need the engine: give --bundle or"
            " --policy"
        )
    bank = SyntheticBank(
        accounts=accounts,
        days=days,
        seed=seed,
        start=start.date() if start else SyntheticBank.start,
        population=population,
        engine=_engine_in_charge(bundle, policy, first, last, challenger, share),
    )
    summary = _write(bank, log, decisions, charges)
    print(f"synthetic accounts: {accounts:,}, from {bank.start} to {bank.last_day}")
    print(f"events: {summary.events:,}, in {log}")
    print(f"requests: {summary.requests:,}, of which {summary.uncovered_requests:,} not covered")
    print(f"returned items: {summary.returned_items:,}, with their outcomes in {truth_path(log)}")
    print(f"accounts written off: {summary.write_offs:,}")
    if engine := bank.engine:
        print(f"the engine decided from {engine.first_date} to {engine.last_date or bank.last_day}")
        if trial := engine.trial:
            print(f"{trial.challenger_id} challenged {trial.champion_id} on {100 * trial.share:g}%")
    print(f"the bank's books, from {summary.books_from} to {bank.last_day}:")
    _print_books(summary)


def _write(
    bank: "SyntheticBank", log: Path, decisions: Path | None, charges: Path | None
) -> "SimulationSummary":
    from paynopay_contracts.charges import Charge
    from paynopay_contracts.decisions import Decision, encode_output
    from paynopay_engine.outputs import whole_file

    with ExitStack() as stack:
        paths = (Decision, decisions), (Charge, charges)
        files = {kind: stack.enter_context(whole_file(path)) for kind, path in paths if path}

        def keep(output: Decision | Charge) -> None:
            if file := files.get(type(output)):
                file.write(encode_output(output) + b"\n")

        return bank.write(log, keep)


def _engine_in_charge(
    bundle: Path | None,
    policy: Path | None,
    first: datetime | None,
    last: datetime | None,
    challenger: Path | None,
    share: str | None,
) -> "EngineInCharge | None":
    from paynopay_training.simulator.bank import EngineInCharge

    if not (bundle or policy):
        if first or last:
            raise PaynopayError("--from and --to are the engine's days: give --bundle or --policy")
        return None
    candidate = chosen_bundle(bundle, policy)
    if not first:
        raise PaynopayError("give --from, the first day on which the engine decides")
    rival = None
    if challenger:
        is_policy = challenger.is_file()
        rival = chosen_bundle(None, challenger) if is_policy else chosen_bundle(challenger, None)
    fraction = 0 if share is None else share_in(share)
    return EngineInCharge(candidate, first.date(), last.date() if last else None, rival, fraction)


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

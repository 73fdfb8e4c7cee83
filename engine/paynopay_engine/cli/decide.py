import sys
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.decisions import encode_output
from paynopay_engine.cli.options import (
    BundleOption,
    BundlesOption,
    LogArgument,
    PolicyOption,
    chosen_bundle,
)
from paynopay_engine.outputs import refuse_overwriting, whole_file
from paynopay_engine.terminal import escaped, note

_REJECTS_SHOWN = 5


def decide(
    log: LogArgument,
    bundle: BundleOption = None,
    policy: PolicyOption = None,
    batch_size: Annotated[int, typer.Option(min=1, help="It never changes the result.")] = 1_000,
    rejects: Annotated[Path | None, typer.Option(help="Write each reject here.")] = None,
    charges: Annotated[
        Path | None, typer.Option(help="Write here how each pending fee ends.")
    ] = None,
    bundles: BundlesOption = None,
) -> None:
    """Decide a log with no servers, and print the decisions as JSON Lines."""
    from paynopay_engine.batching import in_batches
    from paynopay_engine.bundle.registry import BundleRegistry
    from paynopay_engine.core import Engine, PartitionState
    from paynopay_engine.servers.file import read_log, without_starts

    first = chosen_bundle(bundle, policy)
    engine = Engine(PartitionState(), first, BundleRegistry(bundles, first))
    if rejects:
        refuse_overwriting(rejects, log, policy)
    if charges:
        refuse_overwriting(charges, log, policy, rejects)
    counts: Counter[str] = Counter()
    with (
        whole_file(rejects) if rejects else nullcontext() as rejects_file,
        whole_file(charges) if charges else nullcontext() as charges_file,
    ):
        for batch in in_batches(without_starts(read_log(log, "Deciding")), batch_size):
            outcome = engine.process(batch)
            sys.stdout.buffer.writelines(message + b"\n" for message in outcome.messages)
            counts.update(kind.action for kind in outcome.labels)
            counts.update(events=len(batch), decisions=len(outcome.labels))
            counts.update(repeats=outcome.repeats, questions=outcome.questions)
            counts.update(charges=len(outcome.charges))
            if charges_file:
                charges_file.writelines(encode_output(one) + b"\n" for one in outcome.charges)
            for reject in outcome.rejects:
                counts["rejects"] += 1
                if rejects_file:
                    rejects_file.write(encode_output(reject) + b"\n")
                if counts["rejects"] <= _REJECTS_SHOWN:
                    note(escaped(f"{log}, line {reject.source_offset}: rejected: {reject.detail}"))
        sys.stdout.buffer.flush()
    note(
        f"{counts['events']:,} events: {counts['decisions']:,} decisions ({counts['pay']:,} pay,"
        f" {counts['return']:,} return, {counts['review']:,} review),"
        f" {counts['repeats']:,} repeats, {counts['rejects']:,} rejects"
        + (f", {counts['questions']:,} questions" if counts["questions"] else "")
    )
    waiting = sum(map(len, engine.state.fee_deadlines.values()))
    if counts["charges"] or waiting:
        note(
            f"Pending fees: {counts['charges']:,} charges"
            + ("" if charges else " (to see them, give --charges FILE)")
            + f", and {waiting:,} items whose wait outlasts the log"
        )

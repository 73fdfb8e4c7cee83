import sys
from collections.abc import Iterable
from contextlib import closing
from datetime import UTC
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from paynopay_contracts.decisions import Action, Decision
from paynopay_contracts.money import format_money
from paynopay_engine.cli.options import KafkaOption, NameOption
from paynopay_engine.terminal import escaped, note

if TYPE_CHECKING:
    from paynopay_engine.servers.tail import Found

Form = Literal["table", "json"]

_ROW = "{:<19}  {:<14}  {:<14}  {:>14}  {:<6}  {:<12}  {}"
_HEADING = _ROW.format("time (UTC)", "account", "item", "amount", "action", "decided by", "why")


def decisions(
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Go on printing new ones, until Ctrl-C.")
    ] = False,
    last: Annotated[
        int, typer.Option("--last", "-n", min=0, max=100_000, help="How many to begin with.")
    ] = 20,
    account: Annotated[str | None, typer.Option(help="Only this account's.")] = None,
    action: Annotated[Action | None, typer.Option(help="Only those with this action.")] = None,
    show: Annotated[
        Form, typer.Option("--as", help="`json` prints each as published, one a line.")
    ] = "table",
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Print the latest decisions, and with --follow each new one as it is committed."""
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.tail import Tail

    log = KafkaLog(Connection.of(kafka=kafka, name=name)).open(create=False)
    tail = Tail(log, account, action, note)
    latest = tail.latest(last)
    if not (latest or follow):
        note("No such decisions." if account or action else "No decisions.")
        return
    if show == "table":
        print(_HEADING, flush=True)
    _print(latest, show)
    if follow:
        with closing(tail.following()) as batches:
            for batch in batches:
                _print(batch, show)


def _print(found: Iterable["Found"], show: Form) -> None:
    for one in found:
        if show == "table":
            print(_row(one.decision))
        else:
            sys.stdout.buffer.write(one.message + b"\n")
    sys.stdout.flush()


def _row(decision: Decision) -> str:
    again = f" #{decision.presentment}" if decision.presentment > 1 else ""
    again += f" +{decision.increment}" if decision.increment else ""
    cells = (
        f"{decision.time.astimezone(UTC):%Y-%m-%d %H:%M:%S}",
        decision.account_id,
        decision.item_id + again,
        format_money(decision.amount_minor, decision.currency),
        decision.action,
        decision.decided_by,
        "".join(decision.reasons[:1]),
    )
    return _ROW.format(*map(escaped, cells))

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from paynopay_contracts.decisions import RejectCause, parse_reject
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import InvalidEventError, parse_event
from paynopay_engine.cli.options import KafkaOption, NameOption
from paynopay_engine.logfile import read_lines
from paynopay_engine.terminal import escaped, note

rejects = typer.Typer(no_args_is_help=True, help="List rejected events, and send them again.")


@rejects.command("list")
def list_(
    cause: Annotated[RejectCause | None, typer.Option(help="Only those with this cause.")] = None,
    show: Annotated[
        Literal["table", "json", "events"],
        typer.Option("--as", help="`events` prints a LOG, to correct and resend."),
    ] = "table",
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Print what the rejects topic holds."""
    from paynopay_engine.stream.adapters.kafka.log import KafkaLog
    from paynopay_engine.stream.connection import Connection
    from paynopay_engine.stream.log import messages_of

    log, count = KafkaLog(Connection.of(kafka=kafka, name=name)).open(create=False), 0
    for _, (_, _, data) in messages_of(log, "rejects"):
        reject = parse_reject(data)
        if cause not in (None, reject.cause):
            continue
        count += 1
        event = reject.event_base64 or (reject.event or "").encode()
        if show == "table":
            place = f"{reject.source_partition}:{reject.source_offset}"
            text = f"{place:<12} {reject.cause:<16} {reject.detail}"
            excerpt = event[:200].decode(errors="backslashreplace")
            print(escaped(text), f"{'':<12} {escaped(excerpt)}", sep="\n")
        else:
            one_line = event.replace(b"\r", b" ").replace(b"\n", b" ")
            sys.stdout.buffer.write((data if show == "json" else one_line) + b"\n")
    note(f"{count:,} rejects")


@rejects.command()
def resend(
    file: Annotated[Path, typer.Argument(help="Corrected events, as JSON Lines.")],
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Send corrected events to their accounts' partitions. If any is invalid, none is sent."""
    from paynopay_engine.stream.adapters.kafka.log import KafkaLog
    from paynopay_engine.stream.adapters.kafka.publisher import KafkaPublisher
    from paynopay_engine.stream.connection import Connection
    from paynopay_engine.stream.publishing import publish_lines

    lines, faults = dict(read_lines(file, "Checking")), []
    for number, line in lines.items():
        try:
            parse_event(line)
        except InvalidEventError as error:
            faults.append(f"{file}, line {number}: {error}")
    if faults:
        raise PaynopayError(
            "\n  ".join([f"nothing was sent: {len(faults):,} invalid", *faults[:20]])
        )
    log = KafkaLog(Connection.of(kafka=kafka, name=name)).open(create=False)
    sent = publish_lines(lines.values(), KafkaPublisher(log))["sent"]
    print(f"Sent {sent:,} events to {log.connection.topic('events')}")

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from paynopay_contracts.decisions import RejectCause, encode_output, parse_reject
from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import InvalidEventError, parse_event
from paynopay_contracts.unmapped import Unmapped, UnmappedCause
from paynopay_engine.cli.options import KafkaOption, NameOption, SchemaRegistryOption
from paynopay_engine.logfile import read_lines
from paynopay_engine.terminal import escaped, note

if TYPE_CHECKING:
    from paynopay_engine.servers.connection import Connection

Cause = Literal[RejectCause, UnmappedCause]

rejects = typer.Typer(no_args_is_help=True, help="List rejected events, and send them again.")


@rejects.command("list")
def list_(
    cause: Annotated[Cause | None, typer.Option(help="Only those with this cause.")] = None,
    show: Annotated[
        Literal["table", "json", "events"],
        typer.Option("--as", help="`events` prints a LOG, to correct and resend."),
    ] = "table",
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Print what the rejects topic holds, and the bank's messages that are still unmapped."""
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.log import messages_of

    log, count = KafkaLog(Connection.of(kafka=kafka, name=name)).open(create=False), 0
    for _, (_, _, data) in messages_of(log, "rejects"):
        reject = parse_reject(data)
        if cause not in (None, reject.cause):
            continue
        count += 1
        event = reject.event_base64 or (reject.event or "").encode()
        if show == "table":
            place = f"{reject.source_partition}:{reject.source_offset}"
            _print_row(place, reject.cause, reject.detail, event)
        else:
            one_line = event.replace(b"\r", b" ").replace(b"\n", b" ")
            sys.stdout.buffer.write((data if show == "json" else one_line) + b"\n")
    unmapped = 0
    for record in _unmapped(log.connection) if show != "events" else ():
        if cause in (None, record.cause):
            unmapped += 1
            if show == "table":
                _print_unmapped(record)
            else:
                sys.stdout.buffer.write(encode_output(record) + b"\n")
    more = f", and {unmapped:,} unmapped messages for `rejects remap`" if unmapped else ""
    note(f"{count:,} rejects{more}")


def _unmapped(connection: "Connection") -> Iterator[Unmapped]:
    from paynopay_engine.connect.dead_letters import open_unmapped
    from paynopay_engine.servers.log import DeniedError, MissingTopicError

    try:
        yield from (record for _, record in open_unmapped(connection))
    except MissingTopicError:
        return  # no connector has run
    except DeniedError:  # Kafka does not say whether such a topic exists
        note(f"{connection.topic('unmapped')}, if there is one, is left out: we may not read it")


def _print_row(place: str, cause: str, detail: str, content: bytes) -> None:
    excerpt = content[:200].decode(errors="backslashreplace")
    print(escaped(f"{place:<12} {cause:<16} {detail}"), f"{'':<12} {escaped(excerpt)}", sep="\n")


def _print_unmapped(record: Unmapped) -> None:
    place = f"{record.source_topic} {record.source_partition}:{record.source_offset}"
    _print_row(place, record.cause, record.detail, record.value or b"")


@rejects.command()
def remap(
    file: Annotated[Path, typer.Argument(metavar="SOURCES", help="The corrected sources file.")],
    history: Annotated[bool, typer.Option("--history", help="Leave out requests.")] = False,
    kafka: KafkaOption = None,
    schema_registry: SchemaRegistryOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Map the bank's unmapped messages again, and send the events of those that now map."""
    from paynopay_engine.connect import dead_letters
    from paynopay_engine.connect.formats import Formats
    from paynopay_engine.connect.mapper import Mapper
    from paynopay_engine.connect.sources import load_sources
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.log import KafkaLog

    connection = Connection.of(kafka=kafka, name=name, schema_registry=schema_registry)
    mapper = Mapper(load_sources(file), Formats(connection), history=history)
    results, failing = dead_letters.remap(KafkaLog(connection).open(create=False), mapper)
    for record in failing:
        _print_unmapped(record)
    mapped, left = results.pop("mapped", 0), results.pop("unmapped", 0)
    of_erased = f", {results['erased']:,} of them of erased accounts" if results["erased"] else ""
    print(f"Mapped {mapped:,} messages, and passed over {results.total():,}{of_erased}")
    if left:
        raise PaynopayError(f"{left:,} are still unmapped")


@rejects.command()
def resend(
    file: Annotated[Path, typer.Argument(help="Corrected events, as JSON Lines.")],
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Send corrected events to their accounts' partitions. If any is invalid, none is sent."""
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.kafka.publisher import KafkaPublisher
    from paynopay_engine.servers.publishing import publish_lines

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

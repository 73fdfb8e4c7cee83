from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import KafkaOption, NameOption
from paynopay_engine.terminal import escaped, note
from paynopay_training.cli.options import day_option
from paynopay_training.cli.snapshot import CalendarOption, terms_of
from paynopay_training.data.tables.options import TableOption, table_layout

if TYPE_CHECKING:
    from paynopay_contracts.events import AccountUpdate

_LOG_ENDINGS = (".jsonl", ".ndjson", ".jsonl.gz", ".ndjson.gz", ".parquet")


def score(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder from `paynopay fit`.")],
    path: Annotated[Path, typer.Argument(metavar="TABLE", help="The rows to score.")],
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="OUT",
            help="CSV; or events, if it ends in .jsonl[.gz] or .parquet.",
        ),
    ] = None,
    publish: Annotated[
        bool, typer.Option("--publish", help="Send each account's newest score to Kafka.")
    ] = False,
    merge: Annotated[
        Path | None,
        typer.Option(metavar="LOG", help="Write this log's events too, with the scores in place."),
    ] = None,
    reasons: Annotated[int, typer.Option(min=0, max=20, help="The most for one row.")] = 3,
    id_: Annotated[
        str | None,
        typer.Option("--id", metavar="COLUMN", help="The account.", show_default="as at fitting"),
    ] = None,
    time: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="Each row's date.", show_default="as at fitting"),
    ] = None,
    on: Annotated[
        datetime | None,
        day_option(
            help="The date of a table that has no time column.",
            show_default="today",
        ),
    ] = None,
    attribute: Annotated[
        str | None, typer.Option(help="The score's name in events.", show_default="the recipe's")
    ] = None,
    policy: CalendarOption = None,
    layout: TableOption = None,
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Score a table with an account model: to CSV with reasons, to a log, or to Kafka."""
    to_log = output is not None and output.name.lower().endswith(_LOG_ENDINGS)
    if not (output or publish):
        raise PaynopayError("say where the scores go: -o scores.csv, -o scores.jsonl or --publish")
    if merge and not to_log:
        raise PaynopayError(
            "--merge writes a log: give -o a name that ends in .jsonl[.gz] or .parquet"
        )

    from paynopay_engine.logfile import write_log
    from paynopay_engine.outputs import refuse_overwriting
    from paynopay_training.data.tables.frame import read_frame
    from paynopay_training.lab.workbench import score_events
    from paynopay_training.lab.workbench.account_model import AccountModel
    from paynopay_training.lab.workbench.candidates import USUAL_IDS
    from paynopay_training.lab.workbench.score_sheet import write_scores

    if output:
        refuse_overwriting(output, path, merge, policy)
    model = AccountModel(folder)
    manifest = model.manifest
    as_text = [*model.text_columns, *filter(None, [id_, manifest.id_column]), *USUAL_IDS]
    needed = model.columns_needed(id_, time)
    table = read_frame(
        path, table_layout(layout), text_columns=as_text, wanted=needed, only_wanted=True
    )
    keys = model.keys_of(table, id_, time)
    scores = model.score(table)
    for warning in model.surprises(table):
        note(f"warning: {escaped(warning)}")
    if to_log or publish:
        events, too_early = score_events.account_events(
            table,
            scores,
            keys,
            attribute=manifest.attribute if attribute is None else attribute,
            matured_on=manifest.labels_matured_on,
            on=on.date() if on else None,
            zone=terms_of(policy).calendar.zone,
        )
        if too_early:
            print(
                f"Left out of the events: {too_early:,} scores dated before"
                f" {manifest.labels_matured_on}, when the model's labels matured"
            )
        if publish:
            _publish(score_events.newest(events), kafka, name)
        if output and to_log:
            write_log(output, score_events.merged(events, merge) if merge else events)
            print(f"Wrote {len(events):,} scores as account events: {output}")
    if output and not to_log:
        write_scores(output, table, keys, scores, model.reasons(table, scores, reasons), reasons)
        print(f"Scored {len(table):,} rows: {output}")


def _publish(events: "list[AccountUpdate]", kafka: str | None, name: str) -> None:
    from paynopay_contracts.events import encode_event
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.clients import translate_errors
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.kafka.publisher import KafkaPublisher
    from paynopay_engine.servers.publishing import publish_lines

    connection = Connection.of(kafka=kafka, name=name)
    topics = KafkaLog(connection).open(create=False)
    with translate_errors("publishing"):
        publish_lines(map(encode_event, events), KafkaPublisher(topics))
    print(f"Published the newest score of {len(events):,} accounts to {connection.topic('events')}")

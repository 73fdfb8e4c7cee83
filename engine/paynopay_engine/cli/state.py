from datetime import datetime
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.cli.options import (
    BundleOption,
    KafkaOption,
    NameOption,
    PartitionsOption,
    PolicyOption,
    RedisOption,
    chosen_bundle,
)
from paynopay_engine.terminal import note

if TYPE_CHECKING:
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.redis import RedisStore

state = typer.Typer(
    no_args_is_help=True, help="Look at, back up, move and repair the stored state."
)


def _open(
    kafka: str | None, redis: str | None, name: str, create: bool = False
) -> tuple["KafkaLog", "RedisStore", "RedisStore"]:
    """The topics, the workers' store, and a spare area of it for this command alone."""
    from paynopay_engine.admin.stores import open_stores
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.log import KafkaLog

    connection = Connection.of(kafka=kafka, redis=redis, name=name)
    live, spare = open_stores(connection)
    return KafkaLog(connection).open(create=create, again=create), live, spare


@state.command()
def show(
    account: str,
    on: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], help="The day of the features.", show_default="today"),
    ] = None,
    amount_minor: Annotated[int, typer.Option(min=1, help="The item that they are for.")] = 1,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Print an account's balance, open items, attributes and features, as JSON."""
    from paynopay_engine.admin.inspection import describe_account
    from paynopay_engine.servers.store import own_checkpoints

    log, live, _ = _open(kafka, redis, name)
    own_checkpoints(log, live)
    day = on.date() if on else None
    description = describe_account(live, log.partitions, account, day, amount_minor)
    print(msgspec.json.format(msgspec.json.encode(description)).decode())


@state.command()
def backup(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")],
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Write every partition's checkpoint to a file. Workers may be running."""
    from paynopay_engine.admin.backup import back_up
    from paynopay_engine.admin.carrying import messages_to_carry
    from paynopay_engine.admin.stores import open_stores
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.log import KafkaLog

    connection = Connection.of(kafka=kafka, redis=redis, name=name)
    live, spare = open_stores(connection)
    open_log = cache(lambda: KafkaLog(connection).open(create=False))
    try:
        saved = filter(None, map(live.checkpoint, range(open_log().partitions)))
        releases = messages_to_carry(open_log(), list(saved))
    except PaynopayError as error:  # the accounts matter most when the topics are gone
        note(f"warning: the backup will lack the bundles, and any halt: {error}")
        releases = []
    count = back_up(name, open_log, live, spare, output, releases)
    print(f"Backed up {count:,} accounts to {output}")


@state.command()
def restore(
    file: Path,
    replace: Annotated[
        bool, typer.Option("--replace", help="Also where Redis holds a newer checkpoint.")
    ] = False,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Put a backup into Redis. Workers then catch up from the topics."""
    from paynopay_engine.admin.restore import restore
    from paynopay_engine.servers.kafka.group import require_no_workers

    log, live, spare = _open(kafka, redis, name)
    require_no_workers(log)
    for partition, restored in restore(name, log, live, spare, file, replace=replace).items():
        print(f"partition {partition}: {'restored' if restored else 'kept, as Redis is no older'}")


@state.command()
def repair(
    new_topics: Annotated[
        bool,
        typer.Option("--new-topics", help="Go on without a deleted topic of outputs, or of halts."),
    ] = False,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Move a lost or rewound group offset to just after what was already published."""
    from paynopay_engine.admin.carrying import fill_release_topics
    from paynopay_engine.admin.repair import accept_new_outputs, safe_offset
    from paynopay_engine.servers.kafka.group import require_no_workers, set_offsets
    from paynopay_engine.servers.live_bundle import releases_in
    from paynopay_engine.servers.log import settled_offset
    from paynopay_engine.servers.store import own_checkpoints

    log, live, _ = _open(kafka, redis, name, create=new_topics)
    require_no_workers(log)
    if new_topics:
        log.open_output("charges")
    for topic in sorted(accept_new_outputs(log, live)) if new_topics else ():
        print(f"Going on with a new {log.connection.topic(topic)}. Take a backup now.")
    if new_topics and not log.shadow:
        fill_release_topics(log, [], releases_in(own_checkpoints(log, live)).approvers)
    found = {partition: settled_offset(log, partition) for partition in range(log.partitions)}
    safe = {partition: safe_offset(log, live, partition) for partition in found}
    moves = {n: offset for n, offset in safe.items() if offset > (found[n] or 0)}
    if moves:
        set_offsets(log, moves, answers=0)  # any of them may be to an event that is not committed
    for partition, offset in moves.items():
        before = "missing" if found[partition] is None else found[partition]
        print(f"partition {partition}: {before} -> {offset}")
    print(f"Repaired {len(moves)} of {log.partitions} offsets")


@state.command()
def rebuild(
    bundle: BundleOption = None,
    policy: PolicyOption = None,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Make the checkpoints anew from the start of the topics, in the policy's time zone."""
    from paynopay_engine.admin.repair import rebuild
    from paynopay_engine.servers.kafka.group import require_no_workers

    chosen = chosen_bundle(bundle, policy)
    log, live, spare = _open(kafka, redis, name)
    require_no_workers(log)
    rebuild(log, live, spare, chosen)
    print(f"Rebuilt {log.partitions} partitions. Nothing was decided again.")


@state.command()
def export(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")],
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Write the whole state for `import`, once the workers have taken every event and stopped."""
    from paynopay_engine.admin.moving import export_state
    from paynopay_engine.servers.kafka.group import require_no_workers

    log, live, _ = _open(kafka, redis, name)
    require_no_workers(log)
    print(f"Exported {export_state(name, log, live, output):,} accounts to {output}")
    print(f"Send nothing more to {log.connection.topic('events')}: it would not be carried over.")


@state.command("import")
def import_(
    file: Path,
    from_backup: Annotated[
        bool, typer.Option("--from-backup", help="Take a backup, and lose what came after it.")
    ] = False,
    forget_approvers: Annotated[
        bool, typer.Option("--forget-approvers", help="Begin with none, if their keys are lost.")
    ] = False,
    partitions: PartitionsOption = None,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Begin new topics with an export: on another cluster, name or number of partitions."""
    from paynopay_engine.admin.moving import Export, import_state
    from paynopay_engine.admin.stores import open_stores
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.group import require_no_workers
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.log import MissingTopicError

    exported = Export.read(file)
    for checkpoint in exported.saved if forget_approvers else ():
        checkpoint.approvers = None
    if not (exported.final or from_backup):
        raise PaynopayError(
            f"{file} is a backup, which lacks what workers did after it. Use `state export` or,"
            " if the old deployment is gone, add --from-backup."
        )
    connection = Connection.of(kafka=kafka, redis=redis, name=name)
    if connection.live != connection:
        raise PaynopayError("a shadow is not imported: import the live name, then `shadow seed`")
    (live, spare), log = open_stores(connection), KafkaLog(connection)
    try:
        log.open(create=False, partitions=partitions)
    except MissingTopicError:
        if any(map(live.checkpoint, range(exported.saved[0].partitions))):
            raise PaynopayError(
                f"Redis holds state for {name} already: give another --name or Redis database"
            ) from None
        log.open(create=True, partitions=partitions or exported.saved[0].partitions)
    log.refuse_unsafe()
    require_no_workers(log)
    import_state(exported, log, live, spare)
    print(
        f"Imported {exported.accounts:,} accounts and {exported.reviews:,} open reviews from"
        f" {exported.name} into {log.partitions} partitions of {name}.\n"
        "Take a `state backup` now: these topics lack the history, so `verify` begins from one."
    )

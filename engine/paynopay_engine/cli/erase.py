import getpass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Erase, InvalidEventError, encode_event, parse_event
from paynopay_engine.cli.options import KafkaOption, NameOption, RedisOption, agrees
from paynopay_engine.cli.orders import ByOption, ReasonOption, WaitOption
from paynopay_engine.terminal import escaped

if TYPE_CHECKING:
    from paynopay_engine.servers.kafka.log import KafkaLog

_ITEMS_SHOWN = 10


def erase(
    account: Annotated[str, typer.Argument(metavar="ACCOUNT", help="The account's id.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Erase without asking.")] = False,
    by: ByOption = None,
    reason: ReasonOption = None,
    wait: WaitOption = 30,
    kafka: KafkaOption = None,
    redis: RedisOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Remove an account from the state, shadows and consoles, and say where it still is."""
    from paynopay_engine.admin.erasure import erase_account, held_items
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.log import KafkaLog
    from paynopay_engine.servers.kafka.publisher import KafkaPublisher
    from paynopay_engine.servers.redis import RedisStore
    from paynopay_engine.servers.store import own_checkpoints

    event = Erase(
        account_id=account, time=datetime.now(UTC), by=by or getpass.getuser(), reason=reason
    )
    try:
        parse_event(encode_event(event))
    except (InvalidEventError, UnicodeEncodeError) as error:
        raise PaynopayError(f"check ACCOUNT, --by and --reason: {error}") from None
    connection = Connection.of(kafka=kafka, redis=redis, name=name)
    if connection.live != connection:
        raise PaynopayError("a shadow follows the live workers' erasures: name those")
    log, store = KafkaLog(connection).open(create=False), RedisStore(connection)
    own_checkpoints(log, store)
    held = held_items(store, log.partitions, account)
    if held:
        lines = (
            f"  {escaped(item.item_id)}: "
            + ("in review" if item.in_review else f"paid, and reserved until {item.reserved_until}")
            for item in held[:_ITEMS_SHOWN]
        )
        advice = "nothing was erased: the account has open items. End, post or close each first."
        raise PaynopayError("\n".join([advice, *lines]))
    if held is None:
        print(f"No account {account!r} is stored, and ids are compared exactly.")
        print("A console may still hold its rejected requests.")
    print(_what_remains(log, event.time))
    if not (yes or agrees(f"Erase {account!r}?")):
        raise PaynopayError("nothing was erased. To erase without being asked, add --yes")
    event.time = datetime.now(UTC)
    result = erase_account(log, store, KafkaPublisher(log), event, wait)
    if not isinstance(result, bool):
        raise PaynopayError(f"nothing was erased: {result.detail}")
    if result:
        print(f"Erased {account!r}. Each shadow and console does the same as it reads the event.")
    else:
        print(
            "The event is in the log, but no worker has saved it yet. One will erase the account,"
            " unless it has open items by then: see `paynopay rejects list --cause items_open`."
        )


def _what_remains(log: "KafkaLog", now: datetime) -> str:
    lines = ["Erasing cannot reach these, which go on holding the account:"]
    for topic, seconds in log.retention_seconds().items():
        until = "for ever, as its retention is unlimited"
        if seconds is not None:
            last = now + timedelta(seconds=min(seconds, 1e10))
            until = f"until {last:%Y-%m-%d}, and for up to a segment (segment.ms) more"
        lines.append(f"  the topic {log.connection.topic(topic)}, {until}")
    return "\n".join(
        [
            *lines,
            "  each shadow's own two topics, for as long as their retention",
            "  backups, exports and Redis snapshots from before now, until you delete them",
        ]
    )

"""What the commands that release and halt have in common: who gives an order, and why."""

import getpass
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import msgspec
import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.events import Activate, Approvers, Signed, encode_event
from paynopay_engine.governance.releases import in_words
from paynopay_engine.terminal import escaped

if TYPE_CHECKING:
    from paynopay_engine.admin.keys import Signer
    from paynopay_engine.servers.kafka.log import KafkaLog

ByOption = Annotated[
    str | None,
    typer.Option(help="Who does it, unless a key says.", show_default="your login name"),
]
ReasonOption = Annotated[str | None, typer.Option(help="Why, for the record.")]
YesOption = Annotated[bool, typer.Option("--yes", "-y", help="Go ahead without asking.")]
WaitOption = Annotated[float, typer.Option(min=0, help="Seconds to wait for the workers.")]
KeyOption = Annotated[
    Path | None,
    typer.Option(envvar="PAYNOPAY_KEY", help="Your private SSH key, once approvers are named."),
]


def live_log(kafka: str | None, redis: str | None, name: str) -> "KafkaLog":
    from paynopay_engine.servers.connection import Connection
    from paynopay_engine.servers.kafka.log import KafkaLog

    connection = Connection.of(kafka=kafka, redis=redis, name=name)
    if connection.live != connection:
        raise PaynopayError("a shadow has no releases or halts: restart it with another --bundle")
    return KafkaLog(connection).open(create=False)


def signer_among(approvers: Approvers, key: Path | None) -> "Signer":
    from paynopay_engine.admin.keys import Signer

    def ask_passphrase() -> str:
        if not sys.stdin.isatty():
            raise PaynopayError(f"{key} has a passphrase: run this at a terminal, to type it")
        return getpass.getpass(f"Passphrase for {key}: ")

    if key is None:
        raise PaynopayError("this needs an approver's signature: give --key your private SSH key")
    return Signer(key, approvers, ask_passphrase)


def author(signer: "Signer | None", by: str | None) -> str:
    return signer.name if signer else by or getpass.getuser()


def check_valid(order: Signed) -> None:
    """Refuse here what workers would not read."""
    try:
        msgspec.json.decode(encode_event(order), type=type(order))
    except (msgspec.DecodeError, UnicodeError) as error:
        raise PaynopayError(f"a name or --reason is too long, or is not text: {error}") from None


def record_line(order: Signed) -> str:
    """Word an order for the list of releases."""
    kind, what = type(order).__name__.lower(), ""
    if isinstance(order, Activate):
        kind = "rollback" if order.rollback else "promote"
        what = f"{order.previous_bundle_id} -> {in_words(order.bundle_id, order.challenger)}"
    elif isinstance(order, Approvers):
        what = ", ".join(dict.fromkeys(one.name for one in order.keys))
    others = [one.by for one in order.signatures if one.by != order.by]
    who = f"by {order.by}" + (f", approved by {' and '.join(others)}" if others else "")
    words = filter(None, (what, who, order.reason))
    return escaped(f"{order.time:%Y-%m-%d %H:%M:%S %Z}  {kind:9} {'  '.join(words)}")

import fcntl
import logging
import sys
from contextlib import ExitStack, closing
from decimal import Decimal, InvalidOperation
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_contracts.money import format_money, to_minor
from paynopay_engine.cli.options import KafkaOption, NameOption
from paynopay_engine.cli.time_zone import (
    TimeZoneOption,
    ZoneBundleOption,
    ZonePolicyOption,
    chosen_zone,
)
from paynopay_engine.console import CONSOLE_PORT, GROUPS_HEADER, require_extra
from paynopay_engine.logs import start_logging

if TYPE_CHECKING:
    from paynopay_engine.console.staff.users import User, Users

logger = logging.getLogger(__name__)

console = typer.Typer()
user = typer.Typer(no_args_is_help=True, help="Say who may use the console.")
console.add_typer(user, name="user")

_FOLDER, _USERS_FILE = Path("paynopay-console"), "users.sqlite"

FolderOption = Annotated[
    Path,
    typer.Option("--dir", envvar="PAYNOPAY_CONSOLE_DIR", help="Holds the users and the index."),
]
UserArgument = Annotated[str, typer.Argument(metavar="USER")]
LimitOption = Annotated[
    list[str] | None,
    typer.Option(metavar="EUR=5000", help="An officer's largest item. Give one for each currency."),
]


def _setting(name: str, text: str, **more: Any) -> object:
    return typer.Option(envvar=f"PAYNOPAY_CONSOLE_{name}", help=text, **more)


@console.callback(invoke_without_command=True)
def serve_console(
    context: typer.Context,
    folder: FolderOption = _FOLDER,
    host: Annotated[str, _setting("HOST", "The address to listen on.")] = "127.0.0.1",
    port: Annotated[
        int, _setting("PORT", "0 takes any that is free.", min=0, max=65535)
    ] = CONSOLE_PORT,
    bundle: ZoneBundleOption = None,
    policy: ZonePolicyOption = None,
    time_zone: TimeZoneOption = None,
    keep_days: Annotated[
        int, _setting("KEEP_DAYS", "How long the index keeps an item.", min=1, max=36_500)
    ] = 90,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Build the index again.")] = False,
    cert_file: Annotated[Path | None, _setting("CERT_FILE", "A certificate, for HTTPS.")] = None,
    key_file: Annotated[Path | None, _setting("KEY_FILE", "The certificate's key.")] = None,
    trusted_proxy: Annotated[
        list[str] | None, _setting("TRUSTED_PROXY", "A proxy's IP address or network.")
    ] = None,
    user_header: Annotated[
        str | None, _setting("USER_HEADER", "Where that proxy names the user. Passwords are off.")
    ] = None,
    groups: Annotated[
        Path | None, _setting("GROUPS", "A file that gives that proxy's groups roles and limits.")
    ] = None,
    groups_header: Annotated[
        str, _setting("GROUPS_HEADER", "Where that proxy lists the user's groups.")
    ] = GROUPS_HEADER,
    kafka: KafkaOption = None,
    name: NameOption = "paynopay",
) -> None:
    """Serve the web pages on which officers work the review queue."""
    if context.invoked_subcommand:
        source = context.get_parameter_source("folder")
        if source and source.name == "COMMANDLINE":
            raise PaynopayError("put --dir last, as in `console user list --dir DIR`")
        return
    require_extra()
    start_logging()

    from paynopay_engine.console.follower import Follower
    from paynopay_engine.console.index import Index
    from paynopay_engine.console.staff.sessions import Sessions
    from paynopay_engine.console.staff.users import Users
    from paynopay_engine.console.topics import KafkaTopics
    from paynopay_engine.console.web.app import build_app
    from paynopay_engine.console.web.auth import Auth, Proxy
    from paynopay_engine.console.web.site import Site
    from paynopay_engine.core import compile_kernels
    from paynopay_engine.http_server import Server
    from paynopay_engine.servers.connection import Connection

    zone = chosen_zone(bundle, policy, time_zone)
    proxy = Proxy.of(trusted_proxy or [], user_header, groups, groups_header)
    connection = Connection.of(kafka=kafka, name=name)
    if connection.live != connection:
        raise PaynopayError(f"{name} is a shadow, which takes no overrides: name the live workers")
    auth = Auth(Sessions(Users(folder / _USERS_FILE) if groups else _users(folder)), proxy)
    if not (bundle or policy or time_zone):
        logger.warning(
            "times and days are in UTC: for the policy's zone, give --bundle or --policy"
        )
    for warning in _namesakes(auth.sessions.users):
        logger.warning("%s", warning)
    server = Server(host, port, cert_file=cert_file, key_file=key_file)
    if server.in_the_clear and not proxy.networks:
        logger.warning("passwords will cross the network in the clear: give --cert-file")
    with ExitStack() as held:
        lock = held.enter_context((folder / "index.lock").open("w"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise PaynopayError(f"another console uses {folder}: give each its own --dir") from None
        index = held.enter_context(closing(Index(folder / "index.sqlite", zone)))
        follower = held.enter_context(closing(Follower(KafkaTopics(connection), index, keep_days)))
        compile_kernels()
        follower.start(rebuild=rebuild)  # a wrong name or grant stops us here, not behind a login
        logger.info("the console for %s is at %s", name, server.url)
        server.run(build_app(Site(name, follower, auth)), follower.run)
    logger.info("stopped")


@user.command()
def add(
    name: UserArgument,
    role: Annotated[Literal["viewer", "officer"], typer.Option()] = "viewer",
    limit: LimitOption = None,
    no_password: Annotated[
        bool, typer.Option("--no-password", help="For those whom a proxy signs in.")
    ] = False,
    folder: FolderOption = _FOLDER,
) -> None:
    """Add a user. The password is asked for, or read from standard input."""
    require_extra()
    from paynopay_engine.console.staff.users import User, Users

    new = User(name, role, _limits(limit or []))
    Users(folder / _USERS_FILE).add(new, None if no_password else _password())
    print(_described(new))


@user.command("set")
def set_(
    name: UserArgument,
    role: Annotated[Literal["viewer", "officer"] | None, typer.Option()] = None,
    limit: LimitOption = None,
    folder: FolderOption = _FOLDER,
) -> None:
    """Change a user's role, or replace all their limits. It holds from their next request."""
    users = _users(folder)
    from paynopay_engine.console.staff.users import User

    old = users.named(name)
    limits = _limits(limit or []) or ({} if role == "viewer" else old.limits_minor)
    users.change(changed := User(old.name, role or old.role, limits))
    print(_described(changed))


@user.command()
def password(name: UserArgument, folder: FolderOption = _FOLDER) -> None:
    """Give a user a new password, which ends their sessions and any lock-out."""
    users = _users(folder)
    users.set_password(users.named(name).name, _password())
    print(f"{name} has a new password")


@user.command()
def remove(name: UserArgument, folder: FolderOption = _FOLDER) -> None:
    """Remove a user, and end their sessions."""
    _users(folder).remove(name)
    print(f"Removed {name}")


@user.command("list")
def list_(folder: FolderOption = _FOLDER) -> None:
    """Print each user's role and limits."""
    users = _users(folder)
    for each in users.everyone():
        print(_described(each))
    for warning in _namesakes(users):
        print(warning, file=sys.stderr)


def _namesakes(users: "Users") -> list[str]:
    return [
        f"{' and '.join(names)} differ only in capitals, so they count as one officer, and each"
        " signs in only as written. Keep one: `paynopay console user remove USER`"
        for names in users.namesakes()
    ]


def _users(folder: Path) -> "Users":
    require_extra()
    from paynopay_engine.console.staff.users import Users

    if not (folder / _USERS_FILE).exists():
        raise PaynopayError(
            f"{folder} has no users. Check --dir, or add the first:"
            " paynopay console user add USER --role officer --limit EUR=5000"
        )
    return Users(folder / _USERS_FILE)


def _limits(given: list[str]) -> dict[str, int]:
    limits = {}
    for text in given:
        currency, _, major = text.partition("=")
        try:
            limits[currency] = to_minor(Decimal(major), currency)
        except InvalidOperation:
            limits[currency] = 0
        if limits[currency] <= 0:
            raise PaynopayError(f"--limit {text}: give a currency and an amount, as in EUR=5000")
    return limits


def _password() -> str:
    if sys.stdin.isatty():
        return str(typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True))
    return sys.stdin.readline().rstrip("\r\n")


def _described(one: "User") -> str:
    limits = " or ".join(format_money(minor, code) for code, minor in one.limits_minor.items())
    return f"{one.name}: {one.role}" + (f", up to {limits}" if limits else "")

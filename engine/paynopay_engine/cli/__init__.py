"""The `paynopay` program. Packages add commands through the `paynopay.commands` entry points."""

import io
import logging
import os
import signal
import sys
from importlib.metadata import entry_points, version
from typing import Annotated, NoReturn

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.extras import missing_library
from paynopay_engine.logs import json_is_wanted, start_logging


def _show_version(asked: bool) -> None:
    if asked:
        print(version("paynopay"))
        raise typer.Exit


def _program(
    _version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Pay a debit into overdraft, or return it? Explained decisions from a Kafka stream."""


def _application(arguments: list[str]) -> typer.Typer:
    # Tracebacks stay plain: the rich ones can print local variables, which hold balances.
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_program)
    offered = entry_points(group="paynopay.commands")
    for entry in [entry for entry in offered if entry.name in arguments[:1]] or offered:
        command = entry.load()
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=entry.name)
        else:
            app.command(entry.name)(command)
    return app


def main() -> None:
    # Unwind on SIGTERM as on Ctrl-C, so that unfinished outputs are removed.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):  # the locale may lack a letter of someone's text
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # Standing alone, typer draws a box around a mistake in the options.
        standalone = not json_is_wanted()
        sys.exit(_application(sys.argv[1:])(prog_name="paynopay", standalone_mode=standalone))
    except typer.Abort:
        _fail("aborted")
    except typer.TyperException as error:
        _fail(error.format_message(), error.exit_code)
    except PaynopayError as error:
        _fail(str(error))
    except ModuleNotFoundError as error:
        _fail(missing_library(error))
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}")


def _fail(message: str, status: int = 1) -> NoReturn:
    if not json_is_wanted():
        sys.exit(f"error: {message}")
    start_logging()
    logging.getLogger("paynopay").error("%s", message)
    sys.exit(status)

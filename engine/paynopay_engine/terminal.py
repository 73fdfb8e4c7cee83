"""Progress and notes go to standard error, so that standard output holds results alone."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache

from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

_QUIET_SECONDS = 10


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


@contextmanager
def progress(task: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yield a function that takes the amount done: a bar on a terminal, else a line every 10 s."""
    if sys.stderr.isatty():
        columns = (*Progress.get_default_columns(), TimeElapsedColumn())
        with Progress(*columns, console=_console(), transient=True, redirect_stdout=False) as bar:
            key = bar.add_task(task, total=total)
            yield lambda done: bar.update(key, completed=done)
        return
    last = time.monotonic()

    def report(done: float) -> None:
        nonlocal last
        if time.monotonic() - last >= _QUIET_SECONDS:
            last = time.monotonic()
            note(f"{task}: {done / total:.0%}" if total else task)

    yield report


@cache
def _console() -> Console:
    """Bars can be shown within one another only on one console."""
    return Console(stderr=True)


def escaped(text: str) -> str:
    """Text from events must not reach a terminal as control codes."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)

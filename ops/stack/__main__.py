"""`./run stack`: all three servers, in the foreground, until a signal or until one dies."""

import fcntl
import shlex
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer

from ops.stack import Kafka, Prometheus, Redis, ServerFailed
from ops.stack.ports import HOST
from paynopay_contracts.errors import PaynopayError
from paynopay_engine.terminal import note

_WORKER_METRICS_PORT = 9464


def stack(
    folder: Annotated[
        Path, typer.Option("--dir", file_okay=False, help="Holds the data, logs and stack.env.")
    ],
    metrics_port: Annotated[
        list[int] | None,
        typer.Option(
            metavar="PORT",
            min=1,
            max=65535,
            show_default=str(_WORKER_METRICS_PORT),
            help="A worker's port for Prometheus to scrape. Repeat it for more workers.",
        ),
    ] = None,
    shadow_port: Annotated[
        list[int] | None, typer.Option(metavar="PORT", min=1, max=65535, help="A shadow's.")
    ] = None,
) -> None:
    """Run Kafka, Redis and Prometheus on free loopback ports until stopped."""
    targets = [f"{HOST}:{port}" for port in metrics_port or [_WORKER_METRICS_PORT]]
    shadows = [f"{HOST}:{port}" for port in shadow_port or []]
    addresses = folder / "stack.env"
    with _sole_use(folder), ExitStack() as running:
        addresses.unlink(missing_ok=True)
        note(f"Starting Kafka, Redis and Prometheus in {folder}")
        kafka = running.enter_context(Kafka(folder / "kafka"))
        redis = running.enter_context(Redis(folder / "redis"))
        prometheus = running.enter_context(
            Prometheus(folder / "prometheus", targets, shadow=shadows)
        )
        running.callback(addresses.unlink, missing_ok=True)
        variables = (
            f"PAYNOPAY_KAFKA={kafka.address}\n"
            f"PAYNOPAY_REDIS={redis.url}\n"
            f"PAYNOPAY_PROMETHEUS={prometheus.url}\n"
        )
        draft = folder / "stack.env.partial"
        draft.write_text(variables)
        draft.replace(addresses)
        print(variables, end="", flush=True)
        export = f"export $(cat {shlex.quote(str(addresses.resolve()))})"
        note(f"Ready; Ctrl-C stops it. In another shell: {export}")
        while True:
            for server in (kafka, redis, prometheus):
                server.check()
            time.sleep(0.2)


@contextmanager
def _sole_use(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "stack.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ServerFailed(
                f"A stack is already running in {folder}. Stop it, or choose another --dir."
            ) from None
        yield


def _stop_on_signals() -> None:
    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # ignored under nohup
        numbers.append(signal.SIGHUP)

    def stop(*_: object) -> None:
        # A second signal must not cut the servers' shutdown short.
        for number in numbers:
            signal.signal(number, signal.SIG_IGN)
        sys.exit(0)

    for number in numbers:
        signal.signal(number, stop)


def main() -> None:
    _stop_on_signals()
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(stack)
    try:
        app(prog_name="./run stack")
    except (PaynopayError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()

from pathlib import Path
from typing import Annotated

import typer

from paynopay_contracts.errors import PaynopayError
from paynopay_engine.console import require_extra


def demo(
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="DIR", help="The folder to write; paynopay-demo if not given."
        ),
    ] = None,
    live: Annotated[
        bool, typer.Option("--live", help="Keep streaming, with the console, API and metrics.")
    ] = False,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The live console's: 8470, or any if that is taken."),
    ] = None,
    metrics_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The live metrics': 9464, or any if that is taken."),
    ] = None,
    api_port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="The live API's: 8480, or any if that is taken."),
    ] = None,
) -> None:
    """Simulate a synthetic bank, train on it, and stream it through the worker. No servers."""
    if live:
        if output:
            raise PaynopayError("--live keeps no files: leave out --output")
        require_extra()
        from paynopay_training.demo.live import run_live_demo

        run_live_demo(port, metrics_port, api_port)
    elif (port, metrics_port, api_port) != (None, None, None):
        raise PaynopayError("only the live demo listens on a port: add --live")
    else:
        from paynopay_training.demo.offline import run_demo

        run_demo(output or Path("paynopay-demo"))

from pathlib import Path
from typing import Annotated

import typer


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="DIR", help="The folder to write.")
    ] = Path("paynopay-demo"),
) -> None:
    """Simulate a synthetic bank, train on it, and stream it through the worker. No servers."""
    from paynopay_training.demo import run_demo

    run_demo(output)

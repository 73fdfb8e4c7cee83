"""Options that several commands share."""

from typing import Annotated, Any

import typer

ByOption = Annotated[
    list[str] | None,
    typer.Option(metavar="ATTRIBUTE", help="Compare groups of customers by this. Repeatable."),
]
UseOption = Annotated[
    list[str] | None,
    typer.Option(metavar="ATTRIBUTE", help="Let this be an input of the model. Repeatable."),
]
HorizonOption = Annotated[
    int, typer.Option(min=1, max=260, help="The business days in which to be back in credit.")
]
ProcessesOption = Annotated[
    int | None,
    typer.Option(min=1, help="How many to use.", show_default="one a core, for a large log"),
]
ClusterOption = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Work on this Dask scheduler's workers.")
]


def day_option(*names: str, help: str, show_default: bool | str = True) -> Any:
    return typer.Option(
        *names, formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help=help, show_default=show_default
    )

"""Options that several commands share."""

from typing import Annotated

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

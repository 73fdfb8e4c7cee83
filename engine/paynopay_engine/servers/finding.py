"""The result of checking one thing about a server."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    # `fail` would stop or endanger a deployment. `warn` is for the operator to judge.
    status: Literal["ok", "warn", "fail"]
    check: str
    text: str  # what was found, and how to mend it

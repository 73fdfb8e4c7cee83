"""The grants in docs/operations/security.md, read from the page so that it cannot drift."""

import re
from pathlib import Path
from typing import NamedTuple

PAGE = (Path(__file__).parents[2] / "docs/operations/security.md").read_text()


class Grant(NamedTuple):
    role: str
    operation: str
    kind: str
    resource: str


def _kafka_grants():
    table = re.search(r"^\| resource \|.*?\n\n", PAGE, re.MULTILINE | re.DOTALL)[0]
    head, _, *rows = (line.split("|")[1:-1] for line in table.strip().splitlines())
    return [
        Grant(role.strip(), operation, *resource.replace("`", "").split())
        for resource, *cells in rows
        for role, cell in zip(head[1:], cells, strict=True)
        for operation in re.findall(r"\w+", cell)
    ]


KAFKA_GRANTS = _kafka_grants()
ROLES = sorted({grant.role for grant in KAFKA_GRANTS})
REDIS_RULES = {
    role: rules.split()
    for role, rules in re.findall(r"^ACL SETUSER (\w+) (.*)", PAGE, re.MULTILINE)
}

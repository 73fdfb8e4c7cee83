"""The folder of PostgreSQL's programs: the system's, else conda-forge's."""

import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ops.stack.programs import POSTGRES

_NEEDED = ("initdb", "postgres", "psql")


def postgresql_programs() -> Path:
    for folder in _installed():
        complete = all((folder / name).exists() for name in _NEEDED)
        if complete and POSTGRES.is_recent(folder / "postgres"):
            return folder
    return POSTGRES.fetched().parent


def _installed() -> Iterator[Path]:
    # Debian keeps the server's programs off PATH.
    if pg_config := shutil.which("pg_config"):
        answer = subprocess.run([pg_config, "--bindir"], capture_output=True, text=True)
        if answer.returncode == 0:
            yield Path(answer.stdout.strip())
    if postgres := shutil.which("postgres"):
        yield Path(postgres).resolve().parent

"""The review console. Only `web` and `staff` need the `console` extra; `explain` uses the rest."""

from paynopay_engine.extras import require

CONSOLE_PORT = 8470
GROUPS_HEADER = "X-Forwarded-Groups"


def require_extra() -> None:
    require("the console", "console", "argon2", "fastapi", "python_multipart", "uvicorn", "uvloop")

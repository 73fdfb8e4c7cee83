"""The review console. Only `web` and `staff` need the `console` extra; `explain` uses the rest."""

from importlib.util import find_spec

from paynopay_contracts.errors import PaynopayError

GROUPS_HEADER = "X-Forwarded-Groups"


def require_extra() -> None:
    missing = [n for n in ("argon2", "fastapi", "python_multipart", "uvicorn") if not find_spec(n)]
    if missing:
        raise PaynopayError(
            f"the console needs {', '.join(missing)}: install paynopay with its `console` extra."
            " In a checkout: pip install '.[console]'"
        )

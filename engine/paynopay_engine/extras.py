"""The optional parts of an install."""

from importlib.util import find_spec

from paynopay_contracts.errors import PaynopayError


def require(what: str, extra: str, *modules: str) -> None:
    if missing := [name for name in modules if not find_spec(name)]:
        raise PaynopayError(
            f"{what} needs {', '.join(missing)}: install paynopay with its `{extra}` extra."
            f" In a checkout: pip install '.[{extra}]'"
        )


def missing_library(error: ModuleNotFoundError) -> str:
    """Explain an import that failed, as those of training and Parquet do in the slim image."""
    return (
        f"this needs {error.name}, which is not installed. The slim image cannot train or read"
        " Parquet: use one built with --build-arg EDITION=full, or in a checkout: pip install ."
    )

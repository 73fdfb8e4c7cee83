"""A LOG may be a URL of object storage. It is passed around as a Path, like any other."""

from pathlib import Path

from paynopay_contracts.errors import PaynopayError

_SCHEMES = ("s3:", "gs:", "az:", "abfss:")


def url_of(path: Path) -> str | None:
    """Give the URL that a path was made from, if any. A Path keeps one of its two slashes."""
    scheme, *rest = path.parts or ("",)
    return f"{scheme}//{'/'.join(rest)}" if scheme in _SCHEMES else None


def refuse_writing_to_a_url(path: Path) -> None:
    if any(part in _SCHEMES for part in path.parts):
        raise PaynopayError("object storage is only read: write to a disk, and copy that there")

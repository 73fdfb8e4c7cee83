"""The per-user folder of fetched programs, shared by all checkouts."""

import fcntl
import os
import shutil
from collections.abc import Callable
from pathlib import Path

from paynopay_engine.terminal import note


def cache_folder() -> Path:
    if chosen := os.environ.get("PAYNOPAY_CACHE"):
        return Path(chosen).resolve()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "paynopay"


def cached(name: str, fetch: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, which `fetch` fills unless an earlier fetch finished."""
    folder = cache_folder() / name
    # A marker, not a rename: a conda environment works only where it was made.
    complete = folder / ".complete"
    if complete.exists():
        return folder
    folder.parent.mkdir(parents=True, exist_ok=True)
    with (folder.parent / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            note(f"Fetching {name} into {folder}")
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            fetch(folder)
            complete.touch()
    return folder

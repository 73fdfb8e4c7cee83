"""Python environments for programs whose pins conflict with ours."""

import subprocess
import sys
from pathlib import Path


def new_environment(folder: Path, *installs: list[str | Path]) -> Path:
    """Make one, give each list of arguments to `uv pip install`, and return its Python."""
    (uv,) = sorted(Path(sys.prefix).glob("uv-*/bin/uv"))[-1:]  # the one that ./run fetched
    python = folder / "bin" / "python"
    subprocess.run([uv, "venv", "--quiet", "--python", sys.executable, folder], check=True)
    for arguments in installs:
        options: list[str | Path] = ["--quiet", "--compile-bytecode", "--python", python]
        subprocess.run([uv, "pip", "install", *options, *arguments], check=True)
    return python

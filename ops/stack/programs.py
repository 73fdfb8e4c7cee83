"""Programs that the servers need: from PATH if recent enough, else from conda-forge."""

import asyncio
import re
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from ops.stack.cache import cached
from ops.stack.errors import Unavailable


@dataclass(frozen=True)
class Program:
    name: str
    oldest_major: int
    conda_package: str
    debian_package: str

    def locate(self) -> Path:
        installed = shutil.which(self.name)
        if installed and _major_version(installed) >= self.oldest_major:
            return Path(installed).absolute()
        try:
            return cached(self.conda_package, self._fetch) / "bin" / self.name
        except Exception as error:  # rattler's errors share no base class
            raise Unavailable(
                f"{self.name} {self.oldest_major} or later is not on PATH, and fetching it from "
                f"conda-forge failed: {error}. Install it with your package manager "
                f"(Debian: apt-get install {self.debian_package})."
            ) from error

    def _fetch(self, prefix: Path) -> None:
        asyncio.run(_install(f"{self.conda_package} >={self.oldest_major}", prefix))


JAVA = Program("java", 17, "openjdk", "default-jre-headless")
MAVEN = Program("mvn", 3, "maven", "maven")
PROMETHEUS = Program("prometheus", 2, "prometheus", "prometheus")
PROMTOOL = Program("promtool", 2, "prometheus", "prometheus")
REDIS = Program("redis-server", 7, "redis-server", "redis-server")


def _major_version(path: str) -> int:
    """0 for a program that does not run, such as a Java 8 asked for `--version`."""
    try:
        answer = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    number = re.search(r"[ =](\d+)[. ]", answer.stdout + answer.stderr)
    return int(number[1]) if number and answer.returncode == 0 else 0


async def _install(requirement: str, prefix: Path) -> None:
    import rattler  # large, and needed only once per machine

    with tempfile.TemporaryDirectory(dir=prefix) as downloads:
        packages = await rattler.solve(
            ["conda-forge"],
            [requirement],
            gateway=rattler.Gateway(cache_dir=Path(downloads, "index")),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        await rattler.install(
            packages, prefix, cache_dir=Path(downloads, "packages"), show_progress=False
        )

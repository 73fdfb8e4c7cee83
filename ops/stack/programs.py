"""Programs that the servers need: from PATH if recent enough, else fetched into the cache."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from ops.stack.cache import cached
from ops.stack.errors import Unavailable
from ops.stack.fetch import from_conda_forge, from_debian


@dataclass(frozen=True)
class Program:
    name: str
    oldest_major: int
    conda_package: str | None
    debian_package: str | None = None

    def locate(self) -> Path:
        installed = shutil.which(self.name)
        if installed and self.is_recent(Path(installed)):
            return Path(installed).absolute()
        return self.fetched()

    def is_recent(self, path: Path) -> bool:
        return _major_version(path) >= self.oldest_major

    def fetched(self) -> Path:
        try:
            return cached(self.conda_package or self.name, self._fetch) / "bin" / self.name
        except Exception as error:  # rattler's errors share no base class
            hint = (
                f" (Debian: apt-get install {self.debian_package})" if self.debian_package else ""
            )
            raise Unavailable(
                f"{self.name} {self.oldest_major} or later is not on PATH, and fetching it "
                f"failed: {error}. Install it with your package manager{hint}."
            ) from error

    def _fetch(self, prefix: Path) -> None:
        if self.conda_package:
            from_conda_forge(self.conda_package, f">={self.oldest_major}", prefix)
        else:
            from_debian(self.name, self.debian_package or self.name, prefix)


ETCD = Program("etcd", 3, "etcd")
JAVA = Program("java", 17, "openjdk", "default-jre-headless")
KUBE_APISERVER = Program("kube-apiserver", 1, "kubernetes-server")
MAVEN = Program("mvn", 3, "maven", "maven")
MINIO = Program("minio", 2024, "minio-server")
POSTGRES = Program("postgres", 14, "postgresql", "postgresql libpq-dev")
PROMETHEUS = Program("prometheus", 2, "prometheus", "prometheus")
PROMTOOL = Program("promtool", 2, None, "prometheus")  # conda-forge's Prometheus lacks it
REDIS = Program("redis-server", 7, "redis-server", "redis-server")


def _major_version(path: Path) -> int:
    """Return a program's major version, or 0 if it fails, as Java 8 does on `--version`."""
    try:
        answer = subprocess.run([path, "--version"], capture_output=True, text=True, timeout=60)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    number = re.search(r"[ =](\d+)[. ]", answer.stdout + answer.stderr)
    return int(number[1]) if number and answer.returncode == 0 else 0

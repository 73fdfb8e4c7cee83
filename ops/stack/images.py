"""Builds the container image with buildah, which needs no engine."""

import shutil
import subprocess
from pathlib import Path

from ops.stack.cache import cached
from ops.stack.errors import Unavailable

ROOT = Path(__file__).resolve().parents[2]
_AUTHORITIES = "/etc/ssl/certs/ca-certificates.crt"


class Images:
    """A store of images in `folder`, for root's use.

    No registry is asked: Debian with its own Python stands in for the Dockerfile's base image.
    """

    def __init__(self, folder: Path) -> None:
        if not all(map(shutil.which, ("buildah", "debootstrap"))):
            raise Unavailable("To build the image, on Debian: apt-get install buildah debootstrap")
        self._buildah = ["buildah", "--storage-driver=vfs"]
        self._buildah += [f"--root={folder / 'store'}", f"--runroot={folder / 'run'}"]
        base = self._call("from", "scratch")
        self._call("add", base, str(cached("debian-python", _install_debian) / "root"), "/")
        # As on this machine, so that a private package index is trusted.
        self._call("add", base, _AUTHORITIES, _AUTHORITIES)
        trust = (f"--env={name}={_AUTHORITIES}" for name in ("PIP_CERT", "SSL_CERT_FILE"))
        self._call("config", *trust, "--env=PATH=/usr/sbin:/usr/bin:/sbin:/bin", base)
        self._call("commit", "--rm", base, "base")

    def build(self, edition: str) -> str:
        """Build the Dockerfile, and return the name of a container made from the image."""
        options = ["--isolation=chroot", "--pull-never", "--file=ops/container/Dockerfile"]
        options += ["--build-arg=BASE=localhost/base", f"--build-arg=EDITION={edition}"]
        self._call("build", *options, f"--tag={edition}", ".")
        return self._call("from", "--pull-never", f"localhost/{edition}")

    def files(self, container: str) -> Path:
        return Path(self._call("mount", container))

    def command(self, container: str, *options: str) -> list[str]:
        """The start of a command line that runs a program in it, on this machine's network."""
        return [*self._buildah, "run", "--isolation=chroot", *options, container, "--"]

    def _call(self, *words: str) -> str:
        command = [*self._buildah, *words]
        return subprocess.check_output(command, cwd=ROOT, text=True).strip()


def _install_debian(folder: Path) -> None:
    options = ["--variant=minbase", "--include=ca-certificates,python3-venv", "bookworm"]
    subprocess.run(["debootstrap", *options, folder / "root"], check=True, capture_output=True)
    for unneeded in ("var/cache/apt", "var/lib/apt/lists"):
        shutil.rmtree(folder / "root" / unneeded)

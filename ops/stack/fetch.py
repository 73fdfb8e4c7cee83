"""Unpack a package from conda-forge or Debian into a folder, without root."""

import asyncio
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

# Package lists of our own, and none of the system's hooks: the system is left as it is.
_APT_SETTINGS = """\
Dir::State::Lists "{work}/lists";
Dir::Cache "{work}/cache";
#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
"""


def from_conda_forge(package: str, versions: str, prefix: Path) -> None:
    """Install a package, with what it depends on."""
    import rattler  # large, and needed only once per machine

    async def install(work: Path) -> None:
        packages = await rattler.solve(
            ["conda-forge"],
            [f"{package} {versions}"],
            gateway=rattler.Gateway(cache_dir=work / "index"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        if package == "maven":  # needs only Java, and would bring a second one of 500 MB
            packages = [each for each in packages if each.name.normalized == package]
        await rattler.install(packages, prefix, cache_dir=work / "packages", show_progress=False)

    # On a thread of its own, since the caller's may have an event loop, as Playwright's does.
    with tempfile.TemporaryDirectory(dir=prefix) as work, ThreadPoolExecutor(1) as pool:
        pool.submit(asyncio.run, install(Path(work))).result()


def from_debian(program: str, package: str, prefix: Path) -> None:
    """Take one self-contained program out of `package`, or out of a package of its own name."""
    with tempfile.TemporaryDirectory(dir=prefix) as folder:
        work = Path(folder)
        (work / "lists" / "partial").mkdir(parents=True)
        (work / "cache").mkdir()
        (work / "apt.conf").write_text(_APT_SETTINGS.format(work=work))
        apt = ["apt-get", "-qq", "-c", "apt.conf"]
        # One dead source fails the update, yet the others may have the package.
        for step in (["update"], ["download", program], ["download", package]):
            done = subprocess.run([*apt, *step], cwd=work, capture_output=True, text=True)
            if archive := next(work.glob("*.deb"), None):
                break
        else:
            raise OSError(done.stderr.strip())
        subprocess.run(["dpkg-deb", "--extract", archive, "files"], cwd=work, check=True)
        (prefix / "bin").mkdir()
        (work / "files" / "usr" / "bin" / program).rename(prefix / "bin" / program)

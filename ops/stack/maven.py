"""Run Maven on a throwaway project, and keep what it makes in the cache."""

import os
import ssl
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ops.stack.cache import cache_folder, cached
from ops.stack.errors import Unavailable
from ops.stack.programs import JAVA, MAVEN

_COPY = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

_POM = """\
<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>paynopay</groupId><artifactId>stack</artifactId><version>1</version>
  <dependencies>{dependencies}</dependencies>
</project>
"""
_DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


class MavenFailed(Exception):
    """Its text is the start of what Maven printed."""


def cached_build(name: str, what: str, build: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, which `build` fills. Errors call its content `what`."""
    try:
        return cached(name, build)
    except MavenFailed as error:
        raise Unavailable(
            f"Maven could not fetch {what}:\n{error}\n"
            "Check the network, or name a mirror of Maven Central in ~/.m2/settings.xml."
        ) from error
    except OSError as error:
        raise Unavailable(
            f"{what} could not be fetched: {error}. Set PAYNOPAY_CACHE to a folder you can write."
        ) from error


def copy_jars(folder: Path, *artifacts: str) -> None:
    """Put `artifacts`, each `group:name:version`, and what they depend on into `folder`."""
    dependencies = "".join(_DEPENDENCY.format(*each.split(":")) for each in artifacts)
    with project(folder, _POM.format(dependencies=dependencies)) as work:
        for jar in jars(work).iterdir():
            jar.rename(folder / jar.name)


def jars(work: Path) -> Path:
    """Fetch what the project `work` depends on, and return the folder of those jars."""
    run(work, "-DincludeScope=runtime", f"-DoutputDirectory={work}/jars", _COPY)
    return work / "jars"


@contextmanager
def project(folder: Path, pom: str) -> Iterator[Path]:
    """A temporary project inside `folder`, so that what it makes can be renamed into place."""
    with tempfile.TemporaryDirectory(dir=folder) as work:
        Path(work, "pom.xml").write_text(pom)
        yield Path(work)


def run(work: Path, *arguments: str) -> None:
    """Run Maven in the project `work`, or raise MavenFailed."""
    environment = dict(os.environ)
    java = JAVA.locate()
    java_home = java.resolve().parents[1]
    if (java_home / "release").exists():  # else a launcher, which knows its own home
        environment["JAVA_HOME"] = str(java_home)
    # A repository of its own, because Maven remembers failed downloads.
    options = [f"-Dmaven.repo.local={work}/repository"]
    options += ["--batch-mode", "--quiet", "--strict-checksums"]
    if java.is_relative_to(cache_folder()):
        options += _trust_as_the_system_does(java, work / "trusted.jks")
    maven = subprocess.run(
        [str(MAVEN.locate()), *options, *arguments],
        cwd=work,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    if maven.returncode != 0:
        raise MavenFailed("\n".join(maven.stdout.strip().splitlines()[:2]))


def _trust_as_the_system_does(java: Path, store: Path) -> list[str]:
    """Have Java trust the system's authorities, such as that of a company's proxy or mirror."""
    bundle = ssl.get_default_verify_paths().cafile
    source = Path(__file__).with_name("TrustStore.java")
    if bundle is None or subprocess.run([java, source, bundle, store]).returncode != 0:
        return []
    return [f"-Djavax.net.ssl.trustStore={store}"]
